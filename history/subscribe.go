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

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

const (
	stateKey = streams.StateKey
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
	// Spelling has the parts of the selection that the Query cannot be compared by.
	Spelling Spelling
	// Reselect lets an existing subscription go on from its position with another selection, and no
	// new state. Without it, that is [ErrSelectionChanged]. The namespace, and a single kind or name, can never change.
	Reselect bool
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
// If objects can leave the selection (see [Query.ObjectsCanLeave]), the change
// that takes one out is passed on too, with [Entry.Left] set.
//
// Set [Log.Warn] to hear when records expired before the subscription read them.
//
// The log's source must be a [Stream].
func (l *Log) Subscribe(ctx context.Context, s Subscription, handle func(context.Context, Entry) error) error {
	return l.SubscribeAsync(ctx, s, 1, func(ctx context.Context, entry Entry, done func(error)) { done(handle(ctx, entry)) })
}

// SubscribeAsync is [Log.Subscribe] for a handler that works on several entries
// at once, as one that sends batches does. It still calls handle in order and
// from one goroutine, but does not wait for the result: that is given to done,
// exactly once and from any goroutine. At most limit entries, and 12 MiB, are
// unfinished at a time. An error ends the subscription, and SubscribeAsync
// returns only when every entry's done has been called.
//
// The stored position follows the oldest unfinished entry. So a later call
// repeats that entry and all after it, in order, even those that were done.
func (l *Log) SubscribeAsync(ctx context.Context, s Subscription, limit int, handle func(ctx context.Context, e Entry, done func(error))) error {
	stream, ok := l.Source.(Stream)
	if !ok {
		return errors.New("a durable subscription needs a log in JetStream")
	}
	s.Query.Until, s.Query.Deleted = Moment{}, false
	s.Query.WithLeaving = s.Query.WithLeaving || s.Query.ObjectsCanLeave()
	sub := subscriber{Subscription: s, log: l, stream: stream, limit: max(limit, 1), handle: handle, caller: ctx}
	sub.join = l.joiner(s.Query, true)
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
	log    *Log
	stream Stream
	limit  int
	handle func(context.Context, Entry, func(error))
	// caller is the context for handle, which outlives a session's.
	caller context.Context
	// ackEach is set if an acknowledgement does not cover the messages before it.
	ackEach  bool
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
	s.ackEach = s.config.AckPolicy == jetstream.AckExplicitPolicy
	if s.config.Description != streams.SubscriptionDescription && (s.config.MaxAckPending != 1 || !s.ackEach) {
		return errors.New("that consumer is someone else's, and would not keep records in order: choose another name")
	}
	if err := s.checkSelection(ctx); err != nil {
		return err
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
		Name: s.Name, Durable: s.Name, Description: streams.SubscriptionDescription, FilterSubject: s.filter(),
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: info.Last + 1,
		AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1, AckWait: ackWait,
		Metadata: map[string]string{},
	}
	if !s.Gaps {
		config.Metadata[selectionKey] = s.selection()
	}
	if s.limit > 1 {
		config.AckPolicy = jetstream.AckAllPolicy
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
	if err := s.handleState(ctx, &done); err != nil {
		return errors.Join(err, s.save(ctx, stateKey, strconv.FormatUint(done, 10)))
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

// handleState hands over the part of the state that follows the sequence done, and moves that on.
func (s *subscriber) handleState(ctx context.Context, done *uint64) error {
	reading, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	saved := time.Now()
	w := &window{limit: s.limit, fail: fail, commit: func(slots []*slot) {
		*done = slots[len(slots)-1].sequence
		if time.Since(saved) > time.Second && s.stream.JetStream.Conn().IsConnected() {
			_ = s.save(ctx, stateKey, strconv.FormatUint(*done, 10)) // The next save makes up for it.
			saved = time.Now()
		}
	}}
	for entry, err := range s.stateAfter(reading, *done) {
		if err = cmp.Or(err, w.awaitRoom(reading)); err != nil {
			fail(err)
			break
		}
		entry.Type = record.Snapshot
		place := &slot{sequence: entry.Sequence}
		w.add(place)
		s.handle(ctx, entry, w.handOver(place, &entry))
	}
	w.drain(ctx)
	return context.Cause(reading)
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

// save sets a key of the consumer's metadata, or for "" removes it.
func (s *subscriber) save(ctx context.Context, key, value string) error {
	return s.update(ctx, func(config *jetstream.ConsumerConfig) {
		if config.Metadata[key] = value; value == "" {
			delete(config.Metadata, key)
		}
	})
}

// update changes the consumer's settings. It works after ctx has ended.
func (s *subscriber) update(ctx context.Context, edit func(*jetstream.ConsumerConfig)) error {
	config := s.config
	config.Metadata = map[string]string{}
	maps.Copy(config.Metadata, s.config.Metadata)
	edit(&config)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackWait)
	defer cancel()
	if _, err := s.stream.JetStream.UpdateConsumer(ctx, s.stream.Log().Stream(), config); err != nil {
		return fmt.Errorf("update consumer %s: %w", s.Name, err)
	}
	s.config = config
	return nil
}
