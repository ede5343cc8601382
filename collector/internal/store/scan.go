package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

var errScanDone = errors.New("scan done")

// Newest returns the sequence, according to the leader, of the last record that matches any of filters.
func (s *Store) Newest(ctx context.Context, filters ...string) (uint64, error) {
	var newest uint64
	for _, filter := range filters {
		last, err := s.Last(ctx, filter)
		if err != nil {
			return 0, err
		}
		newest = max(newest, last.Sequence)
	}
	return newest, nil
}

// ScanHeads visits the last record of each subject that matches filter. A
// subject that is written meanwhile may be visited again.
func (s *Store) ScanHeads(ctx context.Context, filter string, bodies bool, visit func(record.Record)) error {
	// Reading up to the leader's answer also outwaits a stale follower.
	newest, err := s.Newest(ctx, filter)
	if err != nil || newest == 0 {
		return err
	}
	select {
	case s.scans <- struct{}{}:
		defer func() { <-s.scans }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	// The awaited record can expire before it is delivered.
	const stall = 4 * streams.RequestTimeout
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(stall, func() { cancel(errors.New("reading the last records stalled")) })
	defer timer.Stop()
	err = s.Follow(ctx, []string{filter}, bodies, func(r record.Record) error {
		timer.Reset(stall)
		if visit(r); r.Sequence >= newest {
			return errScanDone
		}
		return nil
	})
	if errors.Is(err, errScanDone) {
		return nil
	}
	return err
}

// Follow visits the last record of each matching subject and then every later one, until ctx ends or visit fails.
func (s *Store) Follow(ctx context.Context, filters []string, bodies bool, visit func(record.Record) error) error {
	consumer, err := s.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: filters, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
		HeadersOnly: !bodies, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return fmt.Errorf("read stream %s: %w", s.Log.Stream(), err)
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(500), jetstream.PullHeartbeat(2*time.Second))
	if err != nil {
		return fmt.Errorf("read stream %s: %w", s.Log.Stream(), err)
	}
	defer s.release(ctx, consumer, messages)
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		msg, err := messages.Next()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("read stream %s: %w", s.Log.Stream(), err)
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		r, err := decode(msg.Subject(), metadata.Sequence.Stream, msg.Headers(), msg.Data())
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
}

// release deletes a consumer. If that fails, the server removes it once it has been idle.
func (s *Store) release(ctx context.Context, consumer jetstream.Consumer, messages jetstream.MessagesContext) {
	messages.Stop()
	if info := consumer.CachedInfo(); info != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.stream.DeleteConsumer(ctx, info.Name)
	}
}
