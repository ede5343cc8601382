package collector

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/collector/internal/sealer"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/collector/internal/worker"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const heartbeatInterval = time.Minute

// keepHouse does what one collector does for all: seals, heartbeats, and the
// states of the kinds that nobody watches.
func (r *recording) keepHouse(ctx context.Context) error {
	defer r.health.set(partHousekeeping, nil)
	sealing, stopSealing := context.WithCancel(context.WithoutCancel(ctx))
	var sealed sync.WaitGroup
	defer sealed.Wait()
	defer stopSealing()
	if r.key != nil {
		s := sealer.New(sealer.Config{
			JetStream: r.config.JetStream, Log: r.env.Store.Log, Key: r.key, Logger: r.config.Log, Observe: r.problems.sealObserver(),
			Interval: r.env.Store.RefreshInterval(10 * time.Second), IdleInterval: r.env.Store.RefreshInterval(5 * time.Minute),
		})
		sealed.Go(func() {
			_ = s.Run(sealing) // It outlasts every failure.
			r.problems.set(checkup.Sealing, nil)
		})
	}

	for beat := (time.Time{}); ctx.Err() == nil; {
		replanned := r.replans.Next()
		err := r.noteUnwatched(ctx)
		// A collector that cannot see the cluster must not look alive.
		if err == nil && !time.Now().Before(beat) && r.health.reachesCluster() {
			next := time.Now().Add(r.env.Store.RefreshInterval(heartbeatInterval))
			if err = errors.Join(r.heartbeat(ctx, next), r.refreshIdentity(ctx)); err == nil {
				beat = next
			}
		}
		if errors.Is(err, store.ErrLost) || errors.As(err, new(otherClusterError)) {
			return err
		}
		if ctx.Err() == nil {
			r.health.set(partHousekeeping, err)
		}
		wake.Sleep(ctx, max(time.Until(beat), time.Second/2), replanned)
	}

	if r.share.Peers() == 0 && r.share.Owns(dutyHousekeeping) && errors.Is(context.Cause(ctx), context.Canceled) {
		parting, cancel := context.WithTimeout(sealing, streams.RequestTimeout)
		defer cancel()
		wake.Sleep(parting, streams.RequestTimeout, r.quiet)
		_ = r.heartbeat(parting, time.Time{}) // Without it, readers notice the silence a little later.
	}
	if errors.Is(context.Cause(ctx), context.Canceled) && r.share.Owns(dutyHousekeeping) {
		wake.Sleep(sealing, streams.RequestTimeout, r.reported) // The last seal should cover that note.
	}
	return nil
}

// introduceUnwatched notes the kinds that have no worker and are new to the log.
func (r *recording) introduceUnwatched(ctx context.Context, p plan) error {
	writes, ctx := errgroup.WithContext(ctx)
	// With --namespaces there can be thousands, and a first start waits for them.
	writes.SetLimit(32)
	lastRecorded := r.env.Ledger.LastSeen()
	for _, note := range p.unwatched {
		if note.State == record.Removed || !r.env.Ledger.Lacks(tracker.Watch{Kind: note.Kind, Namespace: note.Namespace}) {
			continue
		}
		// A kind is new to its scope also when --namespaces has changed, and may have been recorded until then.
		note.Since = latest(cmp.Or(note.Since, r.undiscoveredSince(note.Kind)), lastRecorded[note.Kind]).UTC()
		writes.Go(func() error { return r.env.Ledger.Introduce(ctx, note) })
	}
	return writes.Wait()
}

// undiscoveredSince returns from when a kind of unknown age can have been in use without a collector finding it.
func (r *recording) undiscoveredSince(kind subjects.Kind) time.Time {
	if r.env.Ledger.Lacks(tracker.Watch{Kind: subjects.Kind{Group: kind.Group, Resource: wholeGroup}}) {
		return r.predecessorSeen
	}
	// Its group has been failing, so earlier collectors could not see it either.
	return cmp.Or(r.logBegan, r.predecessorSeen)
}

func latest(moments ...time.Time) time.Time { return slices.MaxFunc(moments, time.Time.Compare) }

func (r *recording) noteUnwatched(ctx context.Context) error {
	current := r.currentPlan()
	if err := r.introduceUnwatched(ctx, current); err != nil {
		return err
	}
	for _, note := range current.unwatched {
		if note.State == record.Failing {
			r.health.warn(errors.New(note.Reason))
		}
		if err := r.env.Ledger.SetCoverage(ctx, note.Coverage); err != nil {
			return err
		}
	}
	if named := r.selection.optIn.Named; len(named) > 0 {
		return worker.StopUnlisted(ctx, r.env, named)
	}
	return nil
}

func (r *recording) heartbeat(ctx context.Context, next time.Time) error {
	host, _ := os.Hostname()
	s := r.env.Store
	_, err := store.Update(ctx, s, s.Log.Heartbeat(), record.HeartbeatNote, func(store.Stored[record.Heartbeat]) (record.Heartbeat, bool) {
		return record.Heartbeat{Collector: host, Version: r.config.Version, Next: next.UTC()}, true
	})
	return err
}

func (r *recording) refreshIdentity(ctx context.Context) error {
	s := r.env.Store
	if s.Retention == 0 {
		return nil
	}
	stream, err := streams.OpenLog(ctx, r.config.JetStream, s.Log)
	if err != nil {
		return err
	}
	return r.claim(ctx, stream, s.Log.Identity(), s.RefreshBefore(time.Now()))
}
