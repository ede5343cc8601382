package ledger

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// SetRecording moves a namespace to the wanted state, unless it is there already or its Namespace has a record after
// head. It returns the note and whether the state is new.
func (l *Ledger) SetRecording(ctx context.Context, wanted record.Recording, head uint64) (note record.Recording, moved bool, err error) {
	namespace := wanted.Namespace
	change := func(stored store.Stored[record.Recording]) (record.Recording, bool) {
		note, moved = tracker.NextRecording(tracker.StoredRecording(stored.Note, stored.Sequence), wanted, head)
		return note, moved || note.State == record.RecordingOn && stored.Time.Before(l.store.RefreshBefore(time.Now()))
	}
	l.mu.RLock()
	known := l.recordings[namespace]
	l.mu.RUnlock()
	if _, needed := change(known); !needed {
		return known.Note, false, nil
	}
	// The head is read after the note, so whatever follows from a later head fails the compare-and-set.
	var readErr error
	changeIfCurrent := func(stored store.Stored[record.Recording]) (record.Recording, bool) {
		var last record.Record
		if last, readErr = l.store.Last(ctx, l.store.Log.Object(subjects.NamespaceObject(namespace))); last.Sequence != head {
			moved = false
			return stored.Note, false
		}
		return change(stored)
	}
	stored, err := store.Update(ctx, l.store, l.store.Log.Recording(namespace), record.RecordingNote, changeIfCurrent)
	if err = errors.Join(err, readErr); err != nil {
		return note, false, err
	}
	return tracker.StoredRecording(stored.Note, stored.Sequence), moved, l.Await(ctx, stored.Sequence)
}

func watchOf(coverage record.Coverage) tracker.Watch {
	return tracker.Watch{Kind: coverage.Kind, Namespace: coverage.Namespace}
}

// rewordAfter keeps an error whose text varies from filling the log.
const rewordAfter = 10 * time.Minute

// Absent reports whether a kind's note gives readers no reason to wait for it: there is none, or it says removed.
func Absent(kind record.Coverage) bool { return kind.State == "" || kind.State == record.Removed }

// Lacks reports whether the note on a watch is [Absent].
func (l *Ledger) Lacks(watch tracker.Watch) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return Absent(l.coverage[watch].Note)
}

// Introduce stores a note if the log [Ledger.Lacks] its kind. Without a state it says covered, as only a cursor vouches for anything.
func (l *Ledger) Introduce(ctx context.Context, note progress.KindNote) error {
	if !l.Lacks(watchOf(note.Coverage)) {
		return nil
	}
	note.State = cmp.Or(note.State, record.Covered)
	return l.updateCoverage(ctx, note, func(stored record.Coverage, _ time.Time) bool { return Absent(stored) })
}

// SetCoverage stores a kind's state if it is news, or about to expire.
func (l *Ledger) SetCoverage(ctx context.Context, coverage record.Coverage) error {
	isNews := func(stored record.Coverage, written time.Time) bool {
		if coverage.State == record.Failing && time.Since(written) < rewordAfter {
			stored.Reason = coverage.Reason
		}
		return !reflect.DeepEqual(stored, coverage) || written.Before(l.store.RefreshBefore(time.Now()))
	}
	l.mu.RLock()
	known := l.coverage[watchOf(coverage)]
	l.mu.RUnlock()
	if !isNews(known.Note, known.Time) {
		return nil
	}
	return l.updateCoverage(ctx, progress.KindNote{Coverage: coverage}, isNews)
}

// updateCoverage stores a kind's note if the stored one must be replaced, and waits until the ledger has the result.
func (l *Ledger) updateCoverage(ctx context.Context, note progress.KindNote, mustReplace func(record.Coverage, time.Time) bool) error {
	change := func(stored store.Stored[progress.KindNote]) (progress.KindNote, bool) {
		return note, mustReplace(stored.Note.Coverage, stored.Time)
	}
	stored, err := store.Update(ctx, l.store, l.store.Log.Coverage(note.Kind, note.Namespace), record.CoverageNote, change)
	if err != nil {
		return err
	}
	return l.Await(ctx, stored.Sequence)
}
