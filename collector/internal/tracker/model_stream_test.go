package tracker_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const log = subjects.Log("model")

var errTimeout = errors.New("timeout")

// entry is a stored record. A note is kept as it is too, to spare decoding it.
type entry struct {
	record.Record
	stored  time.Time
	note    any
	encoded *history.Message
}

// stream models JetStream, as a [journal.Store]. TestJetStreamBehavesAsModelled checks its claims on a real server.
type stream struct {
	*simulation
	entries []entry
	last    map[string]uint64

	down, full bool
	// lostAcks is how many of the next writes get no answer, although they may be stored, now or later.
	lostAcks int
}

func (s *stream) MaxMessage() int { return 1 << 20 }

func (s *stream) lastEntry(subject string) entry {
	if sequence := s.last[subject]; sequence > 0 {
		return s.entries[sequence-1]
	}
	return entry{}
}

func (s *stream) Last(_ context.Context, subject string) (record.Record, error) {
	return s.lastEntry(subject).Record, nil
}

// ScanHeads takes the name of a kind as its filter.
func (s *stream) ScanHeads(_ context.Context, kind string, _ bool, visit func(record.Record)) error {
	for i := range s.entries {
		if e := &s.entries[i]; e.note == nil && e.Address.Object.Kind.Resource == kind && s.last[e.Subject] == e.Sequence {
			visit(e.Record)
		}
	}
	return nil
}

func (s *stream) newest(kind string) record.Position {
	for i := len(s.entries) - 1; i >= 0; i-- {
		if e := &s.entries[i]; e.note == nil && e.Address.Object.Kind.Resource == kind {
			return e.Position
		}
	}
	return record.Position{}
}

func (s *stream) Append(_ context.Context, r *record.Record, expected uint64) (uint64, error) {
	return s.publish(entry{Record: *r}, &expected)
}

// note stores a note. Unless it is a gap or a delay, the caller has just read the subject, and the write depends on that.
func (s *stream) note(subject string, t record.Type, note any) (uint64, error) {
	e, expected := entry{Record: record.Record{Subject: subject, Type: t, Time: s.now}, note: note}, new(s.last[subject])
	if t == record.Gap || t == record.Delayed {
		expected = nil
	}
	return s.publish(e, expected)
}

func (s *stream) publish(e entry, expected *uint64) (uint64, error) {
	if s.lostAcks == 0 {
		return s.store(e, expected)
	}
	s.lostAcks--
	switch losses := s.losses; s.rng.IntN(3) {
	case 0:
		_, _ = s.store(e, expected)
	case 1:
		s.after(s.upTo(2*time.Second), func() {
			if s.losses == losses { // A server that loses its tail loses what it had queued too.
				_, _ = s.store(e, expected)
			}
		})
	}
	return 0, errTimeout
}

func (s *stream) store(e entry, expected *uint64) (uint64, error) {
	switch {
	case s.full:
		return 0, streams.ErrFull
	case expected != nil && *expected != s.last[e.Subject] && s.without != theExpectedSequence:
		return 0, streams.ErrMoved
	}
	e.Sequence, e.stored = uint64(len(s.entries)+1), s.now
	s.entries, s.last[e.Subject] = append(s.entries, e), e.Sequence
	if e.Type == record.RecordingNote {
		s.deliverNotes()
	}
	return e.Sequence, nil
}

// loseTail drops up to count acknowledged records, but none that keep accepts, and none before that.
func (s *stream) loseTail(count int, keep func(entry) bool) {
	for ; count > 0 && len(s.entries) > 0 && !keep(s.entries[len(s.entries)-1]); count-- {
		s.lostTimes = append(s.lostTimes, outage{s.entries[len(s.entries)-1].stored, s.now})
		s.entries = slices.Clip(s.entries[:len(s.entries)-1])
	}
	clear(s.last)
	for i := range s.entries {
		s.last[s.entries[i].Subject] = s.entries[i].Sequence
	}
	s.losses++
}
