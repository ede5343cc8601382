package ledger

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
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

// Lacks reports whether the log gives readers no reason to wait for a watch: it has no note on it, or calls it removed.
func (l *Ledger) Lacks(watch tracker.Watch) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return absent(l.coverage[watch].Note)
}

func absent(kind record.Coverage) bool { return kind.State == "" || kind.State == record.Removed }

// Introduce stores a kind as covered, if the log still [Ledger.Lacks] it. Only its cursor vouches for anything.
func (l *Ledger) Introduce(ctx context.Context, coverage record.Coverage) error {
	coverage.State = record.Covered
	ifAbsent := func(stored store.Stored[record.Coverage]) (record.Coverage, bool) {
		return coverage, absent(stored.Note)
	}
	stored, err := store.Update(ctx, l.store, l.store.Log.Coverage(coverage.Kind, coverage.Namespace), record.CoverageNote, ifAbsent)
	if err != nil {
		return err
	}
	return l.Await(ctx, stored.Sequence)
}

// SetCoverage stores a kind's state if it is news, or about to expire.
func (l *Ledger) SetCoverage(ctx context.Context, coverage record.Coverage) error {
	change := func(stored store.Stored[record.Coverage]) (record.Coverage, bool) {
		if coverage.State == record.Failing && time.Since(stored.Time) < rewordAfter {
			stored.Note.Reason = coverage.Reason
		}
		return coverage, !reflect.DeepEqual(stored.Note, coverage) || stored.Time.Before(l.store.RefreshBefore(time.Now()))
	}
	l.mu.RLock()
	known := l.coverage[watchOf(coverage)]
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
