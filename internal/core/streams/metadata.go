package streams

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/wake"
)

// SubscriptionDescription marks the consumers that subscriptions made.
const SubscriptionDescription = "decklog subscription"

// StateKey, in the metadata of a subscription's consumer, is there until the first state
// has been handled. It holds the sequence of the last record of it that was.
const StateKey = "decklog.state-after"

// lockExpiry is how long the server keeps the lock of a process that died.
const lockExpiry = 5 * time.Second

// ConsumerInfo describes a durable consumer.
func (r Reader) ConsumerInfo(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	consumer, err := Request(ctx, r, "CONSUMER.INFO."+r.Stream+"."+name, func(ctx context.Context) (jetstream.Consumer, error) {
		return r.JetStream.Consumer(ctx, r.Stream, name)
	})
	if err != nil {
		return nil, fmt.Errorf("read consumer %s: %w", name, err)
	}
	return consumer.CachedInfo(), nil
}

// EditMetadata changes a consumer's metadata by compare-and-set: if another process
// changes it after edit has seen it, edit is called again with the new content.
func (r Reader) EditMetadata(ctx context.Context, name string, edit func(metadata map[string]string) error) error {
	for attempt := 0; ; attempt++ {
		seen, err := r.ConsumerInfo(ctx, name)
		if err != nil {
			return err
		}
		edited := map[string]string{}
		maps.Copy(edited, seen.Config.Metadata)
		if err := edit(edited); err != nil || maps.Equal(edited, seen.Config.Metadata) {
			return err
		}
		if swapped, err := r.swapMetadata(ctx, seen.Config, edited); swapped || err != nil {
			return err
		}
		if !wake.Sleep(ctx, wake.BackoffFrom(2*time.Millisecond, attempt, time.Second/4, 0), nil) {
			return ctx.Err()
		}
	}
}

// swapMetadata stores edited if the metadata is still what was seen.
//
// JetStream has no conditional update of a consumer, and a forwarder's login may write to nothing else.
// But only one process can create a consumer of a given name, so such a consumer is the lock around the comparison.
func (r Reader) swapMetadata(ctx context.Context, seen jetstream.ConsumerConfig, edited map[string]string) (swapped bool, err error) {
	// Stopping halfway would leave the lock behind, and the work must end well before the lock does.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockExpiry/2)
	defer cancel()
	lock := jetstream.ConsumerConfig{
		// Scans take their names from the other end.
		Name:        cmp.Or(r.ConsumerName, seen.Name) + "-" + strconv.Itoa(consumerSlots-1),
		Description: "decklog-lock-" + rand.Text(), FilterSubject: seen.FilterSubject, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: lockExpiry,
	}
	if _, err := r.CreateConsumer(ctx, lock); errors.Is(err, jetstream.ErrConsumerExists) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("lock consumer %s: %w", seen.Name, err)
	}
	defer func() { _ = r.JetStream.DeleteConsumer(ctx, r.Stream, lock.Name) }() // Otherwise it expires.
	current, err := r.ConsumerInfo(ctx, seen.Name)
	if err != nil || !maps.Equal(current.Config.Metadata, seen.Metadata) {
		return false, err
	}
	current.Config.Metadata = edited
	if _, err := r.JetStream.UpdateConsumer(ctx, r.Stream, current.Config); err != nil {
		return false, fmt.Errorf("update consumer %s: %w", seen.Name, err)
	}
	return true, nil
}
