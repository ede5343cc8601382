package sealer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/streams"
)

// scanBuffer bounds the bytes that are read ahead. It must exceed the largest message.
const scanBuffer = 8 << 20

// scan passes visit the messages that match filter from one sequence to
// another, until it returns false. It fails rather than skip a message.
func scan(ctx context.Context, stream *streams.Stream, filter string, from, to uint64, visit func(*jetstream.RawStreamMsg) bool) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("read stream %s: %w", stream.CachedInfo().Config.Name, err)
		}
	}()
	// Creating is not cancelled: the consumer could come to exist with nobody to delete it.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), streams.RequestTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(creating, jetstream.ConsumerConfig{
		Description: "decklog sealer", FilterSubject: filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return err
	}
	defer func() {
		deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = stream.DeleteConsumer(deleting, consumer.CachedInfo().Name) // Else it goes once it is inactive.
	}()
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(scanBuffer, 4*stream.MaxMessage())))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for delivered, pending := uint64(1), consumer.CachedInfo().NumPending; pending > 0; delivered++ {
		waiting, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
		msg, err := messages.Next(jetstream.NextContext(waiting))
		cancel()
		if err != nil {
			return err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		if metadata.Sequence.Consumer != delivered {
			return errors.New("a message was lost on its way")
		}
		raw := jetstream.RawStreamMsg{Subject: msg.Subject(), Sequence: metadata.Sequence.Stream, Header: msg.Headers(), Data: msg.Data(), Time: metadata.Timestamp}
		if raw.Sequence > to || !visit(&raw) || raw.Sequence == to {
			break
		}
		pending = metadata.NumPending
	}
	return nil
}
