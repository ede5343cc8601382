package syncfeed

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
)

const readBatch = 256

// readAll visits the messages that match filter, oldest first, until there are no more.
func readAll(ctx context.Context, stream *streams.Stream, filter string, visit func(jetstream.Msg, *jetstream.MsgMetadata)) error {
	request, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(request, jetstream.ConsumerConfig{
		FilterSubject: filter, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return err
	}
	defer func() {
		request, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
		defer cancel()
		_ = stream.DeleteConsumer(request, consumer.CachedInfo().Name) // Failing that, it expires.
	}()
	for pending := consumer.CachedInfo().NumPending; pending > 0; {
		batch, err := consumer.FetchNoWait(readBatch)
		if err != nil {
			return err
		}
		pending = 0
		for msg := range batch.Messages() {
			meta, err := msg.Metadata()
			if err != nil {
				return err
			}
			pending = meta.NumPending
			visit(msg, meta)
		}
		if err := batch.Error(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
