package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// quietCheck is how long a scan waits before it asks whether its consumer is still there.
	quietCheck = time.Second
	// scanPatience is how long a scan that has an end tries to get its consumer back.
	scanPatience = 30 * time.Second
	// pullBytes bounds one pull.
	pullBytes = 4 << 20
)

// ErrRolledBack ends a read when the log no longer has a message that the read has
// passed. Its sequence will be used again, so going on would skip records.
var ErrRolledBack = errors.New("the log was rolled back")

var (
	errInterrupted = errors.New("the consumer lost messages")
	errBehind      = errors.New("the NATS server that answers is behind the stream's leader")
)

// Scan implements [Source].
func (s Stream) Scan(ctx context.Context, scan Scan) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if scan.To != 0 && scan.From > scan.To {
			return
		}
		run := scanner{stream: s, scan: scan, yield: yield}
		if run.lookUp(ctx) {
			return
		}
		if err := run.run(ctx); err != nil {
			yield(Message{}, fmt.Errorf("read %s: %w", scan.Filter, cmp.Or(ctx.Err(), err)))
		}
	}
}

// scanner reads one scan. Whenever its consumer fails or skips a delivery, it
// makes another that starts at the last message yielded.
type scanner struct {
	stream Stream
	scan   Scan
	yield  func(Message, error) bool
	// last is the last message yielded, if any; scan.From then follows it.
	last mark

	// The rest is set by lookUp.
	leader *leader
	// unfiltered is true if the filter takes in the whole stream. The server counts that quickly only without one.
	unfiltered bool
	// target is a sequence under the filter that the leader had when the scan began, or 0.
	target uint64
}

// mark tells a message from one that takes its sequence after a rollback.
type mark struct {
	sequence uint64
	stored   time.Time
}

func (m mark) is(other mark) bool {
	return m.sequence == other.sequence && m.stored.Equal(other.stored)
}

func (r *scanner) run(ctx context.Context) error {
	var failingSince time.Time
	for ctx.Err() == nil {
		from, resumed := r.scan.From, !failingSince.IsZero()
		consumer, err := r.stream.temporaryConsumer(ctx, r.config(resumed))
		if err != nil && !resumed {
			return err
		}
		if err == nil {
			if err = r.read(ctx, consumer, resumed); err == nil {
				return nil
			}
		}
		if !resumed || r.scan.From != from {
			failingSince = time.Now()
		}
		if r.stream.final(ctx, err) || errors.Is(err, ErrNoLog) || errors.Is(err, ErrRolledBack) || !r.scan.Follow && time.Since(failingSince) > scanPatience {
			return err
		}
		pause(ctx)
	}
	return ctx.Err()
}

func (r *scanner) config(resumed bool) jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{FilterSubject: r.scan.Filter, HeadersOnly: r.scan.HeadersOnly}
	if r.unfiltered {
		config.FilterSubject = ""
	}
	switch {
	case resumed && r.last.sequence != 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.last.sequence
	case r.scan.Latest && r.scan.To == 0:
		config.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	case r.scan.From > 1:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.scan.From
	case r.startsByTime():
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &r.scan.StoredSince
	}
	return config
}

func (r *scanner) startsByTime() bool {
	return r.scan.From <= 1 && r.scan.StoredSince.After(time.Unix(0, 0)) && r.scan.StoredSince.Before(time.Now())
}

// read returns nil when the scan is over.
func (r *scanner) read(ctx context.Context, consumer temporary, resumed bool) error {
	defer r.stream.deleteConsumer(ctx, consumer)
	if resumed {
		if err := r.checkEnd(ctx); err != nil {
			return err
		}
	}
	if consumer.CachedInfo().NumPending == 0 && !r.scan.Follow {
		return r.drained(ctx)
	}
	// With a limit on bytes alone, nats.go makes room for a million messages. The
	// count is never reached, because a full batch and its status overflow that room.
	bytes := max(pullBytes, 4*int(r.stream.JetStream.Conn().MaxPayload()))
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(bytes/128, bytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	var delivered uint64
	overdue := false
	for {
		msg, err := messages.Next(jetstream.NextMaxWait(quietCheck))
		if errors.Is(err, nats.ErrTimeout) {
			info, err := r.inspect(ctx, consumer)
			if err != nil {
				return err
			}
			behind := info.Delivered.Consumer != delivered || info.NumPending > 0
			if !behind && !r.scan.Follow {
				return r.drained(ctx)
			}
			// What was sent before the server's answer gets one more wait to arrive.
			if behind && overdue {
				return errInterrupted
			}
			overdue = behind
			continue
		}
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if delivered++; meta.Sequence.Consumer != delivered {
			return errInterrupted
		}
		overdue = false
		message := messageOf(msg, meta)
		if resumed && delivered == 1 {
			if err := r.checkOverlap(ctx, message); err != nil {
				return err
			}
		}
		if !r.deliver(message) {
			return nil
		}
		if meta.NumPending == 0 && !r.scan.Follow {
			return r.drained(ctx)
		}
	}
}

func (r *scanner) inspect(ctx context.Context, consumer temporary) (*jetstream.ConsumerInfo, error) {
	name := r.stream.Log().Stream() + "." + consumer.CachedInfo().Name
	if err := r.stream.denial("CONSUMER.MSG.NEXT." + name); err != nil {
		return nil, err
	}
	info, err := request(ctx, r.stream, "CONSUMER.INFO."+name, consumer.Info)
	if err == nil && info.Config.Description != consumer.mark {
		return nil, errInterrupted
	}
	return info, err
}

// drained decides whether a scan is over when its consumer has no more. A
// consumer can be placed on a replica that is still catching up.
func (r *scanner) drained(ctx context.Context) error {
	if r.target == 0 || r.scan.From > r.target {
		return nil
	}
	// The target may have expired since.
	switch _, err := r.leader.next(ctx, r.scan.Filter, r.target); {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil
	case err != nil:
		return err
	}
	return errBehind
}

// checkEnd fails if the log now ends before the place that the scan had reached.
func (r *scanner) checkEnd(ctx context.Context) error {
	if r.last.sequence == 0 && !r.scan.Follow {
		return nil
	}
	info, err := r.stream.Info(ctx)
	if err == nil && info.Last+1 < r.scan.From {
		return r.rolledBack()
	}
	return err
}

// checkOverlap fails unless a new consumer starts with the last message yielded, or that has expired.
func (r *scanner) checkOverlap(ctx context.Context, first Message) error {
	if r.last.sequence == 0 || r.last.is(mark{first.Sequence, first.Stored}) {
		return nil
	}
	if oldest, err := r.stream.start(ctx, r.scan.Filter, jetstream.DeliverAllPolicy); err != nil || oldest > r.last.sequence {
		return err
	}
	return r.rolledBack()
}

func (r *scanner) rolledBack() error {
	return fmt.Errorf("%w: this read had reached sequence %d, but NATS lost its last writes, or the stream was restored or replaced; read again, from a time rather than a sequence", ErrRolledBack, r.scan.From-1)
}

// deliver reports whether the scan goes on.
func (r *scanner) deliver(m Message) bool {
	if r.scan.To != 0 && m.Sequence > r.scan.To {
		return false
	}
	if m.Sequence >= r.scan.From {
		r.scan.From, r.last = m.Sequence+1, mark{m.Sequence, m.Stored}
		if !r.yield(m, nil) {
			return false
		}
	}
	return m.Sequence != r.scan.To
}

func messageOf(msg jetstream.Msg, meta *jetstream.MsgMetadata) Message {
	return Message{Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Stored: meta.Timestamp, Header: msg.Headers(), Data: msg.Data(), Pending: meta.NumPending}
}
