package actors

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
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
	// keepLeases is false while renewals and Nodes' heartbeats are left out of the log, which their actors would flood as well.
	keepLeases bool

	// refreshing lets one request at a time read new notes.
	refreshing sync.Mutex
	// read is the sequence of the last note taken.
	read atomic.Uint64

	mu       sync.Mutex
	periods  map[string][]period
	excluded map[subjects.Kind]bool
}

// period is one recording of a namespace. Its end is zero while it lasts.
type period struct{ from, to time.Time }

func newScope(log subjects.Log, keepLeases bool) *scope {
	return &scope{log: log, keepLeases: keepLeases, periods: map[string][]period{}, excluded: map[subjects.Kind]bool{}}
}

// refresh takes in the notes that are new. It reads up to the leader's last one, so it misses none.
func (s *scope) refresh(ctx context.Context, stream *streams.Stream) error {
	filters := []string{s.log.Section(subjects.Recordings), s.log.Section(subjects.Kinds)}
	before := s.read.Load()
	newest, err := stream.Newest(ctx, filters...)
	if err == nil && newest != before {
		s.refreshing.Lock()
		defer s.refreshing.Unlock()
		if newest < before {
			// NATS lost its tail, or the stream was made anew.
			s.read.Store(0)
		}
		err = stream.Walk(ctx, filters, s.read.Load()+1, newest, s.apply)
	}
	if err != nil {
		return fmt.Errorf("learn what is recorded: %w", err)
	}
	return nil
}

func (s *scope) apply(msg *jetstream.RawStreamMsg) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read.Store(msg.Sequence)
	r, err := record.Decode(msg.Subject, msg.Sequence, msg.Header, msg.Data)
	if err != nil {
		return true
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
	return true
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
	renewal := c.object.Kind == subjects.Kind{Group: "coordination.k8s.io", Resource: "leases"} && c.actor.Effect == record.Updated
	heartbeat := c.object.Kind == subjects.Kind{Resource: "nodes"} && c.actor.Subresource == "status"
	if (renewal || heartbeat) && !s.keepLeases {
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
