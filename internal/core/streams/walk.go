package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// walkBuffer bounds one pull, which must hold the largest message.
const walkBuffer = 2 << 20

// Walk passes visit the messages from one sequence to another that match any of
// the filters, until it returns false. It fails rather than skip a message.
func (s *Stream) Walk(ctx context.Context, filters []string, from, to uint64, visit func(*jetstream.RawStreamMsg) bool) (err error) {
	if from = max(from, 1); from > to {
		return nil
	}
	defer func() {
		if err != nil {
			err = explain(s.js, "read stream "+s.CachedInfo().Config.Name, err)
		}
	}()
	// Creating is not cancelled: the consumer could come to exist with nobody to delete it.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), RequestTimeout)
	defer cancel()
	config := jetstream.ConsumerConfig{
		FilterSubjects: filters, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	}
	// With a filter, the server opens up to half of the stream's blocks to count what is pending.
	if slices.Equal(filters, s.CachedInfo().Config.Subjects) {
		config.FilterSubjects = nil
	} else if len(filters) == 1 {
		config.FilterSubject, config.FilterSubjects = filters[0], nil
	}
	consumer, err := s.CreateConsumer(creating, config)
	if err != nil {
		return err
	}
	defer func() {
		deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = s.DeleteConsumer(deleting, consumer.CachedInfo().Name) // Else it goes once it is inactive.
	}()
	// With a limit on bytes alone, nats.go makes room for a million messages. The
	// count is never reached, because a full batch and its status overflow that room.
	bytes := max(walkBuffer, 2*s.MaxMessage())
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(bytes/128, bytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for delivered, pending := uint64(1), consumer.CachedInfo().NumPending; ; delivered++ {
		// The consumer may be on a replica that is behind, so only the leader can say that nothing is left.
		if pending == 0 {
			if more, err := s.holds(ctx, filters, from, to); err != nil || !more {
				return err
			}
		}
		waiting, cancel := context.WithTimeout(ctx, RequestTimeout)
		msg, err := messages.Next(jetstream.NextContext(waiting))
		cancel()
		if err != nil {
			// What was pending may have expired since.
			if more, failure := s.holds(ctx, filters, from, to); failure == nil && !more {
				return nil
			}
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
			return nil
		}
		from, pending = raw.Sequence+1, metadata.NumPending
	}
}

// holds asks the leader whether any message from one sequence to another matches a filter.
func (s *Stream) holds(ctx context.Context, filters []string, from, to uint64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	for _, filter := range filters {
		msg, err := s.GetMsg(ctx, from, jetstream.WithGetMsgSubject(filter))
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return false, err
		}
		if err == nil && msg.Sequence <= to {
			return true, nil
		}
	}
	return false, nil
}
