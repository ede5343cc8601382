package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/testenv"
)

// victim is a process that can be harmed and started again.
type victim struct {
	role string
	// unit names what may have only one fault at a time. NATS needs two of its three servers.
	unit    string
	process func() *testenv.Process
	start   func()
}

// fault harms something, and returns how to undo that.
type fault struct {
	name, unit string
	inflict    func() (heal func())
}

func (v victim) faults() []fault {
	signal := func(s syscall.Signal) func() { return func() { v.process().Signal(s) } }
	return []fault{
		{"kill " + v.role, v.unit, func() func() { v.process().Kill(); return v.start }},
		{"pause " + v.role, v.unit, func() func() { signal(syscall.SIGSTOP)(); return signal(syscall.SIGCONT) }},
		{"restart " + v.role, v.unit, func() func() {
			signal(syscall.SIGTERM)()
			return func() {
				select {
				case <-v.process().Done():
				case <-time.After(3 * time.Second):
					v.process().Kill()
				}
				v.start()
			}
		}},
	}
}

func cut(role string, proxy *testenv.Proxy) fault {
	return fault{"cut connections to " + role, proxy.Address, func() func() {
		proxy.Refuse(true)
		return func() { proxy.Refuse(false) }
	}}
}

// deal returns one of every kind of fault, in random order and on random victims.
func (s *system) deal(t *testing.T, rng *rand.Rand) []fault {
	node := func(role string, pick func() int) victim {
		var picked *testenv.NATS
		return victim{role, "nats", func() *testenv.Process {
			if picked == nil {
				picked = s.nats[pick()]
			}
			return picked.Process
		}, func() { picked.Start(t) }}
	}
	apiServer := victim{"the API server", "api", s.plane.APIServer, func() { testenv.Must(t, s.plane.StartAPIServer(t.Context())) }}
	deck := []fault{cut("NATS", s.natsProxies[rng.IntN(size)]), cut("the API server", s.apiProxy), apiServer.faults()[1], apiServer.faults()[2*rng.IntN(2)]}
	for way := range 3 {
		follower := rng.IntN(size)
		deck = append(deck,
			s.collectors[rng.IntN(size)].faults()[way], s.replicators[rng.IntN(size)].faults()[way],
			node("a NATS server", func() int { return follower }).faults()[way], node("the stream leader", s.streamLeader).faults()[way])
	}
	rng.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (s *system) streamLeader() (index int) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	// During an election there is no leader, and the first server stands in.
	if stream, err := s.js.Stream(ctx, log.Stream()); err == nil && stream.CachedInfo().Cluster != nil {
		_, _ = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &index)
	}
	return index
}

// inflict runs faults that overlap in time, heals them all, and counts them by name.
func (s *system) inflict(t *testing.T, rng *rand.Rand, total int) map[string]int {
	type wound struct {
		heal  func()
		until time.Time
	}
	wounds, counts := map[string]wound{}, map[string]int{}
	healIf := func(due func(unit string, w wound) bool) {
		for unit, w := range wounds {
			if due(unit, w) {
				time.Sleep(time.Until(w.until))
				w.heal()
				delete(wounds, unit)
			}
		}
	}
	var deck []fault
	for range total {
		if len(deck) == 0 {
			deck = s.deal(t, rng)
		}
		next := deck[0]
		deck = deck[1:]
		healIf(func(unit string, w wound) bool { return unit == next.unit || time.Now().After(w.until) })
		length := time.Duration(rng.IntN(1500)) * time.Millisecond
		if rng.IntN(8) == 0 {
			length = 6 * time.Second // Longer than a lease.
		}
		wounds[next.unit] = wound{next.inflict(), time.Now().Add(length)}
		counts[next.name]++
		time.Sleep(time.Duration(rng.Int64N(int64(*faultSpacing))))
	}
	healIf(func(string, wound) bool { return true })
	return counts
}
