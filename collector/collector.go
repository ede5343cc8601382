// Package collector records the changes in a cluster's opted-in namespaces to
// the log, and keeps the replicator's sync feed. It never writes to the cluster.
//
// Any number of collectors may run for one cluster. They share the work through
// leases, and stay correct if two of them do the same.
package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/lease"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/syncfeed"
	"github.com/decklog/decklog/collector/internal/worker"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// The duties that one collector does for all, beside the watches.
const (
	dutyHousekeeping = "housekeeping"
	dutyFeed         = "feed"
)

const defaultHealRate = 200

// Collector is the service.
type Collector struct {
	config    Config
	selection selection
	key       *keys.Key
	kube      *kube.Client
	catalog   *catalog.Catalog
	healer    *worker.Healer
	share     *lease.Share
	feed      *syncfeed.Feed
	health    *health
	problems  *problems
	metrics   *metrics
	rules     rulesInForce

	// recording is nil while the log is not open.
	recording atomic.Pointer[recording]
}

// New checks the configuration and reads the key. It makes no request.
func New(config Config) (*Collector, error) {
	config.WatchSilence = cmp.Or(config.WatchSilence, kube.DefaultSilence)
	c := &Collector{config: config, share: lease.New(config.role()), health: newHealth(config.Log), problems: newProblems(config.Log)}
	var err error
	if err = subjects.CheckCluster(config.Cluster); err != nil {
		return nil, err
	}
	if c.selection, err = config.parse(); err != nil {
		return nil, err
	}
	if config.KeyFile != "" {
		if c.key, err = keys.Load(config.KeyFile); err != nil {
			return nil, err
		}
	}
	if c.kube, err = kube.New(config.Kube); err != nil {
		return nil, err
	}
	if !config.NoHealing {
		c.healer = worker.NewHealer(cmp.Or(config.HealRate, defaultHealRate), func() { c.metrics.healRequests.Inc() })
	}
	c.catalog = catalog.New(c.kube, c.healer.Explain)
	if !config.NoSyncFeed {
		c.feed = syncfeed.New(syncfeed.Config{JetStream: config.JetStream, Cluster: config.Cluster, Kube: c.kube, Key: c.key, Log: config.Log})
	}
	c.metrics = newMetrics(c)
	if config.Metrics != nil {
		err = c.metrics.register(config.Metrics)
	}
	return c, err
}

// Run works until ctx ends, and then returns nil. It waits out every failure
// but one: a stream that belongs to another cluster.
func (c *Collector) Run(ctx context.Context) error {
	if c.key == nil && !c.config.NoLog {
		c.config.Log.Warn().Msg(`without --key-file, Secret values become "redacted:" and the log is not sealed; make a key with decklog keygen`)
	}
	// The lease outlasts the work, so that a successor finds the last cursors.
	leased, release := context.WithCancel(context.WithoutCancel(ctx))
	var holding sync.WaitGroup
	defer holding.Wait()
	defer release()
	holding.Go(func() {
		if natsconn.Await(leased, c.config.JetStream.Conn()) == nil {
			c.share.Run(leased, c.config.JetStream, c.config.Cluster, c.health.reachesCluster, func(err error) {
				// When NATS fails as a whole, that has its own message.
				if c.Ready() == nil {
					c.health.warn(err)
				}
			})
		}
	})

	group, ctx := errgroup.WithContext(ctx)
	if c.config.NoLog {
		group.Go(func() error { return c.answerFeedCheckups(ctx) })
	} else {
		group.Go(func() error {
			c.catalog.Run(ctx, len(c.selection.optIn.Named) == 0, func(err error) { c.health.set(partDiscovery, err) })
			return nil
		})
		group.Go(func() error { return c.supervise(ctx, partLog, c.record) })
		group.Go(func() error { return c.answerCheckups(ctx) })
		group.Go(func() error { return c.watchClock(ctx) })
	}
	if c.feed != nil {
		group.Go(func() error { return c.supervise(ctx, partFeed, c.keepFeed) })
	}
	return group.Wait()
}

// Ready returns why the collector is not doing its job, or nil.
func (c *Collector) Ready() error {
	if !c.config.JetStream.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	if err := c.health.problem(); err != nil {
		return err
	}
	if !c.share.Joined() {
		return errors.New("looking for other collectors")
	}
	if !c.config.NoLog {
		if err := c.recording.Load().ready(); err != nil {
			return err
		}
	}
	if c.feed != nil && c.share.Owns(dutyFeed) {
		return c.feed.Ready()
	}
	return nil
}

// supervise runs job once for each NATS connection. A dropped connection ends
// it with [store.ErrLost], because NATS can lose acknowledged writes in a power cut.
func (c *Collector) supervise(ctx context.Context, p part, job func(context.Context) error) error {
	conn := c.config.JetStream.Conn()
	dropped := fmt.Errorf("%w: the connection dropped", store.ErrLost)
	supervisor := retry.Supervisor{MaxPause: 2 * time.Second}
	return supervisor.Run(ctx, func(ctx context.Context) error {
		if err := natsconn.Await(ctx, conn); err != nil {
			return err
		}
		err := natsconn.WhileConnected(ctx, conn, dropped, job)
		switch {
		case ctx.Err() != nil:
		case errors.As(err, new(otherClusterError)):
			return retry.Final(err)
		case !conn.IsConnected():
		case errors.Is(err, store.ErrLost):
			c.config.Log.Warn().Err(err).Msg("starting again from the stored cursors")
		default:
			c.health.set(p, err)
		}
		// health does the logging, because it sees the failures of all parts.
		return retry.Expected(err)
	})
}

func (c *Collector) keepFeed(ctx context.Context) error {
	feed := subjects.Sync(c.config.Cluster)
	stream, err := streams.OpenSync(ctx, c.config.JetStream, feed)
	if err != nil {
		return err
	}
	if err := c.claim(ctx, stream, feed.Identity(), time.Time{}); err != nil {
		return err
	}
	c.health.set(partFeed, nil)
	return c.whileOwner(ctx, dutyFeed, c.feed.Run)
}

// whileOwner runs job whenever this collector owns a duty, until ctx ends or job fails.
func (c *Collector) whileOwner(ctx context.Context, duty string, job func(context.Context) error) error {
	for c.share.Changed.Until(ctx, func() bool { return c.share.Owns(duty) }) == nil && ctx.Err() == nil {
		owned, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			_ = c.share.Changed.Until(owned, func() bool { return !c.share.Owns(duty) })
		}()
		err := job(owned)
		failed := owned.Err() == nil
		if cancel(); failed {
			return err
		}
	}
	return nil
}
