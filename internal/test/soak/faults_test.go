package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

// victim is a process that can be harmed and started again.
type victim struct {
	role string
	// unit names what may have only one fault at a time. NATS needs two of its three servers.
	// A service's unit is the address of its probes.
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

// rollAPIServers goes on in the background, so that other faults fall inside it.
func (s *system) rollAPIServers(t *testing.T) fault {
	return fault{"roll the API servers", "api", func() func() {
		rolled := make(chan error, 1)
		go func() { rolled <- s.plane.RollAPIServers(t.Context()) }()
		return func() { testenv.Must(t, <-rolled) }
	}}
}

// deal returns one of every kind of fault, in random order and on random victims.
// API servers are slow to start, so the ways of stopping them, other than a roll, take turns from round to round.
func (s *system) deal(t *testing.T, rng *rand.Rand, round int) []fault {
	node := func(role string, pick func() int) victim {
		var picked *testenv.NATS
		return victim{role, "nats", func() *testenv.Process {
			if picked == nil {
				picked = s.nats[pick()]
			}
			return picked.Process
		}, func() { picked.Start(t) }}
	}
	startAPIServers := func() { testenv.Must(t, s.plane.StartAPIServer(t.Context())) }
	one := victim{"an API server", "api", s.plane.APIServer, startAPIServers}.faults()
	killBoth := fault{"kill both API servers", "api", func() func() { s.plane.KillAPIServers(); return startAPIServers }}
	deck := []fault{
		cut("NATS", s.natsProxies[rng.IntN(size)]), cut("the API servers", s.apiProxy),
		s.rollAPIServers(t), one[1], []fault{killBoth, one[0], one[2]}[round%3],
	}
	for way := range 3 {
		follower := rng.IntN(size)
		deck = append(deck,
			s.collectors[rng.IntN(size)].faults()[way], s.replicators[rng.IntN(size)].faults()[way],
			node("a NATS server", func() int { return follower }).faults()[way],
			node("the stream leader", func() int { return s.streamLeader(t) }).faults()[way])
	}
	rng.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// streamLeader waits out an election, so that the fault meets a real leader.
func (s *system) streamLeader(t *testing.T) (index int) {
	testenv.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stream, err := s.js.Stream(ctx, log.Stream())
		if err != nil {
			return err
		}
		if stream.CachedInfo().Cluster == nil {
			return errors.New("the log has no leader")
		}
		_, err = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &index)
		return err
	})
	return index
}

// inflict runs faults that overlap in time, heals them all, and counts them by name.
func (s *system) inflict(t *testing.T, rng *rand.Rand, total int) map[string]int {
	type wound struct {
		heal  func()
		until time.Time
		// index is its place among the outages.
		index int
	}
	wounds, counts := map[string]wound{}, map[string]int{}
	healIf := func(due func(unit string, w wound) bool) {
		for unit, w := range wounds {
			if due(unit, w) {
				time.Sleep(time.Until(w.until))
				w.heal()
				s.outages[w.index].to = time.Now()
				delete(wounds, unit)
			}
		}
	}
	var deck []fault
	var round int
	for range total {
		if len(deck) == 0 {
			deck = s.deal(t, rng, round)
			round++
		}
		// A later restart would hide a service that gave up.
		for _, service := range slices.Concat(s.collectors, s.replicators) {
			select {
			case <-service.process().Done():
				if _, wounded := wounds[service.unit]; !wounded {
					t.Fatalf("%s ended by itself", service.role)
				}
			default:
			}
		}
		next := deck[0]
		deck = deck[1:]
		healIf(func(unit string, w wound) bool { return unit == next.unit || time.Now().After(w.until) })
		length := time.Duration(rng.IntN(1500)) * time.Millisecond
		if rng.IntN(8) == 0 {
			length = 6 * time.Second // Longer than a lease.
		}
		s.outages = append(s.outages, outage{from: time.Now()})
		wounds[next.unit] = wound{next.inflict(), time.Now().Add(length), len(s.outages) - 1}
		counts[next.name]++
		time.Sleep(time.Duration(rng.Int64N(int64(*faultSpacing))))
	}
	healIf(func(string, wound) bool { return true })
	return counts
}
