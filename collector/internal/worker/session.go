package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// session is a worker's life from reading its cursor until a write to the log fails. It belongs to one goroutine.
type session struct {
	*Worker
	tracker *tracker.Tracker
	writer  *journal.Writer
	spec    *Spec
	cleaner *manifest.Cleaner
	// reads ends when the worker is asked to stop. The writer's context lasts a little longer.
	reads context.Context
	// stream is nil while no watch is open.
	stream  *stream
	flushed chan journal.Outcome
	// searched brings the results of searches in the background.
	searched chan tracker.Searched
	// recent has the revisions of the last events, which other kinds then need not search.
	recent [128]uint64
	events int

	// Each of these is closed when the tracker is due another input of its sort.
	stop, recordingsChanged, specChanged, restored <-chan struct{}
	timer                                          *time.Timer
	timerAt                                        time.Time
}

// errDone ends a session that was asked to stop.
var errDone = errors.New("the worker has stopped")

// runSession is the loop: it gives the tracker an input, carries out the actions, and finds the next input.
func (w *Worker) runSession(ctx, writes context.Context) error {
	s, err := w.resume(ctx, writes)
	if err != nil {
		return err
	}
	defer s.writer.Close()
	defer s.closeWatch()
	for input := tracker.Input(tracker.Tick{}); err == nil; {
		actions := s.tracker.Step(input, time.Now())
		input = nil
		for _, action := range actions {
			if input, err = s.perform(action); err != nil {
				return err
			}
		}
		if input == nil {
			input, err = s.nextInput()
		}
	}
	return err
}

// resume begins a session from the stored cursor. A failure to read it is not "no cursor".
func (w *Worker) resume(ctx, writes context.Context) (*session, error) {
	last, err := w.Store.Last(ctx, w.cursorSubject())
	if err != nil {
		return nil, err
	}
	stored, err := store.Parse[tracker.Cursor](last, record.CursorNote)
	if err != nil {
		return nil, err
	}
	newest, err := w.Store.Last(ctx, w.filter(w.watch.Namespace))
	if err != nil {
		return nil, err
	}
	if err := w.Ledger.Await(ctx, stored.Sequence); err != nil {
		return nil, err
	}
	cursor, err := w.extend(ctx, stored)
	if err != nil {
		return nil, err
	}
	s := &session{
		Worker: w, reads: ctx, searched: make(chan tracker.Searched), flushed: make(chan journal.Outcome, 1), timer: time.NewTimer(0),
		stop: ctx.Done(), restored: w.restored.Next(),
	}
	s.tracker = tracker.New(tracker.Config{
		Watch: w.watch, Owner: w.Owner, Healing: w.Healer != nil, Cursor: cursor, CursorTime: stored.Time, Newest: newest.Position,
		Recordings: s.readRecordings(), Definition: s.readSpec(), Retention: w.Store.Retention,
		Failing: w.failing, Watches: len(w.Watches("")), Jitter: rand.Float64(),
	}, time.Now())
	s.writer = w.newWriter(writes)
	return s, nil
}

// extend brings a stored cursor up to what its owner has vouched for since.
func (w *Worker) extend(ctx context.Context, stored store.Stored[tracker.Cursor]) (tracker.Cursor, error) {
	cursor := stored.Note
	if cursor.Owner == "" || cursor.Owner == progress.Nobody || cursor.Owner == w.Owner {
		return cursor.Extend(w.Vouch()), nil
	}
	last, err := w.Store.Last(ctx, progress.Subject(w.Store.Log, cursor.Owner))
	if err != nil {
		return cursor, err
	}
	note, err := store.Parse[progress.Note](last, progress.Type)
	return cursor.Extend(tracker.Vouched(note.Note, cursor, stored.Sequence)), err
}

func (w *Worker) newWriter(ctx context.Context) *journal.Writer {
	config := journal.Config{Log: w.Store.Log, Store: w.Store, Retry: store.Retry}
	if w.watch.OfNamespaces() {
		config.Recorder = recorder{w}
	}
	if w.latestSpec.Load().SkipHeartbeats {
		config.ContentHash = contentHashes[w.watch.Kind]
	}
	return journal.NewWriter(ctx, config)
}

func (s *session) readRecordings() *tracker.Recordings {
	s.recordingsChanged = s.Ledger.RecordingsChanged.Next()
	return s.Ledger.Recordings()
}

func (s *session) readSpec() tracker.Definition {
	s.specChanged = s.Worker.specChanged.Next()
	s.spec = s.latestSpec.Load()
	s.cleaner = manifest.NewCleaner(s.spec.Policy)
	if !s.spec.Gone && s.Ledger.Lacks(s.watch) {
		s.appeared = s.spec.Appeared
		time.AfterFunc(introduceAfter, s.introduce)
	}
	return tracker.Definition{Custom: s.spec.Custom, Created: cmp.Or(s.spec.Created, s.appeared), Gone: s.spec.Gone}
}

// introduceAfter is how long a new kind may go unmentioned in the log. It is less than a collector takes to answer a reader without it.
const introduceAfter = 4 * time.Second

// introduce tells readers of a kind that is slow both to work and to fail. They would judge the log complete without it.
func (s *session) introduce() {
	if spec := s.latestSpec.Load(); !spec.Gone && s.reads.Err() == nil {
		// A log that does not take this takes no progress note either.
		_ = s.Ledger.Introduce(s.reads, progress.KindNote{Coverage: spec.Coverage})
	}
}

// nextInput waits for something to happen. An error ends the session.
func (s *session) nextInput() (tracker.Input, error) {
	var frames <-chan frame
	var gateChanged <-chan struct{}
	switch {
	case s.stream == nil:
	case !s.stream.held:
		frames = s.stream.next()
	case s.stream.offerAgain:
		return s.offer(), nil
	default:
		s.stream.offerAgain, gateChanged = true, s.stream.gateChanged
	}
	if wakeAt := s.tracker.WakeAt(); !wakeAt.IsZero() && !wakeAt.Equal(s.timerAt) {
		s.timerAt = wakeAt
		s.timer.Reset(time.Until(wakeAt))
	}
	select {
	case frame := <-frames:
		return s.receive(frame), nil
	case <-gateChanged:
		return tracker.Tick{}, nil
	case <-s.timer.C:
		s.timerAt = time.Time{}
		return tracker.Tick{}, nil
	case outcome := <-s.flushed:
		err := s.Store.CheckIntact(s.writer.Context())
		if errors.Is(err, store.ErrLost) {
			return tracker.Flushed{Lost: true}, nil
		}
		return tracker.Flushed{Outcome: outcome}, err
	case searched := <-s.searched:
		return searched, nil
	case confirm := <-s.confirms:
		return confirm, nil
	case <-s.recordingsChanged:
		return s.readRecordings(), nil
	case <-s.specChanged:
		return s.readSpec(), nil
	case <-s.restored:
		s.restored = s.Env.restored.Next()
		clear(s.recent[:]) // Those revisions will be used again.
		return *s.lastRestore.Load(), nil
	case <-s.stop:
		return s.failure(s.reads.Err()), nil
	case <-s.writer.Context().Done():
		return nil, context.Cause(s.writer.Context())
	}
}

// perform carries out an action, and returns the answer if it is a request. An error ends the session.
func (s *session) perform(action tracker.Action) (answer tracker.Input, err error) {
	writes := s.writer.Context()
	switch action := action.(type) {
	case tracker.AskVersion:
		return s.askVersion(), nil
	case tracker.List:
		return s.list(action)
	case tracker.Heal:
		return s.heal(action), nil
	case tracker.Vouch:
		s.setVouch(action)
	case tracker.OpenWatch:
		s.openWatch(action)
	case tracker.CloseWatch:
		s.closeWatch()
	case tracker.Hold:
		s.stream.held = true
	case tracker.Write:
		err = s.write(writes, action)
	case tracker.EndObjects:
		err = s.endObjects(action)
	case tracker.Flush:
		wait := s.writer.Flush()
		go func() {
			if outcome, err := wait(); err == nil { // nextInput learns of a failure from the writer's context.
				s.flushed <- outcome
			}
		}()
	case tracker.Declare:
		err = s.declare(writes, action)
	case tracker.SaveCursor:
		err = s.saveCursor(writes, action.Cursor)
	case tracker.ForgetHeads:
		s.writer.Forget(action.Namespace)
	case tracker.SetState:
		err = s.setState(writes, action)
	case tracker.Report:
		s.Report(s.watch, action.Err)
	case tracker.AnnounceRestore:
		s.Healer.forget()
		s.lastRestore.Store(&tracker.Restored{Since: action.Since})
		s.Env.restored.Fire()
	case tracker.Done:
		if err = errDone; action.Lost {
			err = store.ErrLost
		}
	}
	if cause := context.Cause(writes); err != nil && cause != nil {
		err = cause
	}
	return nil, err
}

func (s *session) write(ctx context.Context, w tracker.Write) (err error) {
	// If the kind is removed while no collector runs, only its note makes the next one end its objects.
	if err := s.Ledger.Introduce(ctx, progress.KindNote{Coverage: s.spec.Coverage}); err != nil {
		return err
	}
	if w.Change.Origin == journal.Absent {
		return s.writer.Submit(ctx, w.Change)
	}
	if w.Manifest == nil {
		if w.Manifest, err = heal.Manifest(s.past(ctx), w.Change.Origin, w.Change.Identity); err != nil {
			return fmt.Errorf("fetch a recovered change: %w", err)
		}
	}
	s.describe(w.Change, w.Manifest)
	return s.writer.Submit(ctx, w.Change)
}

func (w *Worker) cursorSubject() string { return w.Store.Log.Cursor(w.watch.Kind, w.watch.Namespace) }

func (w *Worker) saveCursor(ctx context.Context, cursor tracker.Cursor) error {
	replace := func(stored store.Stored[tracker.Cursor]) (tracker.Cursor, bool) {
		return cursor, cursor.Supersedes(stored.Note)
	}
	stored, err := store.Update(ctx, w.Store, w.cursorSubject(), record.CursorNote, replace)
	if err == nil && stored.Note.Epoch > cursor.Epoch {
		return journal.ErrNewerEpoch
	}
	return err
}

func (w *Worker) declare(ctx context.Context, d tracker.Declare) error {
	d.ClusterScoped = w.watch.Namespace == subjects.ClusterScope
	if err := w.Store.Declare(ctx, d.Type, d.Interval); err != nil {
		return fmt.Errorf("declare a %s: %w", d.Type, err)
	}
	if d.Type == record.Gap {
		w.log.Warn().Time("from", d.From).Str("reason", d.Reason).Msg("declared a gap: changes may be missing")
	}
	return nil
}

func (s *session) setState(ctx context.Context, next tracker.SetState) error {
	coverage := s.spec.Coverage
	coverage.State, coverage.Reason = next.State, cmp.Or(next.Reason, coverage.Reason)
	switch {
	case next.State == record.Failing && !s.failing:
		s.log.Warn().Str("reason", next.Reason).Msg("a kind is not covered; still trying")
	case next.State == record.Covered && s.failing:
		s.log.Info().Msg("a kind is covered again")
	case next.State == record.Removed:
		s.log.Info().Str("reason", next.Reason).Msg("a kind was removed")
	}
	s.failing = next.State == record.Failing
	if err := s.Ledger.SetCoverage(ctx, coverage); err != nil {
		return err
	}
	s.settled.Store(true)
	s.removed.Store(next.State == record.Removed)
	return nil
}
