// Package ledger follows the notes through which collectors coordinate: which
// namespaces are recorded, where each kind's cursor stands, and each kind's state.
package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Ledger is an in-memory copy of the latest notes.
type Ledger struct {
	store *store.Store
	// Updated fires on any note, and RecordingsChanged on one about a namespace.
	Updated, RecordingsChanged wake.Signal

	mu      sync.RWMutex
	applied uint64
	// snapshot is made when it is asked for, since notes often come by the hundred.
	snapshot   *tracker.Recordings
	recordings map[string]store.Stored[record.Recording]
	cursors    map[tracker.Watch]store.Stored[record.Cursor]
	coverage   map[tracker.Watch]store.Stored[record.Coverage]
}

// New returns an empty ledger, which Follow fills.
func New(s *store.Store) *Ledger {
	return &Ledger{
		store: s, recordings: map[string]store.Stored[record.Recording]{},
		cursors: map[tracker.Watch]store.Stored[record.Cursor]{}, coverage: map[tracker.Watch]store.Stored[record.Coverage]{},
	}
}

func (l *Ledger) filters() []string {
	log := l.store.Log
	return []string{log.Section(subjects.Recordings), log.Section(subjects.Cursors), log.Section(subjects.Kinds)}
}

// Follow keeps the ledger current until ctx ends or the stream cannot be read.
func (l *Ledger) Follow(ctx context.Context) error {
	return l.store.Follow(ctx, l.filters(), true, func(r record.Record) error {
		err := l.apply(r)
		l.Updated.Fire()
		if r.Type == record.RecordingNote {
			l.RecordingsChanged.Fire()
		}
		return err
	})
}

func (l *Ledger) apply(r record.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = r.Sequence
	switch r.Type {
	case record.RecordingNote:
		stored, err := store.Parse[record.Recording](r, r.Type)
		stored.Note = tracker.StoredRecording(stored.Note, stored.Sequence)
		l.recordings[stored.Note.Namespace], l.snapshot = stored, nil
		return err
	case record.CursorNote:
		stored, err := store.Parse[record.Cursor](r, r.Type)
		l.cursors[tracker.Watch{Kind: stored.Note.Kind, Namespace: stored.Note.Namespace}] = stored
		return err
	case record.CoverageNote:
		stored, err := store.Parse[record.Coverage](r, r.Type)
		l.coverage[watchOf(stored.Note)] = stored
		return err
	}
	return nil
}

// CatchUp waits until the ledger has every note that the stream's leader has now.
func (l *Ledger) CatchUp(ctx context.Context) error {
	newest, err := l.store.Newest(ctx, l.filters()...)
	if err != nil {
		return err
	}
	return l.Await(ctx, newest)
}

// Await waits until the ledger has the note with this sequence.
func (l *Ledger) Await(ctx context.Context, sequence uint64) error {
	// The note may have expired before it could be delivered.
	undelivered := errors.New("the log's bookkeeping is not being delivered: check the health of NATS")
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, undelivered)
	defer cancel()
	return l.Updated.Until(ctx, func() bool {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.applied >= sequence
	})
}

// Recordings returns the latest note about each namespace.
func (l *Ledger) Recordings() *tracker.Recordings {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.snapshot == nil {
		l.snapshot = &tracker.Recordings{Notes: make(map[string]record.Recording, len(l.recordings))}
		for namespace, stored := range l.recordings {
			l.snapshot.Notes[namespace] = stored.Note
			l.snapshot.Sequence = max(l.snapshot.Sequence, stored.Note.Started, stored.Note.Drained)
		}
	}
	return l.snapshot
}

// Cursors returns every watch's cursor, and a sequence up to which the log has no others.
func (l *Ledger) Cursors() (cursors map[tracker.Watch]store.Stored[record.Cursor], upTo uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return maps.Clone(l.cursors), l.applied
}

// LastSeen returns, for each kind, the latest moment at which one of its cursors shows a collector at work.
func (l *Ledger) LastSeen() map[subjects.Kind]time.Time {
	l.mu.RLock()
	defer l.mu.RUnlock()
	last := map[subjects.Kind]time.Time{}
	for watch, cursor := range l.cursors {
		if cursor.Note.Seen.After(last[watch.Kind]) {
			last[watch.Kind] = cursor.Note.Seen
		}
	}
	return last
}

// Coverages returns every watch's state.
func (l *Ledger) Coverages() map[tracker.Watch]record.Coverage {
	l.mu.RLock()
	defer l.mu.RUnlock()
	all := make(map[tracker.Watch]record.Coverage, len(l.coverage))
	for watch, stored := range l.coverage {
		all[watch] = stored.Note
	}
	return all
}

// Passed reports whether each watch has a cursor that stands for the recordings up to a sequence, or is known not to work.
func (l *Ledger) Passed(watches []tracker.Watch, sequence uint64) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return !slices.ContainsFunc(watches, func(watch tracker.Watch) bool {
		cursor, exists := l.cursors[watch]
		return (!exists || cursor.Note.Recordings < sequence) && l.coverage[watch].Note.State != record.Failing
	})
}
