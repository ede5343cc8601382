package replicator

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/decklog/decklog/replicator/internal/plan"
)

// Whatever fails is tried again after a pause that doubles between these.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
)

// queue holds the sources to reconcile, each at most once, and gives each to one worker at a time.
type queue struct {
	workqueue.TypedRateLimitingInterface[plan.Ref]

	mu      sync.Mutex
	waiters map[plan.Ref][]func()
}

func newQueue() *queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[plan.Ref](firstPause, longestPause)
	return &queue{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(backoff), waiters: map[plan.Ref][]func(){}}
}

// addThen calls done after a reconciliation of source that starts later than this call.
func (q *queue) addThen(source plan.Ref, done func()) {
	q.mu.Lock()
	q.waiters[source] = append(q.waiters[source], done)
	q.mu.Unlock()
	q.Add(source)
}

// run works through the queue until ctx ends. A call that returns an error is repeated with backoff.
func (q *queue) run(ctx context.Context, workers int, reconcile func(context.Context, plan.Ref) error) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for q.serveOne(ctx, reconcile) {
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	group.Wait()
}

func (q *queue) serveOne(ctx context.Context, reconcile func(context.Context, plan.Ref) error) bool {
	source, closed := q.Get()
	if closed {
		return false
	}
	defer q.Done(source)
	q.mu.Lock()
	waiters := q.waiters[source]
	delete(q.waiters, source)
	q.mu.Unlock()

	err := reconcile(ctx, source)
	if ctx.Err() != nil {
		// The messages stay unacknowledged, for another replica.
		return false
	}
	if err != nil {
		q.AddRateLimited(source)
	} else {
		q.Forget(source)
	}
	for _, done := range waiters {
		done()
	}
	return true
}
