package history

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/internal/core/wake"
)

const (
	// windowBytes bounds the memory of the entries that are in a handler's hands. One entry always fits.
	windowBytes = 12 << 20
	// entryOverhead is about what an entry costs besides its manifests.
	entryOverhead = 1 << 10
)

// window holds the records that were read and are not committed yet. They may be
// done in any order, but are committed in the order of reading, so the stored
// position never passes a record that is not done.
type window struct {
	limit int
	// commit stores the position after some records. Only one call runs at a time.
	commit func([]*slot)
	// fail ends the read.
	fail context.CancelCauseFunc

	mu    sync.Mutex
	slots []*slot
	bytes int
	// handling counts the entries for which the handler has not called done.
	handling   int
	committing bool
	changed    wake.Signal
}

// slot is one record's place in a window.
type slot struct {
	sequence uint64
	// reply is the subject that acknowledges a change.
	reply string
	bytes int
	done  bool
}

// awaitRoom returns once another record may be read.
func (w *window) awaitRoom(ctx context.Context) error {
	if err := w.await(ctx, func() bool { return len(w.slots) < w.limit && w.bytes < windowBytes }); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// drain returns once the handler is through with every entry, and what can be committed has been.
func (w *window) drain(ctx context.Context) {
	_ = w.await(context.WithoutCancel(ctx), func() bool { return w.handling == 0 && !w.committing }) // That context never ends.
}

func (w *window) await(ctx context.Context, condition func() bool) error {
	check := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return condition()
	}
	if check() {
		return nil
	}
	return w.changed.Until(ctx, check)
}

func (w *window) add(s *slot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slots = append(w.slots, s)
}

// oldest returns the first record that is not committed, or nil.
func (w *window) oldest() *slot {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.slots) == 0 {
		return nil
	}
	return w.slots[0]
}

// handOver returns the function with which the handler finishes the entry in a slot.
func (w *window) handOver(s *slot, entry *Entry) (done func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.bytes = len(entry.Data) + len(entry.Before) + entryOverhead
	w.bytes += s.bytes
	w.handling++
	return func(err error) {
		if err != nil {
			w.fail(err)
		} else {
			w.finish(s)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.handling--; w.handling == 0 {
			w.changed.Fire()
		}
	}
}

func (w *window) finish(s *slot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.done = true
	if !w.committing && w.slots[0].done {
		w.committing = true
		go w.commitDone()
	}
}

// commitDone commits the leading records that are done, until there are none.
func (w *window) commitDone() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.slots) > 0 && w.slots[0].done {
		count := slices.IndexFunc(w.slots, func(s *slot) bool { return !s.done })
		if count < 0 {
			count = len(w.slots)
		}
		finished := w.slots[:count]
		w.mu.Unlock()
		w.commit(finished)
		w.mu.Lock()
		for _, s := range finished {
			w.bytes -= s.bytes
		}
		w.slots = w.slots[count:]
		w.changed.Fire()
	}
	w.committing = false
	w.changed.Fire()
}

// every calls job at each interval until stop is called.
func every(interval time.Duration, job func()) (stop func()) {
	running, stop := context.WithCancel(context.Background())
	go func() {
		for wake.Sleep(running, interval, nil) {
			job()
		}
	}()
	return stop
}
