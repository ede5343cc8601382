package tracker

import (
	"github.com/decklog/decklog/record"
)

// Recordings is the latest note about each namespace. It is never changed, so all trackers
// can share one. As an input, it replaces the one before.
type Recordings struct {
	Notes map[string]record.Recording
	// Sequence is the stream sequence at which a recording last started or began to drain.
	Sequence uint64
}

func (r *Recordings) applyTo(t *Tracker) {
	if t.recordings.Sequence <= t.cursor.Recordings {
		t.roundAt = t.now.Add(optInBatch)
	}
	t.recordings = r
}

// notes yields the notes of the namespaces that the watch sees.
func (t *Tracker) notes(yield func(record.Recording) bool) {
	for namespace, note := range t.recordings.Notes {
		if t.config.Watch.Sees(namespace) && !yield(note) {
			return
		}
	}
}

// recordedNamespaces returns them in the form of [List.Namespaces].
func (t *Tracker) recordedNamespaces() map[string]uint64 {
	namespaces := map[string]uint64{}
	for note := range t.notes {
		if t.records(note) {
			namespaces[note.Namespace] = note.Started
		}
	}
	return namespaces
}

// NextRecording returns the note that moves a namespace to the wanted state, or false if none is
// needed. The wanted From is used only when a recording starts, and Deleted when it begins to drain.
// head is the sequence of the Namespace's last record.
func NextRecording(note, wanted record.Recording, head uint64) (record.Recording, bool) {
	switch {
	case note.State == wanted.State && (note.Deleted || !wanted.Deleted):
		return note, false
	case wanted.State == record.RecordingOn && note.State == record.RecordingDraining && note.Drained > head:
		// Another collector is ahead, and is about to write "stopped".
		return note, false
	case wanted.State == record.RecordingOn:
		note.Started, note.From, note.Deleted = 0, wanted.From.UTC(), false
	case note.State == "" || note.State == record.RecordingOff:
		return note, false
	case wanted.State == record.RecordingDraining:
		note.Drained, note.Deleted = 0, wanted.Deleted
	}
	note.Namespace, note.State = wanted.Namespace, wanted.State
	return note, true
}

// StoredRecording fills in the sequence that a note could not know when it was written: its own.
func StoredRecording(note record.Recording, sequence uint64) record.Recording {
	if note.State == record.RecordingOn && note.Started == 0 {
		note.Started = sequence
	}
	if note.State == record.RecordingDraining && note.Drained == 0 {
		note.Drained = sequence
	}
	return note
}
