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
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Watch identifies one watch: a kind in one namespace or, if that is empty, in all.
type Watch struct {
	Kind      subjects.Kind
	Namespace string
}

// Ledger is an in-memory copy of the latest notes.
type Ledger struct {
	store *store.Store
	// Updated fires on any note, and Turned when a recording starts or begins to drain.
	Updated, Turned wake.Signal

	mu         sync.RWMutex
	applied    uint64
	turn       uint64
	recordings map[string]store.Stored[record.Recording]
	cursors    map[Watch]record.Cursor
	coverage   map[Watch]store.Stored[record.Coverage]
}

// New returns an empty ledger, which Follow fills.
func New(s *store.Store) *Ledger {
	return &Ledger{
		store: s, recordings: map[string]store.Stored[record.Recording]{},
		cursors: map[Watch]record.Cursor{}, coverage: map[Watch]store.Stored[record.Coverage]{},
	}
}

func (l *Ledger) filters() []string {
	log := l.store.Log
	return []string{log.Section(subjects.Recordings), log.Section(subjects.Cursors), log.Section(subjects.Kinds)}
}

// Follow keeps the ledger current until ctx ends or the stream cannot be read.
func (l *Ledger) Follow(ctx context.Context) error {
	return l.store.Follow(ctx, l.filters(), true, func(r record.Record) error {
		turned, err := l.apply(r)
		if l.Updated.Fire(); turned {
			l.Turned.Fire()
		}
		return err
	})
}

func (l *Ledger) apply(r record.Record) (turned bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = r.Sequence
	switch r.Type {
	case record.RecordingNote:
		stored, err := store.Parse[record.Recording](r, r.Type)
		stored.Note = resolve(stored)
		l.recordings[stored.Note.Namespace] = stored
		before := l.turn
		l.turn = max(l.turn, stored.Note.Started, stored.Note.Drained)
		return l.turn != before, err
	case record.CursorNote:
		cursor, err := record.Note[record.Cursor](r)
		l.cursors[Watch{cursor.Kind, cursor.Namespace}] = cursor
		return false, err
	case record.CoverageNote:
		stored, err := store.Parse[record.Coverage](r, r.Type)
		l.coverage[Watch{stored.Note.Kind, stored.Note.Namespace}] = stored
		return false, err
	}
	return false, nil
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
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("the log's bookkeeping is not being delivered: check the health of NATS"))
	defer cancel()
	return l.Updated.Until(ctx, func() bool {
		l.mu.RLock()
		defer l.mu.RUnlock()
		return l.applied >= sequence
	})
}

// Recording returns a namespace's note. Its State is empty if it has none.
func (l *Ledger) Recording(namespace string) record.Recording {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.recordings[namespace].Note
}

// Recordings returns the notes of one namespace or, if that is empty, of all,
// and the value of [Ledger.Turn] that goes with them.
func (l *Ledger) Recordings(namespace string) (notes []record.Recording, turn uint64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for name, stored := range l.recordings {
		if namespace == "" || namespace == name {
			notes = append(notes, stored.Note)
		}
	}
	return notes, l.turn
}

// Turn returns the sequence at which a recording last started or began to drain.
func (l *Ledger) Turn() uint64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.turn
}

// Cursors returns every watch's cursor.
func (l *Ledger) Cursors() []record.Cursor {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.cursors))
}

// Coverages returns every watch's state.
func (l *Ledger) Coverages() map[Watch]record.Coverage {
	l.mu.RLock()
	defer l.mu.RUnlock()
	all := make(map[Watch]record.Coverage, len(l.coverage))
	for watch, stored := range l.coverage {
		all[watch] = stored.Note
	}
	return all
}

// Passed reports whether each watch has a cursor that stands for the recordings up to turn, or is known not to work.
func (l *Ledger) Passed(watches []Watch, turn uint64) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return !slices.ContainsFunc(watches, func(watch Watch) bool {
		cursor, exists := l.cursors[watch]
		return (!exists || cursor.Recordings < turn) && l.coverage[watch].Note.State != record.Failing
	})
}
