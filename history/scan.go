package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// quietCheck is how long a scan waits before it asks whether its consumer is still there.
	quietCheck = time.Second
	// scanPatience is how long a scan that has an end tries to get its consumer back.
	scanPatience = 30 * time.Second
	pullBytes    = 4 << 20
)

var errInterrupted = errors.New("the consumer lost messages")

// Scan implements [Source].
func (s Stream) Scan(ctx context.Context, scan Scan) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if scan.To != 0 && scan.From > scan.To {
			return
		}
		if message, ok := s.single(ctx, scan); ok {
			yield(message, nil)
			return
		}
		run := scanner{stream: s, scan: scan, yield: yield}
		if err := run.run(ctx); err != nil {
			yield(Message{}, fmt.Errorf("read %s: %w", scan.Filter, cmp.Or(ctx.Err(), err)))
		}
	}
}

// single spares a consumer for a scan of one known message, if the login allows that.
func (s Stream) single(ctx context.Context, scan Scan) (Message, bool) {
	if scan.To == 0 || scan.From != scan.To || s.ConsumerName != "" || strings.ContainsAny(scan.Filter, "*>") {
		return Message{}, false
	}
	stream, err := s.open(ctx)
	if err != nil {
		return Message{}, false
	}
	stream.CachedInfo().Config.AllowDirect = false
	raw, err := request(ctx, s, "STREAM.MSG.GET."+s.Log().Stream(), func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, scan.To)
	})
	if err != nil || raw.Subject != scan.Filter {
		return Message{}, false
	}
	return Message{Subject: raw.Subject, Sequence: raw.Sequence, Stored: raw.Time, Header: raw.Header, Data: raw.Data}, true
}

// scanner reads one scan. Whenever its consumer fails or skips a delivery, it
// makes another that starts after the last message yielded.
type scanner struct {
	stream Stream
	scan   Scan
	yield  func(Message, error) bool
	// advanced is true once a message has arrived; scan.From then follows the last one.
	advanced bool
}

func (r *scanner) run(ctx context.Context) error {
	var failingSince time.Time
	for ctx.Err() == nil {
		from := r.scan.From
		consumer, err := r.stream.temporaryConsumer(ctx, r.config())
		if err != nil && failingSince.IsZero() {
			return err
		}
		if err == nil {
			if err = r.read(ctx, consumer); err == nil {
				return nil
			}
		}
		if failingSince.IsZero() || r.scan.From != from {
			failingSince = time.Now()
		}
		if r.stream.final(ctx, err) || errors.Is(err, ErrNoLog) || !r.scan.Follow && time.Since(failingSince) > scanPatience {
			return err
		}
		pause(ctx)
	}
	return ctx.Err()
}

func (r *scanner) config() jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{FilterSubject: r.scan.Filter, HeadersOnly: r.scan.HeadersOnly}
	switch {
	case r.scan.Latest && r.scan.To == 0 && !r.advanced:
		config.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	case r.scan.From > 1:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.scan.From
	case r.scan.StoredSince.After(time.Unix(0, 0)) && r.scan.StoredSince.Before(time.Now()):
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &r.scan.StoredSince
	}
	return config
}

// read returns nil when the scan is over.
func (r *scanner) read(ctx context.Context, consumer temporary) error {
	defer r.stream.deleteConsumer(ctx, consumer)
	if consumer.CachedInfo().NumPending == 0 && !r.scan.Follow {
		return nil
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(pullBytes, 4*int(r.stream.JetStream.Conn().MaxPayload()))))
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
				return nil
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
		if !r.deliver(msg, meta) {
			return nil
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

// deliver reports whether the scan goes on.
func (r *scanner) deliver(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
	sequence := meta.Sequence.Stream
	if r.scan.To != 0 && sequence > r.scan.To {
		return false
	}
	if sequence >= r.scan.From {
		r.scan.From, r.advanced = sequence+1, true
		if !r.yield(messageOf(msg, meta), nil) {
			return false
		}
	}
	return sequence != r.scan.To && (r.scan.Follow || meta.NumPending > 0)
}

func messageOf(msg jetstream.Msg, meta *jetstream.MsgMetadata) Message {
	return Message{Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Stored: meta.Timestamp, Header: msg.Headers(), Data: msg.Data(), Pending: meta.NumPending}
}
