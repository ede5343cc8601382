package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// stateKey, in a consumer's metadata, is there until the state has been
	// handled. It holds the sequence of the last record of it that was.
	stateKey = "decklog.state-after"
	// sinceKey holds the time before which a subscription wants nothing.
	sinceKey = "decklog.since"
	// ackWait is how soon a record goes to another subscriber when its own has died.
	ackWait = 3 * time.Second
)

// Subscription describes a durable subscription.
type Subscription struct {
	// Name is that of the durable JetStream consumer, which keeps the position.
	Name string
	// Query selects the records. If its Since is zero, a new subscription
	// starts with the current state; otherwise it starts with the changes from
	// then on. An existing one resumes. Until is ignored.
	Query Query
	// Gaps subscribes to the gap and delayed records of the query's kinds
	// instead of to manifests. They have a filter, and so need a Name, of their own.
	Gaps bool
	// Ready, if set, is called once the consumer exists.
	Ready func()
}

// Subscribe calls handle with the current state and then with each change, one
// at a time and in order, with no hole and no repeat between the two. Entries
// of the state have the type [record.Snapshot] and are otherwise each object's
// last record.
//
// An entry is done once handle returns nil, however long that takes. Subscribe
// outlasts outages of NATS, and returns when ctx ends or handle fails. A later
// call with the same name goes on from the first entry that was not done. After
// a crash it may repeat the last entry, or the last second's worth of the state.
//
// Set [Log.Warn] to hear when records expired before the subscription read them.
//
// The log's source must be a [Stream].
func (l *Log) Subscribe(ctx context.Context, s Subscription, handle func(context.Context, Entry) error) error {
	stream, ok := l.Source.(Stream)
	if !ok {
		return errors.New("a durable subscription needs a log in JetStream")
	}
	s.Query.Until, s.Query.Deleted = Moment{}, false
	sub := subscriber{Subscription: s, log: l, stream: stream, handle: handle, join: l.joiner(s.Query, true)}
	if err := sub.open(ctx); err != nil {
		return fmt.Errorf("subscribe as %s: %w", s.Name, err)
	}
	if err := sub.checkExpiry(ctx); err != nil {
		return fmt.Errorf("subscribe as %s: %w", s.Name, err)
	}
	if s.Ready != nil {
		s.Ready()
	}
	if err := sub.sendState(ctx); err != nil {
		return err
	}
	return sub.sendChanges(ctx)
}

// subscriber splits the log at the sequence where its consumer starts. The
// state is rebuilt as of just before it, so the two parts meet exactly, even
// across restarts. JetStream's own last-per-subject delivery would include
// deleted objects, and forgets its list when the server restarts.
type subscriber struct {
	Subscription
	log      *Log
	stream   Stream
	handle   func(context.Context, Entry) error
	join     *joiner
	consumer jetstream.Consumer
	config   jetstream.ConsumerConfig
	position position
}

func (s *subscriber) filter() string {
	if s.Gaps {
		return s.stream.Log().Gap(s.Query.object().Kind)
	}
	return s.stream.Log().Filter(s.Query.object())
}

func (s *subscriber) open(ctx context.Context) (err error) {
	name := s.stream.Log().Stream()
	api := "CONSUMER.INFO." + name + "." + s.Name
	s.consumer, err = streams.Request(ctx, s.stream.reader(), api, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.stream.JetStream.Consumer(ctx, name, s.Name)
	})
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		s.consumer, err = s.create(ctx)
	}
	if err != nil {
		return err
	}
	s.config, s.position = s.consumer.CachedInfo().Config, positionOf(s.consumer.CachedInfo())
	if s.config.FilterSubject != s.filter() {
		return fmt.Errorf("that consumer reads %s, not %s: choose another name, or the same selection as before", cmp.Or(s.config.FilterSubject, "other subjects"), s.filter())
	}
	if s.config.MaxAckPending != 1 || s.config.AckPolicy != jetstream.AckExplicitPolicy {
		return errors.New("that consumer is someone else's, and would not keep records in order: choose another name")
	}
	s.Query.Since = Moment{}
	if since, set := s.config.Metadata[sinceKey]; set {
		s.Query.Since.Time, err = time.Parse(time.RFC3339Nano, since)
	}
	return err
}

func (s *subscriber) create(ctx context.Context) (jetstream.Consumer, error) {
	info, err := s.stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	config := jetstream.ConsumerConfig{
		Name: s.Name, Durable: s.Name, Description: "decklog subscription", FilterSubject: s.filter(),
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: info.Last + 1,
		// With more than one in flight, a record that is sent again arrives after later ones.
		AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1, AckWait: ackWait,
		Metadata: map[string]string{},
	}
	since := s.Query.Since
	oldest := info.FirstStored
	if info.Messages == 0 {
		oldest = time.Now()
	}
	if !s.Gaps && !since.IsZero() && info.First > 1 && since.Sequence < info.First && since.Time.Before(oldest) {
		s.log.warn(Warning{Cause: Expired, Namespace: s.Query.Namespace, To: oldest, Text: fmt.Sprintf(
			"subscription %s cannot start at %s: records from before %s have expired", s.Name, since, stamp(oldest))})
	}
	switch {
	case since.Sequence != 0:
		config.OptStartSeq = since.Sequence
	case !since.IsZero():
		config.Metadata[sinceKey] = since.Time.Format(time.RFC3339Nano)
		for r, err := range s.log.Records(ctx, Scan{Filter: s.filter(), To: info.Last, StoredSince: since.Time.Add(-clockSlack), HeadersOnly: true}) {
			if err != nil {
				return nil, err
			}
			if since.reachedBy(&r) {
				config.OptStartSeq = min(r.Sequence, config.OptStartSeq)
				break
			}
		}
	case !s.Gaps && info.Last > 0:
		config.Metadata[stateKey] = "0"
	}
	return s.stream.reader().CreateConsumer(ctx, config)
}

func (s *subscriber) sendState(ctx context.Context) error {
	text, pending := s.config.Metadata[stateKey]
	if !pending {
		return nil
	}
	done, _ := strconv.ParseUint(text, 10, 64) // A damaged position sends the whole state again.
	saved := time.Now()
	for entry, err := range s.stateAfter(ctx, done) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			entry.Type = record.Snapshot
			err = s.handle(ctx, entry)
		}
		if err != nil {
			return errors.Join(err, s.save(ctx, stateKey, strconv.FormatUint(done, 10)))
		}
		if done = entry.Sequence; time.Since(saved) > time.Second && s.stream.JetStream.Conn().IsConnected() {
			_ = s.save(ctx, stateKey, strconv.FormatUint(done, 10)) // The next save makes up for it.
			saved = time.Now()
		}
	}
	// The state must never be sent again after a change has been.
	for {
		err := s.save(ctx, stateKey, "")
		if err == nil || s.stream.reader().Final(ctx, err) || errors.Is(err, jetstream.ErrConsumerDoesNotExist) {
			return err
		}
		streams.Pause(ctx)
	}
}

// stateAfter yields the part of the state whose records follow a sequence, through outages.
func (s *subscriber) stateAfter(ctx context.Context, done uint64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for {
			records, err := s.log.stateRecords(ctx, s.Query, Moment{Sequence: s.config.OptStartSeq - 1})
			records = slices.DeleteFunc(records, func(r record.Record) bool { return r.Sequence <= done })
			for entry, failure := range s.log.entries(ctx, s.Query.snapshotsOnly(), s.log.stateJoiner(s.Query, records), each(records)) {
				if failure != nil {
					err = failure
				} else if done = entry.Sequence; !yield(entry, nil) {
					return
				}
			}
			if err == nil {
				return
			}
			if s.join.hopeless(ctx, err) {
				yield(Entry{}, err)
				return
			}
			streams.Pause(ctx)
		}
	}
}

// save sets a key of the consumer's metadata, or for "" removes it. It works after ctx has ended.
func (s *subscriber) save(ctx context.Context, key, value string) error {
	config := s.config
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, s.config.Metadata)
	if config.Metadata[key] = value; value == "" {
		delete(config.Metadata, key)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
	defer cancel()
	if _, err := s.stream.JetStream.UpdateConsumer(ctx, s.stream.Log().Stream(), config); err != nil {
		return fmt.Errorf("save the position of %s: %w", s.Name, err)
	}
	return nil
}

func (s *subscriber) sendChanges(ctx context.Context) error {
	for ctx.Err() == nil {
		msg, err := s.next(ctx)
		if err != nil {
			return fmt.Errorf("subscription %s: %w", s.Name, err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if m := streams.MessageOf(msg, meta); s.arrive(ctx, m) {
			if err := s.send(ctx, msg, m); err != nil {
				_ = msg.Nak() // Otherwise it comes again after ackWait.
				_ = s.stream.JetStream.Conn().FlushTimeout(time.Second)
				return err
			}
			s.position.sequence, s.position.done = m.Sequence, m
		}
		ackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
		_ = msg.DoubleAck(ackCtx)
		cancel()
	}
	return ctx.Err()
}

// next waits for a message, through outages.
func (s *subscriber) next(ctx context.Context) (jetstream.Msg, error) {
	name := s.stream.Log().Stream() + "." + s.Name
	for ctx.Err() == nil {
		wait, cancel := context.WithTimeout(ctx, ackWait)
		msg, err := s.consumer.Next(jetstream.FetchContext(wait))
		cancel()
		if err == nil {
			return msg, nil
		}
		if denied := s.stream.reader().Denial("CONSUMER.MSG.NEXT." + name); denied != nil {
			return nil, denied
		}
		if !errors.Is(err, nats.ErrTimeout) {
			streams.Pause(ctx)
		}
		_, err = streams.Request(ctx, s.stream.reader(), "CONSUMER.INFO."+name, s.consumer.Info)
		if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, ErrNoLog) || err != nil && s.stream.reader().Final(ctx, err) {
			return nil, err
		}
		if err == nil {
			s.noteCaughtUp(ctx)
		}
	}
	return nil, ctx.Err()
}

func (s *subscriber) send(ctx context.Context, msg jetstream.Msg, m Message) error {
	r, err := s.log.decode(m)
	if errors.Is(err, record.ErrForeign) {
		return nil
	}
	if err != nil {
		return err
	}
	defer keepAlive(msg)()
	if r.Address.Section == subjects.Gaps {
		if !s.Query.hasKind(r.Address.Object.Kind) || !s.Query.Since.reachedBy(&r) {
			return nil
		}
		return s.handle(ctx, Entry{Record: r})
	}
	for entry, err := range s.log.entries(ctx, s.Query, s.join, each([]record.Record{r})) {
		if err != nil {
			return err
		}
		return s.handle(ctx, entry)
	}
	return nil
}

// keepAlive tells the server that msg is being worked on, until stop is called.
func keepAlive(msg jetstream.Msg) (stop func()) {
	working, stop := context.WithCancel(context.Background())
	go func() {
		for wake.Sleep(working, ackWait/3, nil) {
			_ = msg.InProgress() // If this is lost, the repeat is recognised.
		}
	}()
	return stop
}
