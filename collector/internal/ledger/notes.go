package ledger

import (
	"context"
	"reflect"
	"time"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/record"
)

// resolve fills in the sequence that a note could not know when it was written: its own.
func resolve(stored store.Stored[record.Recording]) record.Recording {
	note := stored.Note
	if note.State == record.RecordingOn && note.Started == 0 {
		note.Started = stored.Sequence
	}
	if note.State == record.RecordingDraining && note.Drained == 0 {
		note.Drained = stored.Sequence
	}
	return note
}

// SetRecording moves a namespace to a state, unless it is there already, and
// returns its note. The time from is used only when a recording starts.
func (l *Ledger) SetRecording(ctx context.Context, namespace string, state record.RecordingState, from time.Time) (record.Recording, error) {
	change := func(stored store.Stored[record.Recording]) (record.Recording, bool) {
		note := resolve(stored)
		switch {
		case note.State == state:
			return note, state == record.RecordingOn && stored.Time.Before(l.store.RefreshBefore())
		case state == record.RecordingOn:
			note.Started, note.From = 0, from.UTC()
		case note.State == "" || note.State == record.RecordingOff:
			return note, false
		case state == record.RecordingDraining:
			note.Drained = 0
		}
		note.Namespace, note.State = namespace, state
		return note, true
	}
	l.mu.RLock()
	known := l.recordings[namespace]
	l.mu.RUnlock()
	if _, needed := change(known); !needed {
		return known.Note, nil
	}
	stored, err := store.Update(ctx, l.store, l.store.Log.Recording(namespace), record.RecordingNote, change)
	if err != nil {
		return record.Recording{}, err
	}
	return resolve(stored), l.Await(ctx, stored.Sequence)
}

// rewordAfter keeps an error whose text varies from filling the log.
const rewordAfter = 10 * time.Minute

// SetCoverage stores a kind's state if it is news, or about to expire.
func (l *Ledger) SetCoverage(ctx context.Context, coverage record.Coverage) error {
	change := func(stored store.Stored[record.Coverage]) (record.Coverage, bool) {
		if coverage.State == record.Failing && time.Since(stored.Time) < rewordAfter {
			stored.Note.Reason = coverage.Reason
		}
		return coverage, !reflect.DeepEqual(stored.Note, coverage) || stored.Time.Before(l.store.RefreshBefore())
	}
	l.mu.RLock()
	known := l.coverage[Watch{coverage.Kind, coverage.Namespace}]
	l.mu.RUnlock()
	if _, needed := change(known); !needed {
		return nil
	}
	stored, err := store.Update(ctx, l.store, l.store.Log.Coverage(coverage.Kind, coverage.Namespace), record.CoverageNote, change)
	if err != nil {
		return err
	}
	return l.Await(ctx, stored.Sequence)
}
