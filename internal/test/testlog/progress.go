package testlog

import (
	"context"
	"iter"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
)

// Owner owns the cursors that [Writer.Cursor] stores.
const Owner = "test-owner"

// Recording stores a step in a namespace's recording. Only a start uses from.
func (w *Writer) Recording(namespace string, state record.RecordingState, from time.Time) record.Record {
	w.t.Helper()
	note := w.recordings[namespace]
	note.Namespace, note.State = namespace, state
	switch state {
	case record.RecordingOn:
		note.Started, note.From = 0, from
	case record.RecordingDraining:
		note.Drained = 0
	}
	r := w.Note(w.Log.Recording(namespace), record.RecordingNote, note)
	switch state {
	case record.RecordingOn:
		note.Started = r.Sequence
	case record.RecordingDraining:
		note.Drained = r.Sequence
	}
	w.recordings[namespace], w.lastRecording = note, r.Sequence
	return r
}

// Start begins a namespace's recording as a collector does when it opts in.
func (w *Writer) Start(namespace string) record.Record {
	w.t.Helper()
	started := w.Namespace(record.Started, namespace)
	w.Recording(namespace, record.RecordingOn, started.Time)
	return started
}

// Delete ends a namespace's recording as a collector does when it is deleted.
func (w *Writer) Delete(namespace string) record.Record {
	w.t.Helper()
	w.Recording(namespace, record.RecordingDraining, time.Time{})
	w.Namespace(record.Deleted, namespace)
	stopped := w.Namespace(record.Stopped, namespace)
	w.Recording(namespace, record.RecordingOff, time.Time{})
	return stopped
}

// Watch marks kinds as covered, and stores their cursors.
func (w *Writer) Watch(kinds ...string) {
	w.t.Helper()
	for _, kind := range kinds {
		w.Cover(record.Coverage{Kind: Kind(kind), State: record.Covered})
	}
	w.Cursor(kinds...)
}

// Cursor stores cursors that vouch for kinds up to now, and for every recording so far.
func (w *Writer) Cursor(kinds ...string) {
	w.t.Helper()
	for _, kind := range kinds {
		cursor := record.Cursor{Kind: Kind(kind), Version: "1", Seen: w.Now, Recordings: w.lastRecording, Owner: Owner}
		w.Note(w.Log.Cursor(cursor.Kind, ""), record.CursorNote, cursor)
	}
}

// Progress stores a note that vouches up to now for every cursor but those of the kinds that are behind.
func (w *Writer) Progress(behind ...string) record.Record {
	w.t.Helper()
	return w.progress(w.Now.Add(progress.Interval), behind)
}

// Stop stores the last progress note of a collector that stops.
func (w *Writer) Stop(behind ...string) record.Record {
	w.t.Helper()
	return w.progress(time.Time{}, behind)
}

func (w *Writer) progress(next time.Time, behind []string) record.Record {
	w.t.Helper()
	note := progress.Note{Collector: "test", Seen: w.Now, Next: next}
	for _, head := range w.heads {
		note.UpTo = max(note.UpTo, head.Sequence)
	}
	for _, kind := range behind {
		note.Behind = append(note.Behind, w.heads[w.Log.Cursor(Kind(kind), "")].Sequence)
	}
	return w.Note(progress.Subject(w.Log, Owner), progress.Type, note)
}

// AsOf shows a log whose records bear made-up times as if each had been stored at its time, and as if it were now.
func (w *Writer) AsOf(source history.Source) history.Source { return asOf{source, w} }

type asOf struct {
	history.Source
	writer *Writer
}

func (s asOf) Info(ctx context.Context) (history.Info, error) {
	info, err := s.Source.Info(ctx)
	info.Until = s.writer.Now
	return info, err
}

func (s asOf) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	scan.StoredSince = time.Time{}
	return func(yield func(history.Message, error) bool) {
		for message, err := range s.Source.Scan(ctx, scan) {
			if r, err := record.Decode(message.Subject, message.Sequence, message.Header, nil); err == nil {
				message.Stored = r.Time
			}
			if !yield(message, err) {
				return
			}
		}
	}
}
