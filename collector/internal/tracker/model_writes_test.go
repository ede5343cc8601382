package tracker_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func (s *session) submit(c *journal.Change, body []byte) {
	if c.Origin != journal.Absent {
		object := s.changeIn(body)
		c.Subject, c.Body, c.Wanted = subjectOf(object), body, object.wanted
	}
	if s.without == theNewEpoch {
		c.Epoch = 0
	}
	s.queue = append(s.queue, queued{c, s.batch})
	s.batch.unwritten++
	s.keepWriting(s.latency())
}

func (s *session) keepWriting(pause time.Duration) {
	if s.writing || len(s.queue) == 0 {
		return
	}
	s.writing = true
	s.after(pause+s.writeDelay, func() {
		if s.writing = false; !s.alive() || s.paused {
			return
		}
		queued := len(s.queue)
		if err := s.writeOne(); err != nil {
			s.fail(err)
			return
		}
		if s.wake(); len(s.queue) == queued {
			s.keepWriting(200 * time.Millisecond)
		}
		s.keepWriting(s.latency())
	})
}

// writeOne writes the first queued change of any subject, as the journal's goroutines would.
func (s *session) writeOne() error {
	if len(s.queue) == 0 {
		return nil
	}
	subject := s.queue[s.rng.IntN(len(s.queue))].change.Subject
	i := slices.IndexFunc(s.queue, func(q queued) bool { return q.change.Subject == subject })
	next := s.queue[i]
	outcome, err := s.writer.Write(context.Background(), next.change)
	next.batch.outcome.Add(outcome)
	if errors.Is(err, errDraining) {
		return nil
	}
	s.queue = slices.Delete(s.queue, i, i+1)
	next.batch.unwritten--
	return err
}

var errDraining = errors.New("the other kinds have not let the namespace go yet")

// Drain implements [journal.Recorder]. It cannot block, so the write is tried again later.
func (s *session) Drain(_ context.Context, wanted record.Recording, head uint64) error {
	note, err := s.setRecording(wanted, head)
	if err != nil || note.State != record.RecordingDraining {
		return err
	}
	if s.drainingSince[note.Drained].IsZero() {
		s.drainingSince[note.Drained] = s.now
	}
	patient := s.now.Sub(s.drainingSince[note.Drained]) < 30*time.Second
	for _, kind := range []string{configmaps, events} {
		cursor, _ := s.stream.lastEntry(cursorSubject(kind)).note.(tracker.Cursor)
		if cursor.Recordings < note.Drained && s.stateOf(kind) != record.Failing && patient {
			return errDraining
		}
	}
	return nil
}

// Draining implements [journal.Recorder].
func (s *session) Draining(namespace string) bool {
	return s.recordings.Notes[namespace].State == record.RecordingDraining
}

// Settle implements [journal.Recorder].
func (s *session) Settle(_ context.Context, wanted record.Recording, head uint64) error {
	_, err := s.setRecording(wanted, head)
	return err
}

func (s *session) setRecording(wanted record.Recording, head uint64) (note record.Recording, err error) {
	namespace := wanted.Namespace
	err = retry(context.Background(), func() error {
		stored := s.stream.lastEntry(log.Recording(namespace))
		note, _ = stored.note.(record.Recording)
		next, needed := tracker.NextRecording(tracker.StoredRecording(note, stored.Sequence), wanted, head)
		if !needed || s.stream.last[log.Object(subjects.NamespaceObject(namespace))] != head {
			note = tracker.StoredRecording(note, stored.Sequence)
			return nil
		}
		sequence, err := s.stream.note(log.Recording(namespace), record.RecordingNote, next)
		note = tracker.StoredRecording(next, sequence)
		return err
	})
	return note, err
}
