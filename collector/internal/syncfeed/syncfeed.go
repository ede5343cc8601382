// Package syncfeed keeps the replicator's feed equal to the cluster.
//
// It has watches of its own and shares nothing with the audit log, so it needs
// no opt-in and goes on when the log is full. Only present state matters, so
// there is no cursor: after any doubt, a kind is listed and compared with what
// the stream holds, and the differences are written.
package syncfeed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

const (
	// tombstoneAge is how long replicators have to learn that an object is gone.
	tombstoneAge = time.Hour
	// checkInterval is how often the stream is checked for losses, and a missing CRD is looked for.
	checkInterval = time.Second
	// rebuildInterval bounds the life of an entry that a stale writer, or a stranger, left behind.
	rebuildInterval = time.Hour
)

var errStarting = errors.New("not built yet")

// Config is what a [Feed] needs.
type Config struct {
	JetStream jetstream.JetStream
	Cluster   string
	Kube      *kube.Client
	// Key makes the digests. If nil, one is made up, and each new process rewrites the entries that have any.
	Key *keys.Key
	Log zerolog.Logger
}

// Feed writes one cluster's sync feed. Several may run at once.
type Feed struct {
	config   Config
	subjects subjects.Sync
	workers  []*worker
}

// New returns a feed. It makes no request.
func New(config Config) *Feed {
	if config.Key == nil {
		config.Key = keys.Generate()
	}
	f := &Feed{config: config, subjects: subjects.Sync(config.Cluster)}
	for _, kind := range []feed.Kind{feed.Namespaces, feed.Secrets, feed.ConfigMaps, feed.Generators} {
		f.workers = append(f.workers, newWorker(config, kind))
	}
	return f
}

// Ready returns why the feed is not following the cluster, or nil.
func (f *Feed) Ready() error {
	for _, w := range f.workers {
		if err := w.ready(); err != nil {
			return fmt.Errorf("sync feed of %s: %w", w.kind, err)
		}
	}
	return nil
}

// State is what `decklog status` is told of the feed.
func (f *Feed) State() *checkup.Feed {
	state := new(checkup.Feed)
	if err := f.Ready(); err != nil {
		state.Problem = err.Error()
	}
	for _, w := range f.workers {
		if entries := w.entries.Load(); entries != nil {
			state.Requests += entries.requests()
			state.Unserved += entries.unserved()
		}
	}
	return state
}

// Run keeps the feed until ctx ends or the stream cannot be opened. It waits out other failures, and may
// be called again. The caller must end ctx when the connection to NATS drops, since writes may then be lost.
func (f *Feed) Run(ctx context.Context) error {
	defer func() {
		for _, w := range f.workers {
			w.supervisor.Set(errStarting)
		}
	}()
	for ctx.Err() == nil {
		stream, err := streams.OpenSync(ctx, f.config.JetStream, f.subjects)
		if err != nil {
			return err
		}
		reason := f.build(ctx, stream)
		if ctx.Err() == nil {
			f.config.Log.Info().Str("reason", reason).Msg("rebuilding the sync feed")
		}
	}
	return nil
}

// build runs the workers until the stream can no longer be trusted to hold what they wrote, and says why.
func (f *Feed) build(ctx context.Context, stream *streams.Stream) (reason string) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	tables := make([]*table, len(f.workers))
	for i, w := range f.workers {
		tables[i] = newTable(stream, f.subjects, w.kind, w.version)
		running.Go(func() { w.run(ctx, tables[i]) })
	}
	running.Go(func() { f.removeTombstones(ctx, tables) })

	for due := time.Now().Add(rebuildInterval); wake.Sleep(ctx, checkInterval, nil) && time.Now().Before(due); {
		if f.lostEntries(ctx, stream, tables) {
			return "the stream was emptied or deleted"
		}
	}
	return "routine check"
}

func (f *Feed) lostEntries(ctx context.Context, opened *streams.Stream, tables []*table) bool {
	var written uint64
	for _, t := range tables {
		written += t.live()
	}
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	// Info on the opened stream would change its cached settings under the writers.
	stream, err := f.config.JetStream.Stream(ctx, f.subjects.Stream())
	if err != nil {
		return errors.Is(err, jetstream.ErrStreamNotFound)
	}
	info := stream.CachedInfo()
	return info.State.Msgs < written || !info.Created.Equal(opened.CachedInfo().Created)
}

func (f *Feed) removeTombstones(ctx context.Context, tables []*table) {
	for wake.Sleep(ctx, time.Minute, nil) {
		for _, t := range tables {
			if err := t.removeTombstones(ctx, time.Now().Add(-tombstoneAge)); err != nil && ctx.Err() == nil {
				f.config.Log.Warn().Err(err).Msg("old tombstones stay in the sync feed; let this NATS login delete its messages")
				break
			}
		}
	}
}
