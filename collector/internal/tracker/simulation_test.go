package tracker_test

import (
	"bytes"
	"container/heap"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"
)

// safeguard is something that a simulation can leave out, to show that the checker notices.
type safeguard string

const (
	theExpectedSequence        safeguard = "the expected sequence of a write"
	theWaitForAcknowledgements safeguard = "holding the cursor behind unacknowledged records"
	theForgetting              safeguard = "forgetting after a lost tail"
	theGap                     safeguard = "the gap before a relist"
	theNewEpoch                safeguard = "the new epoch after a restore"
)

// maxSteps is far more than any script needs, unless a collector is in a busy loop.
const maxSteps = 100_000

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// simulation is a cluster, a stream and some collectors on one clock. The seed decides every latency and race.
type simulation struct {
	cluster     *cluster
	stream      *stream
	collectors  []*collector
	without     safeguard
	noHealing   bool
	smallSteps  bool
	connections int
	// outages has the times at which any fault was in force, and lostTimes those whose records NATS has lost.
	outages, lostTimes []outage
	// answers has what readers were told on the way, without a warning.
	answers, states []answer
	rng             *rand.Rand
	trace           func(string)

	now    time.Time
	agenda agenda
	steps  int
	// losses counts the stream's lost tails. writeDelay and noteDelay slow its writes and its deliveries.
	losses                int
	writeDelay, noteDelay time.Duration
}

func newSimulation() *simulation {
	s := &simulation{cluster: newCluster(), now: epoch, rng: rand.New(rand.NewPCG(0, 0))}
	s.stream = &stream{simulation: s, last: map[string]uint64{}}
	return s
}

func (s *simulation) tracef(format string, args ...any) {
	if s.trace != nil {
		s.trace(fmt.Sprintf("%10s ", s.now.Sub(epoch).Round(time.Millisecond)) + fmt.Sprintf(format, args...))
	}
}

func (s *simulation) upTo(limit time.Duration) time.Duration {
	return time.Microsecond + time.Duration(s.rng.Int64N(int64(limit)))
}

func (s *simulation) latency() time.Duration { return s.upTo(10 * time.Millisecond) }

func (s *simulation) after(delay time.Duration, do func()) {
	heap.Push(&s.agenda, &appointment{s.now.Add(delay).UnixNano(), do})
}

func (s *simulation) wait(length time.Duration) {
	end := s.now.Add(length)
	for len(s.agenda) > 0 && s.agenda[0].at <= end.UnixNano() && s.steps < maxSteps {
		s.steps++
		next := heap.Pop(&s.agenda).(*appointment)
		s.now = time.Unix(0, max(next.at, s.now.UnixNano()+1)).UTC()
		next.do()
	}
	s.now = end
}

// wakeAll lets every session see what has changed.
func (s *simulation) wakeAll() {
	for _, c := range s.collectors {
		for _, session := range c.running() {
			session.wake()
			session.keepWriting(s.latency())
		}
	}
}

// deliverNotes brings each collector's copy of the recording notes up to date, a little later.
func (s *simulation) deliverNotes() {
	for _, c := range s.collectors {
		s.after(s.latency()+s.noteDelay, func() {
			c.recordings = s.stream.recordings()
			for _, session := range c.running() {
				session.wake()
			}
		})
	}
}

type appointment struct {
	at int64
	do func()
}

type agenda []*appointment

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(item any)     { *a = append(*a, item.(*appointment)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// described prints an input or an action. The work is done only if the steps are being shown.
type described struct{ value any }

func (d described) String() string {
	fields, _ := json.Marshal(d.value)
	return fmt.Sprintf("%T %s", d.value, bytes.ReplaceAll(fields, []byte(`"`), nil))
}
