package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// clockSlack allows for the API server's clock being behind the collector's.
	clockSlack = time.Second
	// optInDelay is how long a collector may take to notice that a namespace opted in.
	optInDelay = 10 * time.Second
)

// scope is what the log says is recorded, and when.
type scope struct {
	log subjects.Log
	// keepLeases is false while renewals are left out of the log, which their actors would flood as well.
	keepLeases bool

	mu sync.Mutex
	// read is the sequence of the last note taken from each section.
	read     map[subjects.Section]uint64
	periods  map[string][]period
	excluded map[subjects.Kind]bool
}

// period is one recording of a namespace. Its end is zero while it lasts.
type period struct{ from, to time.Time }

func newScope(log subjects.Log, keepLeases bool) *scope {
	return &scope{
		log: log, keepLeases: keepLeases,
		read: map[subjects.Section]uint64{}, periods: map[string][]period{}, excluded: map[subjects.Kind]bool{},
	}
}

// refresh takes in the notes that are new. It reads from the stream's leader, so it misses none.
func (s *scope) refresh(ctx context.Context, stream *streams.Stream) error {
	for _, section := range []subjects.Section{subjects.Recordings, subjects.Kinds} {
		if err := s.refreshSection(ctx, stream, section); err != nil {
			return fmt.Errorf("learn what is recorded: %w", err)
		}
	}
	return nil
}

func (s *scope) refreshSection(ctx context.Context, stream *streams.Stream, section subjects.Section) error {
	filter := s.log.Section(section)
	s.mu.Lock()
	position := s.read[section]
	s.mu.Unlock()
	last, err := stream.Last(ctx, filter)
	if err != nil || last == nil {
		return err
	}
	if last.Sequence < position {
		// NATS lost its tail, or the stream was made anew.
		position = 0
		s.mu.Lock()
		s.read[section] = 0
		s.mu.Unlock()
	}
	for position < last.Sequence {
		request, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
		msg, err := stream.GetMsg(request, position+1, jetstream.WithGetMsgSubject(filter))
		cancel()
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		s.apply(section, msg)
		position = msg.Sequence
	}
	return nil
}

func (s *scope) apply(section subjects.Section, msg *jetstream.RawStreamMsg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if msg.Sequence <= s.read[section] {
		return
	}
	s.read[section] = msg.Sequence
	r, err := record.Decode(msg.Subject, msg.Sequence, msg.Header, msg.Data)
	if err != nil {
		return
	}
	switch r.Type {
	case record.CoverageNote:
		if note, err := record.Note[record.Coverage](r); err == nil {
			s.excluded[note.Kind] = note.State == record.Excluded
		}
	case record.RecordingNote:
		if note, err := record.Note[record.Recording](r); err == nil {
			s.periods[note.Namespace] = extend(s.periods[note.Namespace], note, r.Time)
		}
	}
}

func extend(periods []period, note record.Recording, at time.Time) []period {
	if len(periods) == 0 || !periods[len(periods)-1].from.Equal(note.From) {
		periods = append(periods, period{from: note.From})
	}
	if last := &periods[len(periods)-1]; note.State != record.RecordingOff {
		last.to = time.Time{}
	} else if last.to.IsZero() {
		last.to = at
	}
	return periods
}

// wantsKind reports whether changes such as the claim's are recorded anywhere.
func (s *scope) wantsKind(c claim) bool {
	if c.object.Kind == (subjects.Kind{Group: "coordination.k8s.io", Resource: "leases"}) && c.actor.Effect == record.Updated && !s.keepLeases {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.excluded[c.object.Kind]
}

// covers reports whether the claim's namespace was being recorded at its time.
func (s *scope) covers(c claim) bool {
	lead := clockSlack
	if c.object == subjects.NamespaceObject(c.object.Namespace) {
		// The request that opts in comes before the recording that it starts.
		lead = optInDelay
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.periods[c.object.Namespace] {
		if !c.actor.Ended.Add(lead).Before(p.from) && (p.to.IsZero() || !c.actor.Began.After(p.to)) {
			return true
		}
	}
	return false
}
