// Package index follows a log into an embedded store, and answers readers from it over NATS.
//
// NATS unpacks an 8 MB block to serve one message, so a question to the stream costs
// what the log costs. Here it costs what its answer costs. The log stays the only
// truth: the store can be thrown away, and package history reads the stream without it.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/subjects"
)

// storeName is the only folder that the index writes or removes inside the one that it is given.
const storeName = "decklog-index"

var errStarting = errors.New("the index has not reached the log yet")

// Config is what a [Service] needs.
type Config struct {
	JetStream jetstream.JetStream
	Cluster   string
	// Folder is made if it is missing. Whatever else it holds is left alone.
	Folder string
	// KeepFree is how many bytes of the disk the index leaves to others, and to its own compactions.
	KeepFree uint64
	// ExpireInterval is how often expired messages are removed from the disk. The default is five minutes.
	ExpireInterval time.Duration
	// Metrics may be nil.
	Metrics prometheus.Registerer
	Log     zerolog.Logger
}

// Service is the index of one log.
type Service struct {
	config   Config
	log      subjects.Log
	metrics  metrics
	measured atomic.Pointer[indexapi.Status]
	// opening keeps the store open, and following keeps it growing. checking has the result of the last look at the log and the disk.
	opening, following, checking retry.Supervisor
}

// New returns a service that does nothing until it runs.
func New(config Config) *Service {
	config.ExpireInterval = cmp.Or(config.ExpireInterval, 5*time.Minute)
	s := &Service{config: config, log: subjects.Log(config.Cluster)}
	report := func(err error) {
		config.Log.Warn().Err(err).Msg("the index cannot follow the log, so reading may be slow; still trying")
	}
	s.opening.MaxPause, s.opening.Log = time.Minute, report
	s.following.MaxPause, s.following.Log = 2*time.Second, report
	s.following.Set(errStarting)
	s.measured.Store(&indexapi.Status{})
	s.metrics = newMetrics(config.Metrics, s.status)
	return s
}

// Ready returns why the index is not following the log, or nil. It may still be far behind.
func (s *Service) Ready() error { return cmp.Or(s.opening.Err(), s.following.Err(), s.checking.Err()) }

// Run follows and answers until ctx ends. It fails only if it cannot have the folder.
func (s *Service) Run(ctx context.Context) error {
	lock := flock.New(filepath.Join(s.config.Folder, storeName+".lock"))
	locked, err := false, os.MkdirAll(s.config.Folder, 0o700)
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return fmt.Errorf("cannot keep the index in %s: %w; give it a folder that this user can write", s.config.Folder, err)
	}
	if !locked {
		return fmt.Errorf("another index is using %s: stop it, or give each a folder of its own", s.config.Folder)
	}
	defer lock.Close()
	statusRequests, err := s.serveStatus()
	if err != nil {
		return err
	}
	defer func() { _ = statusRequests.Unsubscribe() }() // It fails only if the connection is closed.
	path := s.storePath()
	return s.opening.Run(ctx, func(ctx context.Context) error {
		err := s.runStore(ctx, path)
		s.following.Set(errStarting)
		if !errors.As(err, new(staleError)) && !pebble.IsCorruptionError(err) {
			return err
		}
		s.config.Log.Warn().Str("folder", path).Msg("building the index again, because " + err.Error())
		s.metrics.rebuilds.Inc()
		return cmp.Or(os.RemoveAll(path), retry.Expected(err))
	})
}

func (s *Service) storePath() string { return filepath.Join(s.config.Folder, storeName) }

// runStore uses the store until ctx ends, or it fails or turns out to be stale.
func (s *Service) runStore(ctx context.Context, path string) error {
	store, err := openStore(path, s.log)
	if err != nil {
		return err
	}
	s.opening.Set(nil)
	ctx, fail := context.WithCancelCause(ctx)
	defer context.AfterFunc(store.broken, func() { fail(context.Cause(store.broken)) })()

	var jobs sync.WaitGroup
	jobs.Go(func() { fail(s.serve(ctx, store, fail)) })
	jobs.Go(func() { fail(s.watch(ctx, store)) })
	jobs.Go(func() { fail(s.retain(ctx, store)) })
	fail(s.following.Run(ctx, func(ctx context.Context) error {
		if err := natsconn.Await(ctx, s.config.JetStream.Conn()); err != nil {
			return err
		}
		err := s.follow(ctx, store)
		if errors.As(err, new(staleError)) {
			return retry.Final(err)
		}
		return err
	}))
	jobs.Wait()
	if err := store.close(); err != nil {
		s.config.Log.Debug().Err(err).Msg("the index's store did not close cleanly")
	}
	return context.Cause(ctx)
}
