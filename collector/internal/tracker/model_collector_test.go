package tracker_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// collector stands in for the worker package. It runs the real tracker and the real journal.
// Every collector records every kind, which is what real ones do at worst.
type collector struct {
	*simulation
	name             string
	paused, stopping bool
	resumedAt        time.Time
	sessions         map[string]*session
	// recordings is its copy of the notes, and losses the number of lost tails that it has taken into account.
	recordings *tracker.Recordings
	losses     int
	// owner changes with each connection. note is the last progress note, and explained the kind of each healed revision.
	owner     string
	note      progress.Note
	vouches   map[string]tracker.Vouch
	explained map[uint64]string
}

// connect forgets everything, as after a new NATS connection.
func (c *collector) connect() {
	c.sessions, c.recordings, c.losses = map[string]*session{}, c.stream.recordings(), c.simulation.losses
	c.connections++
	c.owner, c.note = c.name+strconv.Itoa(c.connections), progress.Note{}
	c.vouches, c.explained = map[string]tracker.Vouch{}, map[uint64]string{}
	if !c.stream.down && !c.stopping {
		c.reportAfter(5 * time.Second)
		for _, kind := range allKinds {
			c.resume(kind, false)
		}
	}
}

func (s *stream) recordings() *tracker.Recordings {
	all := &tracker.Recordings{Notes: map[string]record.Recording{}}
	for i := range s.entries {
		if note, ok := s.entries[i].note.(record.Recording); ok {
			note = tracker.StoredRecording(note, s.entries[i].Sequence)
			all.Notes[note.Namespace], all.Sequence = note, max(all.Sequence, note.Started, note.Drained)
		}
	}
	return all
}

type session struct {
	*collector
	kind    string
	tracker *tracker.Tracker
	writer  *journal.Writer
	watch   *watch
	runAt   time.Time

	// answer is on its way back from a request. inbox has the other inputs that are waiting.
	requesting bool
	answer     tracker.Input
	answerAt   time.Time
	inbox      []tracker.Input
	given      *tracker.Recordings

	current          *change
	arrived          time.Time
	held, offerAgain bool

	queue          []queued
	writing        bool
	batch, flushed *batch
	// drainingSince is when the wait for the other kinds began, by the sequence of the draining note.
	drainingSince map[uint64]time.Time
}

type queued struct {
	change *journal.Change
	batch  *batch
}

type batch struct {
	unwritten int
	outcome   journal.Outcome
}

func cursorSubject(kind string) string { return log.Cursor(subjects.Kind{Resource: kind}, "") }

func subjectOf(c *change) string {
	if c.kind == namespaces {
		return log.Object(subjects.NamespaceObject(c.name))
	}
	return log.Object(subjects.Object{Namespace: c.namespace, Kind: subjects.Kind{Resource: c.kind}, Name: c.name})
}

func (c *collector) resume(kind string, failing bool) {
	stored := c.stream.lastEntry(cursorSubject(kind))
	cursor, _ := stored.note.(tracker.Cursor)
	if note, ok := c.stream.lastEntry(progress.Subject(log, cursor.Owner)).note.(progress.Note); ok && cursor.Owner != c.owner {
		cursor = cursor.Extend(tracker.Vouched(note, cursor, stored.Sequence))
	} else if cursor.Owner == c.owner {
		cursor = cursor.Extend(c.vouches[kind])
	}
	c.recordings = c.stream.recordings()
	s := &session{collector: c, kind: kind, given: c.recordings, batch: new(batch), drainingSince: map[uint64]time.Time{}}
	s.tracker = tracker.New(tracker.Config{
		Watch: tracker.Watch{Kind: subjects.Kind{Resource: kind}}, Owner: c.owner, Healing: !c.noHealing, Cursor: cursor, CursorTime: stored.Time,
		Newest: c.stream.newest(kind), Recordings: c.recordings, Failing: failing, Jitter: c.rng.Float64(),
	}, c.now)
	config := journal.Config{Log: log, Store: c.stream, Retry: retry}
	if kind == namespaces {
		config.Recorder = s
	}
	s.writer, s.inbox = journal.NewWriter(context.Background(), config), []tracker.Input{tracker.Tick{}}
	c.sessions[kind] = s
	s.wake()
}

// retry is [store.Retry] without its pauses.
func retry(_ context.Context, attempt func() error) (err error) {
	for range 4 {
		if err = attempt(); !errors.Is(err, errTimeout) && !errors.Is(err, streams.ErrMoved) {
			break
		}
	}
	return err
}

func (s *session) alive() bool { return s.sessions[s.kind] == s }

// fail drops the session and whatever it has queued.
func (s *session) fail(err error) {
	s.tracef("%s %s: fails: %v", s.name, s.kind, err)
	if errors.Is(err, store.ErrLost) {
		s.connect()
		return
	}
	delete(s.sessions, s.kind)
	vouch := s.vouches[s.kind]
	vouch.Troubled = true
	s.vouches[s.kind] = vouch
	s.after(time.Second+s.upTo(4*time.Second), func() {
		if s.sessions != nil && s.sessions[s.kind] == nil && !s.stream.down && !s.stopping {
			s.resume(s.kind, true)
		}
	})
}

func (s *session) wake() { s.wakeAt(s.now.Add(s.latency())) }

func (s *session) wakeAt(at time.Time) {
	if !s.runAt.IsZero() && !at.Before(s.runAt) {
		return
	}
	s.runAt = at
	s.after(at.Sub(s.now), func() {
		if s.runAt.Equal(at) {
			s.runAt = time.Time{}
			s.run()
		}
	})
}

func (s *session) run() {
	if !s.alive() || s.paused || s.requesting {
		return
	}
	input, again := s.nextInput()
	if input == nil {
		if !again.IsZero() {
			s.wakeAt(again)
		}
		return
	}
	s.tracef("%s %s: %s", s.name, s.kind, described{input})
	for _, action := range s.tracker.Step(input, s.now) {
		s.tracef("%s %s:     %s", s.name, s.kind, described{action})
		if err := s.perform(action); err != nil {
			s.fail(err)
			return
		}
	}
	s.wake()
}

func (s *session) nextInput() (input tracker.Input, again time.Time) {
	switch again = s.tracker.WakeAt(); {
	case s.answer != nil && s.now.Before(s.answerAt):
		return nil, s.answerAt
	case s.answer != nil:
		input, s.answer = s.answer, nil
		return input, again
	case s.held && s.offerAgain:
		return s.offer(), again
	}
	s.offerAgain = s.held
	// Like a select, it sometimes takes a frame although other inputs are waiting.
	if s.rng.IntN(2) == 0 {
		if input = s.otherInput(); input != nil {
			return input, again
		}
	}
	if s.watch != nil && !s.held {
		next, input, frameAt := s.cluster.next(s.now, s.watch)
		if next != nil {
			s.current, s.arrived = next, s.now
			return s.offer(), again
		}
		if input != nil {
			return input, again
		}
		if again.IsZero() || frameAt.Before(again) {
			again = frameAt
		}
	}
	return s.otherInput(), again
}

func (s *session) otherInput() (input tracker.Input) {
	switch wakeAt := s.tracker.WakeAt(); {
	case len(s.inbox) > 0:
		input, s.inbox = s.inbox[0], s.inbox[1:]
	case s.flushed != nil && (s.flushed.unwritten == 0 || s.without == theWaitForAcknowledgements):
		lost := s.losses != s.simulation.losses && s.without != theForgetting
		input, s.flushed = tracker.Flushed{Outcome: s.flushed.outcome, Lost: lost}, nil
	case s.given != s.recordings:
		input, s.given = s.recordings, s.recordings
	case !wakeAt.IsZero() && !s.now.Before(wakeAt):
		input = tracker.Tick{}
	}
	return input
}

func (s *session) offer() tracker.Input {
	s.held, s.offerAgain = false, false
	event := tracker.Event{Origin: s.current.origin, Identity: s.current.identity(), Manifest: s.current.body()}
	event.Time, event.AfterPause = s.arrived, s.arrived.Sub(s.resumedAt) < 5*time.Second
	if !s.tracker.Records(s.current.namespace) {
		event.Intent = s.cluster.intent(s.current.namespace, s.now.Add(-s.latency()))
	}
	return event
}

func (s *session) reply(answer tracker.Input) { s.answer, s.answerAt = answer, s.now.Add(s.latency()) }

func (s *session) perform(action tracker.Action) (err error) {
	switch action := action.(type) {
	case tracker.AskVersion:
		s.reply(tracker.Present{Version: strconv.Itoa(s.cluster.presentVersion(s.kind, s.now))})
		if refusal := s.cluster.refusal(s.kind); refusal != nil {
			s.reply(refusal)
		} else if s.cluster.lagsFrom[s.kind] > 0 && !s.cluster.staleBookmarks {
			s.answerAt = s.answerAt.Add(3 * time.Second) // The server waits that long for its cache.
		}
	case tracker.List:
		s.requesting = true
		s.listWhenWatched(action, s.now.Add(5*time.Second))
	case tracker.Heal:
		s.heal(action)
	case tracker.Vouch:
		s.vouches[s.kind] = action
	case tracker.EndObjects:
		return s.endObjects(action)
	case tracker.OpenWatch:
		s.watch, s.held = s.cluster.openWatch(s.now, s.kind, action), false
	case tracker.CloseWatch:
		s.watch, s.held = nil, false
	case tracker.Hold:
		s.held = true
	case tracker.Write:
		s.submit(action.Change, action.Manifest)
	case tracker.Flush:
		s.flushed, s.batch = s.batch, new(batch)
	case tracker.Declare:
		if action.Type != record.Gap || action.ToVersion == "" || s.without != theGap {
			_, err = s.stream.note(log.Gap(action.Kind), action.Type, action.Interval)
		}
	case tracker.SaveCursor:
		return s.saveCursor(action.Cursor)
	case tracker.ForgetHeads:
		s.writer.Forget(action.Namespace)
	case tracker.SetState:
		coverage := record.Coverage{Kind: subjects.Kind{Resource: s.kind}, State: action.State}
		if s.stateOf(s.kind) != action.State {
			_, err = s.stream.note(log.Coverage(coverage.Kind, ""), record.CoverageNote, coverage)
		}
	case tracker.AnnounceRestore:
		clear(s.explained)
		for _, other := range s.running() {
			other.inbox = append(other.inbox, tracker.Restored(action))
			other.wake()
		}
	case tracker.Done:
		if delete(s.sessions, s.kind); action.Lost {
			return store.ErrLost
		}
	case tracker.Report:
	default:
		panic(fmt.Sprintf("the model lacks %T", action))
	}
	return err
}

func (c *collector) running() (sessions []*session) {
	for _, kind := range allKinds {
		if s := c.sessions[kind]; s != nil {
			sessions = append(sessions, s)
		}
	}
	return sessions
}

func (s *simulation) stateOf(kind string) record.CoverageState {
	coverage, _ := s.stream.lastEntry(log.Coverage(subjects.Kind{Resource: kind}, "")).note.(record.Coverage)
	return coverage.State
}

func (s *session) saveCursor(cursor tracker.Cursor) error {
	return retry(context.Background(), func() (err error) {
		stored, _ := s.stream.lastEntry(cursorSubject(s.kind)).note.(tracker.Cursor)
		if cursor.Supersedes(stored) {
			_, err = s.stream.note(cursorSubject(s.kind), record.CursorNote, cursor)
		} else if stored.Epoch > cursor.Epoch {
			err = journal.ErrNewerEpoch
		}
		return err
	})
}

// listWhenWatched holds back a list of Namespaces, for a while, until the other kinds have cursors.
func (s *session) listWhenWatched(l tracker.List, latest time.Time) {
	watched := s.stream.last[cursorSubject(configmaps)] > 0 && s.stream.last[cursorSubject(events)] > 0
	switch {
	case !s.alive():
	case s.paused || s.kind == namespaces && !watched && s.now.Before(latest):
		s.after(100*time.Millisecond, func() { s.listWhenWatched(l, latest) })
	default:
		s.requesting = false
		s.wake()
		if err := s.list(l); err != nil {
			s.fail(err)
		}
	}
}

func (s *session) list(l tracker.List) error {
	if refusal := s.cluster.refusal(s.kind); refusal != nil {
		s.reply(refusal)
		return nil
	}
	unseen, err := s.load(l.Includes)
	if err != nil {
		return err
	}
	for _, object := range s.cluster.stateAt(s.kind, s.cluster.revision) {
		delete(unseen, subjectOf(object))
		if found := l.Found(object.identity(), s.now); found != nil {
			s.submit(found, object.body())
		}
	}
	for subject := range maps.Keys(unseen) {
		unseen[subject] = strconv.Itoa(s.cluster.revision)
	}
	s.reply(tracker.Listed{Absent: unseen})
	return nil
}

func (s *session) load(include func(namespace string) bool) (map[string]string, error) {
	// The real worker waits here for what it has queued. Only a namespace that is draining cannot be hurried.
	for range len(s.queue) {
		if err := s.writeOne(); err != nil {
			return nil, err
		}
	}
	return s.writer.Load(context.Background(), s.kind, include)
}

func (s *session) endObjects(end tracker.EndObjects) error {
	live, err := s.load(tracker.List{Namespaces: end.Namespaces}.Includes)
	for _, subject := range slices.Sorted(maps.Keys(live)) {
		change := end.Template
		change.Subject = subject
		s.submit(&change, nil)
	}
	return err
}
