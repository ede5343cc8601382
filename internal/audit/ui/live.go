package ui

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// liveDelay gathers a burst of changes into one batch.
	liveDelay = 100 * time.Millisecond
	// keepAlive is how often a quiet timeline shows that it is still live. feed.js expects it.
	keepAlive = 2 * time.Second
	// Changes are attributed again when late actors have paused for importPause, or have kept coming for importWait.
	importPause, importWait = time.Second, 15 * time.Second
	// clockMargin allows for the API server's clock being ahead of NATS's.
	clockMargin = 15 * time.Minute
)

// sendLive reads new records twice: at once, and again when history has waited for their users.
// Meanwhile it reads the manifests of the stored records, for their traits.
func (t *timeline) sendLive(ctx context.Context, last uint64, reachable func() error) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gapScan := t.gapScan()
	gapScan.Follow = true
	gaps := relay(ctx, &readers, t.history.Records(ctx, gapScan))
	records := relay(ctx, &readers, t.records(ctx, history.Scan{From: last + 1, Follow: true}))
	unsettled := history.Query{Namespace: t.namespace, Since: history.Moment{Sequence: t.settled + 1}, ActorWait: history.AuditDelay}
	entries := relay(ctx, &readers, t.history.Follow(ctx, unsettled))
	actorFilter := t.history.Source.Log().NamespaceSection(subjects.Actors, t.namespace)
	actors := relay(ctx, &readers, t.history.Records(ctx, history.Scan{Filter: actorFilter, From: t.lastActor + 1, Follow: true}))

	// These two are nil while there is nothing to read.
	var stored <-chan result[record.Record]
	var credits <-chan result[history.Entry]
	if t.described < last {
		stored = relay(ctx, &readers, t.records(ctx, history.Scan{From: t.described + 1, To: last}))
	}
	late, lastLive := lateActors{last: t.lastActor}, last

	ticker := time.NewTicker(liveDelay)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case next := <-gaps:
			err = next.then(func(r *record.Record) error { return t.addGap(ctx, *r) })
		case next := <-records:
			err = next.then(func(r *record.Record) error {
				if err := t.addEntry(ctx, &history.Entry{Record: *r}); err != nil {
					return err
				}
				lastLive = r.Sequence
				return t.addTraits(ctx, r)
			})
		case next := <-entries:
			err = next.then(func(e *history.Entry) error { return t.addEntry(ctx, e) })
			t.settled = max(t.settled, next.value.Sequence)
		case next := <-actors:
			err = next.then(late.note)
		case next := <-stored:
			if errors.Is(next.err, errEnded) {
				stored = nil
				continue
			}
			t.described = next.value.Sequence
			err = next.then(func(r *record.Record) error { return t.addTraits(ctx, r) })
		case next := <-credits:
			if errors.Is(next.err, errEnded) {
				credits, t.batcher.next.Recredited = nil, true
				continue
			}
			err = next.then(func(e *history.Entry) error { return t.addCredit(ctx, e) })
		case now := <-ticker.C:
			if stored == nil {
				t.described = lastLive
			}
			if credits == nil && late.earliest.IsZero() {
				t.lastActor = late.last
			} else if credits == nil && (now.Sub(late.lastRead) > importPause || now.Sub(late.firstRead) > importWait) {
				scan := history.Scan{StoredSince: late.earliest.Add(-clockMargin), HeadersOnly: true}
				credits = relay(ctx, &readers, t.history.Attribute(ctx, history.Query{Namespace: t.namespace}, t.records(ctx, scan)))
				late = lateActors{last: late.last}
			}
			// The page connects again, and so has its token and rights reviewed again.
			if t.viewer.expired(now) {
				return t.flush()
			}
			if err = reachable(); err == nil {
				err = t.flushIfDue(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (t *timeline) flushIfDue(ctx context.Context) error {
	if t.batcher.size() > 0 || t.batcher.next.Recredited {
		return t.flush()
	}
	if time.Since(t.written) < keepAlive {
		return nil
	}
	// A NATS server that hangs still counts as connected, so an empty batch has to wait for its answer.
	if _, err := t.history.Source.Info(ctx); err != nil {
		return err
	}
	return t.flush()
}

// lateActors keeps track of the actors that came after their changes had been sent with a final author.
type lateActors struct {
	// last is the sequence of the last actor read, late or not.
	last uint64
	// earliest is when the first of their requests began, or zero if there are none.
	earliest            time.Time
	firstRead, lastRead time.Time
}

func (l *lateActors) note(r *record.Record) error {
	l.last = r.Sequence
	actor, damage := record.Note[record.Actor](*r)
	if damage == nil && (actor.Source == record.FromImport || time.Since(actor.Ended) > history.AuditDelay) {
		if l.lastRead = time.Now(); l.earliest.IsZero() {
			l.earliest, l.firstRead = actor.Ended, l.lastRead
		}
		if actor.Began.Before(l.earliest) && !actor.Began.IsZero() {
			l.earliest = actor.Began
		}
	}
	return nil
}

type result[T any] struct {
	value T
	err   error
}

// then passes the value on, unless there is an error.
func (r result[T]) then(use func(*T) error) error {
	if r.err != nil {
		return r.err
	}
	return use(&r.value)
}

var errEnded = errors.New("the log has ended")

// relay runs an iterator in a goroutine of its own, until ctx ends. The last result is errEnded.
func relay[T any](ctx context.Context, group *sync.WaitGroup, items iter.Seq2[T, error]) <-chan result[T] {
	results := make(chan result[T])
	send := func(value T, err error) bool {
		select {
		case results <- result[T]{value, err}:
			return true
		case <-ctx.Done():
			return false
		}
	}
	group.Go(func() {
		items(send)
		send(*new(T), errEnded)
	})
	return results
}
