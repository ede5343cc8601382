// Package worker records one kind. A [tracker.Tracker] makes the decisions, and the
// loop in session.go carries them out. Kinds fail, wait and recover alone.
package worker

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/ledger"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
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
	Watches func(namespace string) []tracker.Watch
	// Report is told why a watch cannot use the API server or NATS at all, and nil once it can.
	Report func(tracker.Watch, error)

	// Owner is the name under which this collector stores cursors and progress notes.
	Owner string
	// Healer is nil if healing is turned off.
	Healer *Healer
	Pauses Pauses
	// Vouched fires whenever a worker has come further.
	Vouched wake.Signal

	// restored fires when one kind finds that etcd was restored, which others may be unable to tell.
	restored    wake.Signal
	lastRestore atomic.Pointer[tracker.Restored]
}

// Spec says what a worker records, and how.
type Spec struct {
	catalog.Kind
	Policy manifest.Policy
	// SkipHeartbeats leaves out updates that only renew a Lease, or only show that a Node is alive.
	SkipHeartbeats bool
	// Gone is true when discovery no longer lists the kind.
	Gone bool
}

// Worker records one watch.
type Worker struct {
	*Env
	watch       tracker.Watch
	log         zerolog.Logger
	latestSpec  atomic.Pointer[Spec]
	specChanged wake.Signal
	settled     atomic.Bool
	removed     atomic.Bool
	vouch       atomic.Pointer[tracker.Vouch]
	// refusals counts the requests for healing that the API server has failed.
	refusals atomic.Int64
	confirms chan tracker.Confirm

	// The rest belongs to Run's goroutine.

	// failing is true from a failure until the kind is covered again.
	failing bool
	// appeared is [catalog.Kind.Appeared] from when the kind was new to the log too. A discovery can lack an old kind by mistake.
	appeared time.Time
}

// New returns a worker for spec, whose Namespace is empty for the whole cluster.
func New(env *Env, spec Spec) *Worker {
	w := &Worker{Env: env, watch: tracker.Watch{Kind: spec.Kind.Kind, Namespace: spec.Namespace}, confirms: make(chan tracker.Confirm, 1)}
	w.vouch.Store(new(tracker.Vouch))
	fields := env.Log.With().Stringer("kind", w.watch.Kind)
	if spec.Namespace != "" {
		fields = fields.Str("namespace", spec.Namespace)
	}
	w.log = fields.Logger()
	w.latestSpec.Store(&spec)
	return w
}

// Update hands the worker what discovery now says about its kind.
func (w *Worker) Update(spec Spec) {
	if !spec.Gone {
		w.removed.Store(false)
	}
	previous := w.latestSpec.Swap(&spec)
	if !reflect.DeepEqual(previous, &spec) {
		w.specChanged.Fire()
	}
}

// Settled reports whether the worker has the state of every recorded namespace in the log, or has said why not.
func (w *Worker) Settled() bool { return w.settled.Load() }

// Removed reports whether the worker has ended the history of a kind that is gone.
func (w *Worker) Removed() bool { return w.removed.Load() }

// Vouch returns how far the log is complete for the kind. It is zero until that is known.
func (w *Worker) Vouch() tracker.Vouch { return *w.vouch.Load() }

func (w *Worker) setVouch(vouch tracker.Vouch) {
	w.vouch.Store(&vouch)
	w.Vouched.Fire()
}

// Confirm asks the worker to find out soon that its kind is current, unless it is about to.
func (w *Worker) Confirm(confirm tracker.Confirm) {
	select {
	case w.confirms <- confirm:
	default:
	}
}

// ErrReleased, as the cause of a worker's stop, means that the kind is no longer this collector's.
var ErrReleased = errors.New("the kind was released")

// stopTimeout is how long a stopping worker may take to finish its writes and its cursor.
const stopTimeout = 3 * time.Second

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
		time.AfterFunc(stopTimeout, abandon)
	})()

	supervisor := retry.Supervisor{MaxPause: 5 * time.Second}
	return supervisor.Run(ctx, func(ctx context.Context) error {
		err := w.runSession(ctx, writes)
		if errors.Is(err, store.ErrLost) {
			return retry.Final(err)
		}
		if ctx.Err() == nil && !errors.Is(err, journal.ErrNewerEpoch) {
			w.reportFailedWrite(writes, err)
		}
		return retry.Expected(err)
	})
}

func (w *Worker) reportFailedWrite(ctx context.Context, err error) {
	w.failing = true
	w.Report(w.watch, err)
	vouch := w.Vouch()
	vouch.Troubled = true
	w.setVouch(vouch)
	if errors.Is(err, streams.ErrFull) {
		// A large record may be refused while this small note still fits, and tells readers why.
		coverage := w.latestSpec.Load().Coverage
		coverage.State, coverage.Reason = record.Failing, err.Error()
		_ = w.Ledger.SetCoverage(ctx, coverage)
	}
}
