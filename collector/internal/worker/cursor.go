package worker

import (
	"context"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
)

const (
	// The API server keeps at least 100 events of a kind, and about 75 s of a busy one.
	// A cursor that is fresher than half of either leaves the rest for a successor.
	cursorEvents   = 50
	cursorInterval = 30 * time.Second
	cursorCheck    = 5 * time.Second
	// With fewer events between two checks, there was a pause of noBacklog.
	busyEvents = uint64(cursorCheck / noBacklog)
)

// progress is how far a session has read.
type progress struct {
	record.Cursor
	// events counts what the watch has delivered.
	events uint64
	// provisional is true between a gap and the end of the list that repairs it. No cursor is written then.
	provisional bool
}

// resume reads the cursor and begins a session from it. A failure to read it is not "no cursor".
func (w *Worker) resume(ctx, writes context.Context) (*session, error) {
	last, err := w.Store.Last(ctx, w.cursorSubject())
	if err != nil {
		return nil, err
	}
	stored, err := store.Parse[record.Cursor](last, record.CursorNote)
	if err != nil {
		return nil, err
	}
	if err := w.Ledger.Await(ctx, stored.Sequence); err != nil {
		return nil, err
	}
	s := &session{Worker: w, at: progress{Cursor: stored.Note}, fresh: stored.Sequence == 0, interrupted: true, mustList: w.forNamespaces()}
	s.at.Kind, s.at.Namespace = w.watch.Kind, w.watch.Namespace
	s.saved, s.savedAt = s.at, stored.Time
	switch {
	case w.minEpoch > s.at.Epoch:
		// The epoch is claimed first, so that no record is ever of a later epoch than its cursor.
		s.at.Epoch, s.at.Version = w.minEpoch, ""
		if err := w.writeCursor(ctx, s.at.Cursor); err != nil {
			return nil, err
		}
		s.broken, s.fresh = reasonRestored, false
	case s.fresh:
	case s.at.Version == "":
		s.broken = "the kind was not being watched"
	case !kube.Ordered(s.at.Version):
		s.broken = "the kind's resourceVersions have no order, so its watch cannot be replayed"
	case w.Store.Retention > 0 && time.Since(stored.Time) > w.Store.Retention/2:
		s.broken = "the collector was away for more than half the retention"
	}

	config := journal.Config{Store: w.Store, Epoch: s.at.Epoch, Confirm: s.confirm}
	if w.forNamespaces() {
		config.Recorder = recorder{w}
	}
	if w.spec.Load().SkipRenewals {
		config.Essence = leaseEssence
	}
	s.writer = journal.NewWriter(writes, config)
	return s, nil
}

func (w *Worker) cursorSubject() string { return w.Store.Log.Cursor(w.watch.Kind, w.watch.Namespace) }

// writeCursor stores cursor unless another collector has stored a later one.
func (w *Worker) writeCursor(ctx context.Context, cursor record.Cursor) error {
	cursor.Seen, cursor.Compared, cursor.Owed = cursor.Seen.UTC(), cursor.Compared.UTC(), cursor.Owed.UTC()
	stored, err := store.Update(ctx, w.Store, w.cursorSubject(), record.CursorNote, func(stored store.Stored[record.Cursor]) (record.Cursor, bool) {
		theirs := stored.Note
		switch {
		case theirs.Epoch != cursor.Epoch:
			return cursor, theirs.Epoch < cursor.Epoch
		case theirs.Recordings != cursor.Recordings:
			return cursor, theirs.Recordings < cursor.Recordings
		}
		return cursor, !kube.After(theirs.Version, cursor.Version)
	})
	if err == nil && stored.Note.Epoch > cursor.Epoch {
		return journal.NewerEpochError{Epoch: stored.Note.Epoch}
	}
	return err
}

func (s *session) progress() progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.at
}

func (s *session) advance(edit func(*progress)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.at)
}

// checkpoint waits until what has been read is in the log, and then stores the cursor. A failure ends the session.
func (s *session) checkpoint() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	mark, ctx := s.progress(), s.writer.Context()
	err := s.writer.Flush()
	if err != nil || mark.provisional || mark.Seen.IsZero() || mark == s.saved && !s.savedAt.Before(s.Store.RefreshBefore()) {
		return err
	}
	if err = s.Store.CheckIntact(ctx); err == nil {
		err = s.writeCursor(ctx, mark.Cursor)
	}
	if err != nil {
		return s.fail(err)
	}
	s.saved, s.savedAt, s.savedWrites = mark, time.Now(), s.writer.Written()
	return nil
}

func (s *session) checkpointLazily(ctx context.Context) {
	var events uint64
	for wake.Sleep(ctx, s.Store.RefreshInterval(cursorCheck), nil) {
		if s.cursorDue() && s.checkpoint() != nil {
			return
		}
		// A watch that never pauses may be far behind. Only a milestone can tell.
		at := s.progress()
		if at.events-events >= busyEvents && time.Since(at.Seen) > 2*cursorCheck {
			_, _ = s.presentVersion(ctx) // Without it, a later gap only begins earlier.
		}
		events = at.events
	}
}

func (s *session) cursorDue() bool {
	s.saving.Lock()
	defer s.saving.Unlock()
	age := time.Since(s.savedAt)
	if s.savedAt.Before(s.Store.RefreshBefore()) {
		return true
	}
	if s.writer.Written() > s.savedWrites || s.progress().events-s.saved.events >= cursorEvents {
		return age >= cursorInterval
	}
	// All idle kinds together write about one cursor a minute.
	return age >= time.Hour && age >= time.Duration(len(s.Watches("")))*time.Minute
}
