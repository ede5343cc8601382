package syncfeed

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/wake"
)

const (
	maxBatch = 128
	// A pause after each batch lets a burst gather, and grows with the burst. A change that comes after a quiet moment does not wait.
	minPause, pausePerEntry, maxPause = 20 * time.Millisecond, 4 * time.Millisecond, 100 * time.Millisecond
)

// batcher writes entries several at a time. Sent one by one, the entries about a thousand
// new copies make NATS, the collector and each replicator wake a thousand times.
type batcher struct {
	entries *table
	// queue has nil for a request to signal on flushed.
	queue   chan *feed.Entry
	flushed chan struct{}
}

func newBatcher(entries *table) *batcher {
	return &batcher{entries: entries, queue: make(chan *feed.Entry, maxBatch), flushed: make(chan struct{}, 1)}
}

// add blocks while the queue is full.
func (b *batcher) add(ctx context.Context, entry *feed.Entry) error {
	select {
	case b.queue <- entry:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush waits until all that was added is stored.
func (b *batcher) flush(ctx context.Context) error {
	if err := b.add(ctx, nil); err != nil {
		return err
	}
	select {
	case <-b.flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run writes until ctx ends or a write fails.
func (b *batcher) run(ctx context.Context) error {
	for {
		var batch []*feed.Entry
		select {
		case first := <-b.queue:
			batch = append(batch, first)
		case <-ctx.Done():
			return ctx.Err()
		}
		for len(b.queue) > 0 && len(batch) < maxBatch {
			batch = append(batch, <-b.queue)
		}
		written, err := b.write(ctx, batch)
		if err != nil {
			return err
		}
		if written > 0 && len(batch) < maxBatch {
			wake.Sleep(ctx, min(max(minPause, time.Duration(written)*pausePerEntry), maxPause), nil)
		}
	}
}

// write stores different objects side by side, and each object's states in order. Most Secrets are not in the feed, and need no write.
func (b *batcher) write(ctx context.Context, batch []*feed.Entry) (written int, err error) {
	var writes errgroup.Group
	underWay := map[string]bool{}
	for _, entry := range batch {
		var subject string
		if entry != nil {
			subject = b.entries.subjects.Object(entry.Object())
		}
		if entry == nil || underWay[subject] {
			if err := writes.Wait(); err != nil {
				return written, err
			}
			clear(underWay)
		}
		if entry == nil {
			b.flushed <- struct{}{}
		} else if !entry.Gone || b.entries.get(subject).sequence != 0 {
			written, underWay[subject] = written+1, true
			writes.Go(func() error { return b.entries.put(ctx, entry) })
		}
	}
	return written, writes.Wait()
}
