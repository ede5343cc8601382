package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// windowAckWait is long, because a full window would otherwise be sent again and again to a slow handler.
const windowAckWait = time.Minute

// errStartOver ends a session that may have missed a delivery.
var errStartOver = errors.New("the consumer's deliveries were interrupted")

// sendChanges runs sessions until ctx ends or one of them fails for good.
func (s *subscriber) sendChanges(ctx context.Context) error {
	for {
		err := (&session{subscriber: s, conn: s.stream.JetStream.Conn()}).run(ctx)
		if !errors.Is(err, errStartOver) {
			return err
		}
		streams.Pause(ctx)
	}
}

// session reads the consumer for as long as no delivery can have been lost.
//
// JetStream sends an unacknowledged message again only after later ones. So a
// session first collects all such messages and puts them in order, and only then asks for new ones.
type session struct {
	*subscriber
	conn   *nats.Conn
	window *window
	// delivered is the consumer's count of deliveries at the last message, and reconnects the connection's at the start.
	delivered, reconnects uint64
	// current is the slot of the record that was read last, until the handler gets it.
	current *slot
}

func (s *session) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.reconnects = s.conn.Stats().Reconnects
	s.window = &window{limit: s.limit, commit: s.acknowledge, fail: fail}
	if s.limit == 1 {
		defer every(ackWait/3, func() { s.tellOfOldest("+WPI") })()
	}
	var failure error
	for entry, err := range s.changes(ctx) {
		if failure = err; err != nil {
			break
		}
		done := s.window.handOver(s.current, &entry)
		s.current = nil
		s.handle(s.caller, entry, done)
	}
	s.window.drain(ctx)
	if s.limit == 1 {
		s.tellOfOldest("-NAK") // Otherwise the next subscriber waits for it.
	}
	if s.conn.IsConnected() {
		_ = s.conn.FlushTimeout(time.Second)
	}
	return cmp.Or(context.Cause(ctx), failure)
}

// tellOfOldest says that the first unfinished message is still being worked on, or is given back.
// If that is lost, the message comes again after a while, and is recognised.
func (s *session) tellOfOldest(word string) {
	if oldest := s.window.oldest(); oldest != nil && s.conn.IsConnected() {
		_ = s.conn.Publish(oldest.reply, []byte(word))
	}
}

// acknowledge may fail: the messages then come again, and are recognised.
func (s *session) acknowledge(slots []*slot) {
	// NATS may have come back without its last writes, and have sent other records under these sequences.
	if s.limit > 1 && s.interrupted() {
		return
	}
	last := slices.MaxFunc(slots, func(a, b *slot) int { return cmp.Compare(a.sequence, b.sequence) })
	if s.ackEach {
		for _, earlier := range slots {
			if earlier != last {
				_ = s.conn.Publish(earlier.reply, []byte("+ACK"))
			}
		}
	}
	_, _ = s.conn.Request(last.reply, []byte("+ACK"), ackWait)
}

func (s *session) interrupted() bool {
	return !s.conn.IsConnected() || s.conn.Stats().Reconnects != s.reconnects
}

func (s *session) changes(ctx context.Context) iter.Seq2[Entry, error] {
	if !s.Gaps {
		return s.log.entries(ctx, s.Query, s.join, s.records(ctx))
	}
	return func(yield func(Entry, error) bool) {
		for r, err := range s.records(ctx) {
			wanted := r.Address.Section == subjects.Gaps && s.Query.hasGap(&r) && s.Query.Since.reachedBy(&r)
			if (err != nil || wanted) && !yield(Entry{Record: r}, err) {
				return
			}
		}
	}
}

// records gives each message a slot. One that the handler has not got by the time the next is asked for is done.
func (s *session) records(ctx context.Context) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		for d, err := range s.deliveries(ctx) {
			if err != nil {
				yield(record.Record{}, fmt.Errorf("subscription %s: %w", s.Name, err))
				return
			}
			s.current = &slot{sequence: d.Sequence, reply: d.reply}
			s.window.add(s.current)
			if s.arrive(ctx, d.Message) {
				r, err := s.log.decode(d.Message)
				if !errors.Is(err, record.ErrForeign) && (!yield(r, err) || err != nil) {
					return
				}
				s.position.sequence, s.position.last = d.Sequence, Message{Sequence: d.Sequence, Stored: d.Stored}
			}
			if s.current != nil {
				s.window.finish(s.current)
			}
		}
	}
}

// delivery is a message with the subject that acknowledges it, and its number among the consumer's deliveries.
type delivery struct {
	Message
	reply  string
	number uint64
}

func deliveryOf(msg jetstream.Msg) (delivery, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return delivery{}, err
	}
	return delivery{Message: streams.MessageOf(msg, meta), reply: msg.Reply(), number: meta.Sequence.Consumer}, nil
}

// deliveries yields the consumer's messages in order, each when the window has room for it. It ends with an error.
func (s *session) deliveries(ctx context.Context) iter.Seq2[delivery, error] {
	return func(yield func(delivery, error) bool) {
		held, err := s.unacknowledged(ctx)
		if err == nil {
			err = s.pace(ctx, s.limit)
		}
		var messages jetstream.MessagesContext
		if err == nil {
			messages, err = s.pull(s.limit)
		}
		if err != nil {
			yield(delivery{}, s.finalOrStartOver(ctx, err))
			return
		}
		defer messages.Stop()
		defer context.AfterFunc(ctx, messages.Stop)()
		for {
			var d delivery
			if err = s.window.awaitRoom(ctx); err == nil && len(held) > 0 {
				d, held[0], held = held[0], delivery{}, held[1:]
			} else if err == nil {
				d, err = s.next(ctx, messages)
			}
			if !yield(d, err) || err != nil {
				return
			}
		}
	}
}

func (s *session) pull(count int) (jetstream.MessagesContext, error) {
	if count == 1 {
		return s.consumer.Messages(jetstream.PullMaxMessages(1), jetstream.PullExpiry(ackWait))
	}
	bytes := max(s.stream.reader().PullBytes, 2*int(s.conn.MaxPayload()))
	// The count is never reached, as in a scan.
	return s.consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(bytes/128, bytes), jetstream.PullExpiry(ackWait))
}

// pace sets how many messages the consumer sends ahead of their acknowledgements.
func (s *session) pace(ctx context.Context, limit int) error {
	wait := ackWait
	if limit > 1 {
		wait = windowAckWait
	}
	if s.config.MaxAckPending == limit && s.config.AckWait == wait {
		return nil
	}
	return s.update(ctx, func(config *jetstream.ConsumerConfig) { config.MaxAckPending, config.AckWait = limit, wait })
}

// unacknowledged returns, in order, the messages that an earlier session was sent and did not finish.
func (s *session) unacknowledged(ctx context.Context) ([]delivery, error) {
	before, err := s.info(ctx)
	if err != nil {
		return nil, err
	}
	s.config, s.delivered = before.Config, before.Delivered.Consumer
	// With a limit of one, the server itself keeps the order.
	if before.NumAckPending == 0 || before.NumAckPending == 1 && s.limit == 1 {
		return nil, nil
	}
	// At its limit a consumer sends nothing new, but still repeats what is overdue.
	err = s.update(ctx, func(config *jetstream.ConsumerConfig) { config.MaxAckPending, config.AckWait = 1, ackWait/6 })
	if err != nil {
		return nil, err
	}
	held := map[uint64]delivery{}
	for {
		missing := before.NumAckPending - len(held)
		batch, err := s.consumer.Fetch(missing, jetstream.FetchMaxWait(time.Second))
		if err != nil {
			return nil, err
		}
		for msg := range batch.Messages() {
			d, err := deliveryOf(msg)
			if err != nil {
				return nil, err
			}
			held[d.Sequence] = d
		}
		after, err := s.info(ctx)
		if err != nil {
			return nil, err
		}
		// A message has expired, or another process is reading.
		if after.NumAckPending != before.NumAckPending || after.Delivered.Stream != before.Delivered.Stream {
			return nil, errStartOver
		}
		if len(held) >= before.NumAckPending {
			s.delivered = after.Delivered.Consumer
			return slices.SortedFunc(maps.Values(held), func(a, b delivery) int { return cmp.Compare(a.Sequence, b.Sequence) }), nil
		}
	}
}

// next waits for the message that follows the last one.
func (s *session) next(ctx context.Context, messages jetstream.MessagesContext) (delivery, error) {
	for overdue := false; ; {
		if s.interrupted() {
			return delivery{}, errStartOver
		}
		msg, err := messages.Next(jetstream.NextMaxWait(ackWait))
		if err == nil {
			d, err := deliveryOf(msg)
			if s.delivered++; err == nil && s.limit > 1 && d.number != s.delivered {
				err = errStartOver
			}
			return d, err
		}
		if !errors.Is(err, nats.ErrTimeout) {
			return delivery{}, s.finalOrStartOver(ctx, err)
		}
		info, err := s.info(ctx)
		if err != nil {
			return delivery{}, s.finalOrStartOver(ctx, err)
		}
		idle := s.window.oldest() == nil
		behind := info.Delivered.Consumer != s.delivered || idle && (info.NumAckPending > 0 || info.NumPending > 0)
		// What was sent just before the server's answer gets one more wait to arrive.
		if behind && overdue {
			return delivery{}, errStartOver
		}
		if overdue = behind; idle {
			s.noteCaughtUp(ctx)
		}
	}
}

func (s *subscriber) info(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	name := s.stream.Log().Stream() + "." + s.Name
	if denied := s.stream.reader().Denial("CONSUMER.MSG.NEXT." + name); denied != nil {
		return nil, denied
	}
	return streams.Request(ctx, s.stream.reader(), "CONSUMER.INFO."+name, s.consumer.Info)
}

// finalOrStartOver keeps an error only if trying again cannot help.
func (s *session) finalOrStartOver(ctx context.Context, err error) error {
	answer, answered := errors.AsType[*jetstream.APIError](err)
	refused := answered && answer.Code == 400 && answer.ErrorCode != jetstream.JSErrCodeConsumerDoesNotExist
	if refused || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, ErrNoLog) || s.stream.reader().Final(ctx, err) {
		return err
	}
	return errStartOver
}
