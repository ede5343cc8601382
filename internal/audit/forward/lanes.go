package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/wake"
)

// linger is how long a record waits for others to fill its batch.
const linger = 25 * time.Millisecond

// lanes spreads entries over queues, each of which has one request in flight.
// An object stays in one lane while it has entries there, which keeps its order.
type lanes struct {
	format Format
	// send returns nil once a batch is done, and an error only when the forwarder is stopping.
	send func([]history.Entry) error

	mu      sync.Mutex
	all     []*lane
	objects map[string]placement
	// abandoned is why a batch was left unsent. Nothing may be sent after it.
	abandoned error
}

type lane struct {
	// entries and waiters are the same length. They begin with the batch in flight.
	entries []history.Entry
	waiters []waiter
	running bool
	// full ends a wait for more entries.
	full chan struct{}
}

type waiter struct {
	done  func(error)
	since time.Time
}

type placement struct {
	lane    *lane
	entries int
}

func newLanes(count int, format Format, send func([]history.Entry) error) *lanes {
	l := &lanes{format: format, send: send, objects: map[string]placement{}}
	for range count {
		l.all = append(l.all, &lane{full: make(chan struct{}, 1)})
	}
	return l
}

// add queues an entry, and calls done once it is delivered, set aside or abandoned.
func (l *lanes) add(entry history.Entry, done func(error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	place := l.objects[entry.Subject]
	if place.entries++; place.lane == nil {
		place.lane = slices.MinFunc(l.all, func(a, b *lane) int { return len(a.entries) - len(b.entries) })
	}
	l.objects[entry.Subject] = place
	q := place.lane
	q.entries, q.waiters = append(q.entries, entry), append(q.waiters, waiter{done: done, since: time.Now()})
	if !q.running {
		q.running = true
		go l.run(q)
	} else if len(q.entries) == l.format.batchSize() {
		select {
		case q.full <- struct{}{}:
		default:
		}
	}
}

// run sends a lane's entries until it is empty.
func (l *lanes) run(q *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(q.entries) > 0 {
		if wait := linger - time.Since(q.waiters[0].since); wait > 0 && len(q.entries) < l.format.batchSize() {
			l.mu.Unlock()
			wake.Sleep(context.Background(), wait, q.full)
			l.mu.Lock()
			continue
		}
		count, err := l.format.fitting(q.entries), l.abandoned
		if batch := q.entries[:count]; err == nil {
			l.mu.Unlock()
			err = l.send(batch)
			l.mu.Lock()
		}
		if err != nil {
			l.abandoned = err
		}
		for i := range count {
			l.release(q.entries[i].Subject)
			q.waiters[i].done(err)
		}
		q.entries, q.waiters = slices.Delete(q.entries, 0, count), slices.Delete(q.waiters, 0, count)
	}
	q.running = false
}

func (l *lanes) release(subject string) {
	place := l.objects[subject]
	if place.entries--; place.entries == 0 {
		delete(l.objects, subject)
	} else {
		l.objects[subject] = place
	}
}
