// Package sealer appends signed seals to the log.
//
// Each seal starts from what the stream holds: the sealer reads the newest
// seal, digests the messages after its range, and appends by compare-and-set.
// So restarts, a second sealer and a tail that NATS lost all leave one chain.
package sealer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// Config is what a [Sealer] needs.
type Config struct {
	JetStream jetstream.JetStream
	Log       subjects.Log
	Key       *keys.Key
	Logger    zerolog.Logger
	// Interval is the time between seals while there are new records. The default is ten seconds.
	Interval time.Duration
	// IdleInterval takes its place while only cursors and heartbeats are new. The default is five minutes.
	IdleInterval time.Duration
	// Observe, if set, is told the outcome of each attempt to bring the seals up to date.
	Observe func(error)
}

// Sealer keeps the log sealed.
type Sealer struct{ config Config }

// New returns a sealer. Config.Key must be set.
func New(config Config) *Sealer {
	config.Interval = cmp.Or(config.Interval, 10*time.Second)
	config.IdleInterval = cmp.Or(config.IdleInterval, 5*time.Minute)
	return &Sealer{config: config}
}

// Run seals until ctx ends, and then once more. It outlasts every failure, and returns nil.
func (s *Sealer) Run(ctx context.Context) error {
	var causes retry.Causes
	var last time.Time
	var maxAge time.Duration
	for ctx.Err() == nil {
		stream, err := streams.OpenLog(ctx, s.config.JetStream, s.config.Log)
		// Until a seal states a shorter retention, what it erases looks like removal. So that does not wait.
		if err == nil && (stream.Metadata.MaxAge() != maxAge || time.Since(last) >= s.pace(maxAge).interval) {
			maxAge = stream.Metadata.MaxAge()
			started := time.Now()
			if err = s.catchUp(ctx, stream, false); err == nil {
				last = started
			}
		}
		if ctx.Err() != nil {
			break
		}
		if s.config.Observe != nil {
			s.config.Observe(err)
		}
		if causes.IsNew(err) {
			s.config.Logger.Error().Err(err).Msg("cannot seal the log; still trying")
		}
		wake.Sleep(ctx, min(s.pace(maxAge).interval, 2*time.Second), nil)
	}
	if err := s.Flush(context.WithoutCancel(ctx)); err != nil {
		s.config.Logger.Warn().Err(err).Msg("the log's tail stays unsealed until a collector runs again")
	}
	return nil
}

// Flush seals all that is new, bookkeeping too. It gives up after a few seconds, so that it can be part of stopping.
func (s *Sealer) Flush(ctx context.Context) error {
	if !s.config.JetStream.Conn().IsConnected() {
		return errors.New("NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	stream, err := streams.OpenLog(ctx, s.config.JetStream, s.config.Log)
	if err != nil {
		return err
	}
	return s.catchUp(ctx, stream, true)
}

// catchUp appends seals until they reach what the stream held when it was opened.
func (s *Sealer) catchUp(ctx context.Context, stream *streams.Stream, flush bool) error {
	for {
		more, err := s.sealNext(ctx, stream, flush)
		// After ErrMoved another sealer has extended the chain: go on from its seal.
		if !more && !errors.Is(err, streams.ErrMoved) {
			return err
		}
	}
}

// pace holds the sealer's times for one retention.
type pace struct{ interval, idle time.Duration }

// pace shortens the configured times under a short retention, so that no message expires
// unsealed, and a range that has begun to expire holds nothing that is still needed.
func (s *Sealer) pace(maxAge time.Duration) pace {
	if maxAge == 0 {
		return pace{s.config.Interval, s.config.IdleInterval}
	}
	return pace{min(s.config.Interval, maxAge/24), min(s.config.IdleInterval, maxAge/24)}
}
