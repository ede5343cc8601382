package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// idleCheck is how long a scan waits before it asks whether its consumer is still there.
	idleCheck = time.Second
	// resumeTimeout is how long a scan that has an end tries to get its consumer back.
	resumeTimeout = 30 * time.Second
	// maxHeaderBytes is the most that JetStream stores as the headers of a message.
	maxHeaderBytes = 64 << 10
)

// ErrRolledBack ends a scan when the stream has lost a message that the scan has passed.
var ErrRolledBack = errors.New("the log was rolled back")

var (
	errInterrupted = errors.New("the consumer lost messages")
	errBehind      = errors.New("the NATS server that answers is behind the stream's leader")
)

// Scan selects messages. Its fields mean the same as those of history.Scan.
type Scan struct {
	// Filters must not overlap. [Reader.Scan] takes exactly one.
	Filters                     []string
	From, To                    uint64
	StoredSince                 time.Time
	Follow, Latest, HeadersOnly bool
	// After is the last message that the caller has from elsewhere, if any. [Reader.Scan] fails if the
	// log has lost it. With a From of 0 it checks that first, and otherwise only after an interruption.
	After Message
}

// StartsByTime reports whether the scan leaves out what was stored before StoredSince.
func (s Scan) StartsByTime() bool {
	return s.From <= 1 && s.StoredSince.After(time.Unix(0, 0)) && s.StoredSince.Before(time.Now())
}

// Message is a message exactly as it is stored.
type Message struct {
	Subject  string
	Sequence uint64
	Stored   time.Time
	Header   map[string][]string
	Data     []byte
	// Pending estimates how many more messages the scan has, or is 0.
	Pending uint64
}

func (m Message) raw() *jetstream.RawStreamMsg {
	return &jetstream.RawStreamMsg{Subject: m.Subject, Sequence: m.Sequence, Header: m.Header, Data: m.Data, Time: m.Stored}
}

// Scan yields messages in order, and skips none. An error is the last thing yielded.
// It survives reconnections, uses at most one consumer at a time, and deletes it.
func (r Reader) Scan(ctx context.Context, scan Scan) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		run := scanner{reader: r, scan: scan, yield: yield, last: scan.After}
		if scan.To != 0 && scan.From > scan.To || run.lookUp(ctx) {
			return
		}
		if err := run.run(ctx); err != nil {
			yield(Message{}, fmt.Errorf("read %s: %w", scan.Filters[0], cmp.Or(ctx.Err(), err)))
		}
	}
}

// Read is [Reader.Scan] for an open stream: it calls visit until that returns false.
// It succeeds only if the stream's leader confirms that nothing was left to read.
func (s *Stream) Read(ctx context.Context, scan Scan, visit func(Message) bool) (err error) {
	run := scanner{reader: s.reader, leader: s, scan: scan, target: scan.To, yield: func(m Message, _ error) bool { return visit(m) }}
	if scan.To == 0 && !scan.Follow {
		run.target, err = s.Newest(ctx, scan.Filters...)
	}
	if err != nil || !scan.Follow && run.target < max(scan.From, 1) {
		return err
	}
	if err := run.run(ctx); err != nil {
		return explain(s.reader.JetStream, "read stream "+s.reader.Stream, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// Walk is [Stream.Read] for the messages from one sequence to another. A to of 0 selects nothing.
func (s *Stream) Walk(ctx context.Context, filters []string, from, to uint64, visit func(*jetstream.RawStreamMsg) bool) error {
	if to == 0 {
		return nil
	}
	return s.Read(ctx, Scan{Filters: filters, From: from, To: to}, func(m Message) bool { return visit(m.raw()) })
}

// scanner reads one scan. Whenever its consumer fails or skips a delivery, it
// makes another that starts at the last message yielded.
type scanner struct {
	reader Reader
	scan   Scan
	yield  func(Message, error) bool
	// last is the last message yielded, if any; scan.From then follows it.
	last Message
	// leader is nil if the stream was not opened.
	leader *Stream
	// target is a sequence that the leader had reached when the scan began, or 0.
	target uint64
}

func (r *scanner) run(ctx context.Context) error {
	var failingSince time.Time
	if r.startsByResuming() {
		failingSince = time.Now()
	}
	for ctx.Err() == nil {
		resumed := !failingSince.IsZero()
		if resumed && r.last.Sequence != 0 {
			r.scan.From = r.last.Sequence + 1
		}
		from := r.scan.From
		consumer, err := r.reader.temporaryConsumer(ctx, r.reader.warmBefore(ctx, r.config(resumed)))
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
		timedOut := !r.scan.Follow && time.Since(failingSince) > resumeTimeout
		if timedOut || r.reader.Final(ctx, err) || errors.Is(err, ErrNoStream) || errors.Is(err, ErrRolledBack) {
			return err
		}
		Pause(ctx)
	}
	return ctx.Err()
}

func (r *scanner) config(resumed bool) jetstream.ConsumerConfig {
	config := jetstream.ConsumerConfig{HeadersOnly: r.scan.HeadersOnly}
	switch filters := r.scan.Filters; {
	case r.leader != nil && !r.scan.Latest && slices.Equal(filters, r.leader.CachedInfo().Config.Subjects):
		// With a filter, the server opens up to half of the stream's blocks to count what is pending.
	case len(filters) == 1:
		config.FilterSubject = filters[0]
	default:
		config.FilterSubjects = filters
	}
	switch {
	case resumed && r.last.Sequence != 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.last.Sequence
	case r.scan.Latest && r.scan.To == 0:
		config.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	case r.scan.From > 1:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.scan.From
	case r.scan.StartsByTime():
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &r.scan.StoredSince
	}
	return config
}

func (r *scanner) startsByResuming() bool { return r.scan.From == 0 && r.last.Sequence != 0 }

// read returns nil when the scan is over.
func (r *scanner) read(ctx context.Context, consumer temporary, resumed bool) error {
	defer r.reader.deleteConsumer(ctx, consumer)
	if resumed {
		if err := r.checkEnd(ctx); err != nil {
			return err
		}
	}
	if consumer.CachedInfo().NumPending == 0 && !r.scan.Follow {
		if err := r.drained(ctx); err != nil || !resumed || r.scan.After.Sequence == 0 {
			return err
		}
		return r.checkOverlap(ctx, Message{})
	}
	created := consumer.CachedInfo()
	r.reader.warmAhead(ctx, created.Config, created.Delivered.Stream+1, created.NumPending)
	warmed := time.Now()
	largest := int(r.reader.JetStream.Conn().MaxPayload())
	if r.scan.HeadersOnly {
		largest = maxHeaderBytes
	}
	// With a limit on bytes alone, nats.go makes room for a million messages. The
	// count is never reached, because a full batch and its status overflow that room.
	bytes := max(r.reader.PullBytes, 2*largest)
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(bytes/128, bytes))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	var delivered uint64
	overdue := false
	for {
		msg, err := messages.Next(jetstream.NextMaxWait(idleCheck))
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
		message := MessageOf(msg, meta)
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
		if time.Since(warmed) > warmFor {
			r.reader.warmAhead(ctx, created.Config, r.scan.From, meta.NumPending)
			warmed = time.Now()
		}
	}
}

func (r *scanner) inspect(ctx context.Context, consumer temporary) (*jetstream.ConsumerInfo, error) {
	name := r.reader.Stream + "." + consumer.CachedInfo().Name
	if err := r.reader.Denial("CONSUMER.MSG.NEXT." + name); err != nil {
		return nil, err
	}
	info, err := Request(ctx, r.reader, "CONSUMER.INFO."+name, consumer.Info)
	if err == nil && info.Config.Description != consumer.description {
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
	// What was missing may have expired since.
	for _, filter := range r.scan.Filters {
		next, err := r.leader.next(ctx, filter, max(r.scan.From, 1))
		if err == nil && (r.scan.To == 0 || next.Sequence <= r.scan.To) {
			return errBehind
		}
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
	}
	return nil
}

// checkEnd fails if the log now ends before the place that the scan had reached.
func (r *scanner) checkEnd(ctx context.Context) error {
	if r.last.Sequence == 0 && !r.scan.Follow {
		return nil
	}
	var next uint64
	stream, err := r.reader.Open(ctx)
	if errors.Is(err, ErrDenied) {
		next, err = r.reader.Start(ctx, r.scan.Filters[0], jetstream.DeliverNewPolicy)
	} else if err == nil {
		next = stream.CachedInfo().State.LastSeq + 1
	}
	if err == nil && next < r.scan.From {
		return r.rolledBack()
	}
	return err
}

// checkOverlap fails unless a new consumer starts with the last message yielded, or that has expired.
func (r *scanner) checkOverlap(ctx context.Context, first Message) error {
	if r.last.Sequence == 0 || first.Sequence == r.last.Sequence && first.Stored.Equal(r.last.Stored) {
		return nil
	}
	// In the sync feed, a later message on the same subject removes it.
	if r.leader != nil && r.leader.CachedInfo().Config.MaxMsgsPerSubject > 0 && first.Sequence > r.last.Sequence {
		return nil
	}
	oldest, err := r.reader.Start(ctx, r.scan.Filters[0], jetstream.DeliverAllPolicy)
	if err != nil || oldest > r.last.Sequence {
		return err
	}
	return r.rolledBack()
}

func (r *scanner) rolledBack() error {
	return fmt.Errorf("%w: this read had reached sequence %d, but NATS lost its last writes, or the stream was restored or replaced; "+
		"read again, from a time rather than a sequence", ErrRolledBack, r.scan.From-1)
}

// deliver reports whether the scan goes on.
func (r *scanner) deliver(m Message) bool {
	if r.scan.To != 0 && m.Sequence > r.scan.To {
		return false
	}
	if m.Sequence >= r.scan.From {
		r.scan.From, r.last = m.Sequence+1, m
		if !r.yield(m, nil) {
			return false
		}
	}
	return m.Sequence != r.scan.To
}

// MessageOf converts what a consumer delivered.
func MessageOf(msg jetstream.Msg, meta *jetstream.MsgMetadata) Message {
	return Message{
		Subject: msg.Subject(), Sequence: meta.Sequence.Stream, Stored: meta.Timestamp,
		Header: msg.Headers(), Data: msg.Data(), Pending: meta.NumPending,
	}
}
