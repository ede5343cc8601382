package collector

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/collector/internal/ledger"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/collector/internal/worker"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// recording is the work on the log for the length of one NATS connection.
type recording struct {
	*Collector
	env     *worker.Env
	replans wake.Signal
	// quiet is closed once the workers have written their last, and reported once the last progress note has followed.
	quiet, reported chan struct{}
	// predecessorSeen is when a collector was last at work before this connection, or else when the connection began.
	predecessorSeen time.Time
	// logBegan is the time of the log's oldest message, or zero if the log was empty.
	logBegan time.Time

	mu      sync.Mutex
	plan    plan
	workers map[tracker.Watch]*assignment
	settled bool
}

type assignment struct {
	*worker.Worker
	stop context.CancelCauseFunc
}

// record opens the log and records until ctx ends or the stream must be opened again.
func (c *Collector) record(ctx context.Context) error {
	log := subjects.Log(c.config.Cluster)
	stream, err := streams.OpenLog(ctx, c.config.JetStream, log)
	if err != nil {
		return err
	}
	if err := c.claim(ctx, stream, log.Identity(), time.Time{}); err != nil {
		return err
	}

	s := store.New(c.config.JetStream, stream, log, c.metrics.observeWrite)
	if err := c.syncRules(ctx, stream, s); err != nil {
		return err
	}
	c.health.set(partLog, nil)
	notes := ledger.New(s)
	r := &recording{Collector: c, quiet: make(chan struct{}), reported: make(chan struct{}), workers: map[tracker.Watch]*assignment{}}
	r.logBegan = stream.CachedInfo().State.FirstTime
	r.env = &worker.Env{
		Kube: c.kube, Store: s, Ledger: notes, Catalog: c.catalog, Log: c.config.Log, Silence: c.config.WatchSilence,
		Gate: worker.NewGate(c.selection.optIn, c.kube, c.config.Log), Watches: r.watches,
		Report: func(watch tracker.Watch, err error) { c.health.set(part(duty(watch)), err) },
		Owner:  rand.Text()[:12], Healer: c.healer,
	}
	c.recording.Store(r)
	defer c.recording.Store(nil)
	defer c.health.set(partNamespaces, nil)

	// The work goes on for a moment after a clean stop is asked for, and the ledger until the last note is written.
	stopping := ctx
	working, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(nil)
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopFollowing()
	group, ctx := errgroup.WithContext(working)
	group.Go(func() error {
		defer stopFollowing()
		return r.reportUntilStopped(ctx, stopping, stop)
	})
	group.Go(func() error {
		if err := notes.Follow(following); following.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		r.env.Pauses.Run(ctx)
		return nil
	})
	group.Go(func() error { return c.followRules(ctx, stream, s) })
	group.Go(func() error { return r.watchStream(ctx, stream) })
	group.Go(func() error {
		r.env.Gate.Run(ctx, c.config.WatchSilence, func(err error) { c.health.set(partNamespaces, err) })
		return nil
	})
	group.Go(func() error { return r.supervise(ctx, group) })
	return group.Wait()
}

func duty(watch tracker.Watch) string { return watch.Namespace + "/" + watch.Kind.String() }

// supervise keeps one worker running for each watch that this collector owns.
func (r *recording) supervise(ctx context.Context, group *errgroup.Group) error {
	var running sync.WaitGroup
	defer func() {
		// Returning first lets an error reach the workers as their cause to stop.
		group.Go(func() error {
			running.Wait()
			close(r.quiet)
			return nil
		})
	}()
	if err := r.env.Ledger.CatchUp(ctx); err != nil {
		return err
	}
	if err := r.catalog.Changed.Until(ctx, func() bool { return r.catalog.Snapshot().Kinds != nil }); err != nil {
		return err
	}
	if err := r.share.Changed.Until(ctx, r.share.Joined); err != nil {
		return err
	}
	r.warnOfUnmatched(r.catalog.Snapshot())
	for _, seen := range r.env.Ledger.LastSeen() {
		r.predecessorSeen = latest(r.predecessorSeen, seen)
	}
	r.predecessorSeen = cmp.Or(r.predecessorSeen, time.Now())
	for first := true; ; first = false {
		discovered, moved, ruled := r.catalog.Changed.Next(), r.share.Changed.Next(), r.rules.changed.Next()
		next := r.makePlan(r.catalog.Snapshot(), r.knownKinds())
		if first {
			// Readers must learn what is left out before a worker vouches for anything. Housekeeping reports a failure.
			_ = r.introduceUnwatched(ctx, next)
		}
		r.assign(next, func(spec worker.Spec) *assignment {
			working, stop := context.WithCancelCause(ctx)
			a := &assignment{worker.New(r.env, spec), stop}
			running.Add(1)
			group.Go(func() error {
				defer running.Done()
				return a.Run(working)
			})
			return a
		})
		if first {
			group.Go(func() error { return r.whileOwner(ctx, dutyHousekeeping, r.keepHouse) })
		}
		if first && len(r.selection.clusterScoped) > 0 {
			group.Go(func() error { return worker.RecordClusterScope(ctx, r.env) })
		}
		select {
		case <-discovered:
		case <-moved:
		case <-ruled:
		case <-ctx.Done():
			return nil
		}
	}
}

// knownKinds adds to the log's kinds those that are too new for a note, so that their removal is recorded too.
func (r *recording) knownKinds() map[tracker.Watch]record.Coverage {
	known, planned := r.env.Ledger.Coverages(), r.currentPlan().watches
	for watch, a := range r.currentWorkers() {
		if ledger.Absent(known[watch]) && !a.Removed() {
			known[watch] = planned[watch].Coverage
		}
	}
	return known
}

func (r *recording) assign(p plan, start func(worker.Spec) *assignment) {
	defer r.replans.Fire()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plan = p
	for watch, a := range r.workers {
		if _, planned := p.watches[watch]; !planned || !r.share.Owns(duty(watch)) {
			a.stop(worker.ErrReleased)
			delete(r.workers, watch)
		}
	}
	for watch, spec := range p.watches {
		if a, running := r.workers[watch]; running {
			a.Update(spec)
		} else if r.share.Owns(duty(watch)) {
			r.workers[watch] = start(spec)
		}
	}
}

func (r *recording) currentWorkers() map[tracker.Watch]*assignment {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.workers)
}

func (r *recording) currentPlan() plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.plan
}

// watches returns the watches of objects that concern a namespace or, if it is empty, any namespace.
func (r *recording) watches(namespace string) (watches []tracker.Watch) {
	for watch, spec := range r.currentPlan().watches {
		if watch.Kind != namespaceKind && !spec.Gone && (namespace == "" || watch.Sees(namespace)) {
			watches = append(watches, watch)
		}
	}
	return watches
}

// ready is nil from the moment that the present state of every recorded namespace has first been in the log.
func (r *recording) ready() error {
	if r == nil {
		return errors.New("the log is not open yet")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.settled {
		return nil
	}
	if r.plan.watches == nil {
		return errors.New("discovering kinds")
	}
	if len(r.selection.clusterScoped) > 0 && r.env.Ledger.Recordings().Notes[subjects.ClusterScope].State == "" {
		return errors.New("starting to record the cluster-scoped kinds")
	}
	// Namespaces go first: once they are settled, the recording note that the others must reach is known.
	for _, namespaces := range []bool{true, false} {
		for watch, a := range r.workers {
			if (watch.Kind == namespaceKind) != namespaces {
				continue
			}
			followsNotes := !namespaces && !r.plan.watches[watch].Gone
			if !a.Settled() || followsNotes && !r.env.Ledger.Passed([]tracker.Watch{watch}, r.env.Ledger.Recordings().Sequence) {
				return fmt.Errorf("still reading %s", watch.Kind)
			}
		}
	}
	r.settled = true
	return nil
}

// watchStream fails when the stream was replaced or its settings changed, so that it is opened and checked again.
func (r *recording) watchStream(ctx context.Context, opened *streams.Stream) error {
	for latest := opened; ; {
		r.metrics.observeStream(latest.CachedInfo())
		if latest.Metadata != opened.Metadata || !latest.CachedInfo().Created.Equal(opened.CachedInfo().Created) {
			return fmt.Errorf("%w: it was replaced, or its retention changed", store.ErrLost)
		}
		if !wake.Sleep(ctx, r.env.Store.RefreshInterval(5*time.Second), nil) {
			return nil
		}
		err := store.Retry(ctx, func() (err error) {
			latest, err = streams.OpenLog(ctx, r.config.JetStream, r.env.Store.Log)
			return err
		})
		if err != nil {
			return err
		}
	}
}
