// Package worker records one kind: it resumes the kind's watch from its cursor,
// declares a gap when it cannot, and keeps step with the recorded namespaces.
// Kinds fail, wait and recover alone.
//
// The ordering rules:
//   - A gap is acknowledged before anything beyond it is written.
//   - A cursor is written only after every record before it is acknowledged.
//   - A list supplies only objects whose version the watch has passed, and its
//     absences count only once the watch has reached the list's version. So a
//     list swallows no version that the watch has yet to deliver.
//   - A namespace's "stopped" waits until every kind's cursor has let it go.
package worker

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/ledger"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Env is what the workers of one collector share.
type Env struct {
	Kube    *kube.Client
	Store   *store.Store
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
	Gate    *Gate
	Log     zerolog.Logger
	// Silence is how long a watch may say nothing before it is opened again.
	Silence time.Duration
	// Watches returns the watches, on any collector, that record a namespace or, if it is empty, any namespace.
	Watches func(namespace string) []ledger.Watch
	// Report is told why a watch cannot use the API server or NATS at all, and nil once it can.
	Report func(ledger.Watch, error)

	// restored fires when one kind finds that etcd was restored, which others may be unable to tell.
	restored wake.Signal
}

// Spec says what a worker records, and how.
type Spec struct {
	catalog.Kind
	Policy manifest.Policy
	// SkipRenewals leaves out updates that only renew a Lease.
	SkipRenewals bool
	// Gone is true when discovery no longer lists the kind.
	Gone bool
}

// Worker records one watch.
type Worker struct {
	*Env
	watch   ledger.Watch
	log     zerolog.Logger
	spec    atomic.Pointer[Spec]
	respec  wake.Signal
	settled atomic.Bool

	// These outlive a session, and belong to Run's goroutine.
	minEpoch uint64
	failing  bool
	// recovering is true after a failed write, until the backlog is in the log.
	recovering bool
	// dropped is when each unrecorded namespace last had an event. If its
	// recording turns out to have begun earlier, that is a gap.
	dropped map[string]time.Time
}

// New returns a worker for spec, whose Namespace is empty for the whole cluster.
func New(env *Env, spec Spec) *Worker {
	w := &Worker{Env: env, watch: ledger.Watch{Kind: spec.Kind.Kind, Namespace: spec.Namespace}, dropped: map[string]time.Time{}}
	fields := env.Log.With().Stringer("kind", w.watch.Kind)
	if spec.Namespace != "" {
		fields = fields.Str("namespace", spec.Namespace)
	}
	w.log = fields.Logger()
	w.spec.Store(&spec)
	return w
}

// Update hands the worker what discovery now says about its kind.
func (w *Worker) Update(spec Spec) {
	if !reflect.DeepEqual(w.spec.Swap(&spec), &spec) {
		w.respec.Fire()
	}
}

// Settled reports whether the worker has the state of every recorded namespace in the log, or has said why not.
func (w *Worker) Settled() bool { return w.settled.Load() }

func (w *Worker) forNamespaces() bool { return w.watch.Kind == subjects.NamespaceObject("").Kind }

// farewell is how long a stopping worker may take to finish its writes and its cursor.
const farewell = 3 * time.Second

// Run records until ctx ends, and then returns nil. It returns [store.ErrLost]
// if the collector must forget what it knows about the stream; if that is the
// cause of ctx's end, it writes nothing more.
func (w *Worker) Run(ctx context.Context) error {
	defer w.Report(w.watch, nil)
	writes, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), store.ErrLost) {
			abandon()
		}
		time.AfterFunc(farewell, abandon)
	})()

	for failures := 0; ; failures++ {
		began := time.Now()
		err := w.runSession(ctx, writes)
		newer, moved := errors.AsType[journal.NewerEpochError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, store.ErrLost):
			return err
		case moved:
			w.minEpoch = newer.Epoch
		default:
			w.recovering = true
			w.Report(w.watch, err)
		}
		if time.Since(began) > time.Minute {
			failures = 0
		}
		if !wake.Sleep(ctx, wake.Backoff(failures, 5*time.Second), nil) {
			return nil
		}
	}
}

func (w *Worker) runSession(ctx, writes context.Context) error {
	s, err := w.resume(ctx, writes)
	if err != nil {
		return err
	}
	var checkpoints sync.WaitGroup
	reads, stop := context.WithCancelCause(ctx)
	defer context.AfterFunc(s.writer.Context(), func() { stop(context.Cause(s.writer.Context())) })()
	checkpoints.Go(func() { s.checkpointLazily(reads) })

	if w.forNamespaces() && w.watch.Namespace != "" {
		s.pollNamespace(reads)
	} else {
		s.follow(reads)
	}
	stop(nil)
	checkpoints.Wait()
	err = s.checkpoint()
	s.writer.Close()
	return err
}

// setState stores the kind's state, if that is news.
func (w *Worker) setState(ctx context.Context, state record.CoverageState, reason string) error {
	coverage := w.spec.Load().Coverage
	coverage.State = state
	if reason != "" {
		coverage.Reason = reason
	}
	if failing := state == record.Failing; failing != w.failing {
		if w.failing = failing; failing {
			w.log.Warn().Str("reason", reason).Msg("a kind is not covered; still trying")
		} else if state == record.Covered {
			w.log.Info().Msg("a kind is covered again")
		}
	}
	return w.Ledger.SetCoverage(ctx, coverage)
}
