package journal

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// A kind holds at most this many bytes of unwritten changes. Each change
	// counts as at least changeWeight, which also bounds the goroutines.
	window       = 2 << 20
	changeWeight = 16 << 10
	// namespaceWindow is wide because a namespace that stops waits for every
	// kind, and must not hold up those that start.
	namespaceWindow = 256 << 20
)

// Recorder keeps the notes that say which namespaces are recorded. Drain and Settle are given the
// sequence of the Namespace's last record. If another collector has written a later one, they
// change nothing, because a collector that lags must not end a recording that has begun anew.
type Recorder interface {
	// Drain returns once the namespace's last changes are written.
	Drain(ctx context.Context, wanted record.Recording, head uint64) error
	// Draining reports whether Drain has been called, but not yet Settle.
	Draining(namespace string) bool
	// Settle is called after each change with what the log now says.
	Settle(ctx context.Context, wanted record.Recording, head uint64) error
}

// Store is the stream. Its methods are those of [store.Store].
type Store interface {
	Last(ctx context.Context, filter string) (record.Record, error)
	Append(ctx context.Context, r *record.Record, expected uint64) (uint64, error)
	ScanHeads(ctx context.Context, filter string, bodies bool, visit func(record.Record)) error
	MaxMessage() int
}

// Config sets up a [Writer].
type Config struct {
	Log   subjects.Log
	Store Store
	// Retry repeats an attempt at a write; see [store.Retry].
	Retry func(ctx context.Context, attempt func() error) error
	// ContentHash, if set, fingerprints a manifest. An update that keeps the fingerprint is not recorded.
	ContentHash func(body []byte) uint64
	// Recorder is set for Namespaces only.
	Recorder Recorder
}

// Writer writes many objects side by side, and each object's changes in order.
// Its first failure ends it: the caller starts again from the stored cursor.
type Writer struct {
	Config
	ctx     context.Context
	fail    context.CancelCauseFunc
	room    *semaphore.Weighted
	running sync.WaitGroup
	queued  sync.WaitGroup
	spare   chan job
	staying atomic.Bool

	mu sync.Mutex
	// heads has live objects only, so it does not grow with churn.
	heads map[string]head
	// waiting has an entry, maybe empty, for each subject that a goroutine is writing.
	waiting map[string][]job
	batch   *batch
}

// batch is the changes that were submitted between two flushes.
type batch struct {
	sync.WaitGroup
	outcome Outcome
}

type job struct {
	change *Change
	batch  *batch
}

// NewWriter returns a writer that works until ctx ends or it is closed.
func NewWriter(ctx context.Context, config Config) *Writer {
	w := &Writer{
		Config: config, room: semaphore.NewWeighted(window), spare: make(chan job),
		heads: map[string]head{}, waiting: map[string][]job{}, batch: new(batch),
	}
	if config.Recorder != nil {
		w.room = semaphore.NewWeighted(namespaceWindow)
	}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w
}

// Close abandons what is not written yet, and waits for the writer's goroutines.
func (w *Writer) Close() {
	w.fail(context.Canceled)
	w.running.Wait()
}

// Context ends, with the cause, when the writer fails.
func (w *Writer) Context() context.Context { return w.ctx }

func weight(c *Change) int64 { return min(max(int64(cap(c.Body)), changeWeight), window) }

// Submit queues a change. It blocks while the window is full.
func (w *Writer) Submit(ctx context.Context, c *Change) error {
	if err := w.room.Acquire(ctx, weight(c)); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	next := job{c, w.batch}
	w.batch.Add(1)
	w.queued.Add(1)
	if queue, busy := w.waiting[c.Subject]; busy {
		w.waiting[c.Subject] = append(queue, next)
		return nil
	}
	w.waiting[c.Subject] = nil
	select {
	case w.spare <- next:
	default:
		w.running.Go(func() { w.serve(next) })
	}
	return nil
}

// serve works on j. One goroutine then stays for more, because growing a new stack for each change is costly.
func (w *Writer) serve(j job) {
	w.work(j)
	if w.staying.Swap(true) {
		return
	}
	for {
		select {
		case j := <-w.spare:
			w.work(j)
		case <-w.ctx.Done():
			return
		}
	}
}

func (w *Writer) work(j job) {
	for more := true; more; {
		var outcome Outcome
		if w.ctx.Err() == nil {
			var err error
			if outcome, err = w.Write(w.ctx, j.change); err != nil {
				w.fail(err)
			}
		}
		w.room.Release(weight(j.change))
		j, more = w.finish(j, outcome)
	}
}

// finish returns the next job for the same subject, if there is one.
func (w *Writer) finish(j job, outcome Outcome) (job, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	j.batch.outcome.Add(outcome)
	j.batch.Done()
	w.queued.Done()
	subject := j.change.Subject
	queue := w.waiting[subject]
	if len(queue) == 0 {
		delete(w.waiting, subject)
		return job{}, false
	}
	next := queue[0]
	queue[0], w.waiting[subject] = job{}, queue[1:]
	return next, true
}

// Flush returns a function that waits for the changes submitted since the last Flush.
func (w *Writer) Flush() (wait func() (Outcome, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	flushed := w.batch
	w.batch = new(batch)
	return func() (Outcome, error) {
		flushed.Wait()
		return flushed.outcome, context.Cause(w.ctx)
	}
}

// NamespaceOf returns the namespace in the subject of an object's records.
func NamespaceOf(subject string) string {
	address, _ := subjects.Parse(subject) // It came from a decoded record.
	return address.Object.Namespace
}

// Load reads the heads that match filter, in the namespaces that include accepts. It returns the
// subjects among them that have not ended, with their versions. Nothing may be submitted meanwhile.
func (w *Writer) Load(ctx context.Context, filter string, include func(namespace string) bool) (map[string]string, error) {
	w.queued.Wait()
	open := map[string]string{}
	err := w.Store.ScanHeads(ctx, filter, w.ContentHash != nil, func(r record.Record) {
		if r.Type == "" || !include(r.Address.Object.Namespace) {
			return
		}
		// A decoded header is part of one large string, which a head would keep alive.
		r.Subject, r.Position.Version = strings.Clone(r.Subject), strings.Clone(r.Position.Version)
		h := w.headOf(&r)
		// If NATS has lost a record, the head in memory is kept, so that the next write notices the loss.
		if known, _ := w.recall(r.Subject); known.sequence <= h.sequence {
			w.remember(r.Subject, h)
		}
		// A deleted namespace still needs its "stopped" record, and then its note.
		if h.state == live || w.Recorder != nil && (h.state == deleted || w.Recorder.Draining(r.Address.Object.Namespace)) {
			open[r.Subject] = r.Position.Version
		} else {
			delete(open, r.Subject)
		}
	})
	return open, err
}

// Differs reports whether a Found change may call for a record, going by the heads in memory.
func (w *Writer) Differs(c *Change) bool {
	h, _ := w.recall(c.Subject)
	return h.ahead(c.Epoch, c) || decide(c.Epoch, h, c) != step{}
}

// Forget drops the heads of a namespace that is no longer recorded.
func (w *Writer) Forget(namespace string) {
	prefix := strings.TrimSuffix(w.Log.Namespace(namespace), ">")
	w.mu.Lock()
	defer w.mu.Unlock()
	for subject := range w.heads {
		if strings.HasPrefix(subject, prefix) {
			delete(w.heads, subject)
		}
	}
}

func (w *Writer) headOf(r *record.Record) head {
	h := headOf(r)
	if w.ContentHash != nil && h.state == live {
		h.contentHash = w.ContentHash(r.Data)
	}
	return h
}

func (w *Writer) recall(subject string) (head, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h, known := w.heads[subject]
	return h, known
}

func (w *Writer) remember(subject string, h head) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h.state == live {
		w.heads[subject] = h
	} else {
		delete(w.heads, subject)
	}
}
