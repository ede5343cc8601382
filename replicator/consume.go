package replicator

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/subjects"
)

const (
	durableName = feed.Consumer
	// ackWait is how soon another replica gets the messages of one that died.
	ackWait = 10 * time.Second

	olderCollector = "the collector is too old to put Reflector's and mittwald's objects in the sync feed, " +
		"so their changes are missed: upgrade it"
)

// follow reads the feed and takes work from it until something fails. NATS may
// have lost messages by then, or the whole stream, so each call starts afresh.
func (r *Replicator) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := streams.OpenSync(ctx, r.js, r.feed)
	if err != nil {
		return err
	}
	work, err := r.openDurable(ctx, stream)
	if err != nil {
		return err
	}
	r.view.reset()
	if err := r.readFeed(ctx, stream, false); err != nil {
		return err
	}
	r.view.setLoaded()
	var reading sync.WaitGroup
	defer reading.Wait()
	defer cancel(nil)
	reading.Go(func() { cancel(r.readFeed(ctx, stream, true)) })
	r.attempts.forgetWrites()
	// unacknowledged has as its keys the messages whose work is queued or under way.
	var unacknowledged sync.Map
	reading.Go(func() { extendDeadlines(ctx, &unacknowledged) })
	consuming, err := work.Consume(func(msg jetstream.Msg) { r.take(ctx, msg, &unacknowledged) }, jetstream.PullMaxMessages(128))
	if err != nil {
		return fmt.Errorf("cannot take work from consumer %s: %w", durableName, err)
	}
	defer consuming.Stop()

	r.log.Info().Int("sources", r.sweep()).Msg("replicating")
	r.feedReader.Set(nil)
	warned := false
	created := work.CachedInfo().Created
	sweeps, checks := time.Tick(r.sweepInterval), time.Tick(2*time.Second)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-consuming.Closed():
			return fmt.Errorf("consumer %s was deleted", durableName)
		case <-sweeps:
			r.sweep()
		case <-checks:
			if err := r.checkDurable(ctx, work, created); err != nil {
				return err
			}
			lacking := r.view.lacksDialects()
			if lacking && !warned {
				r.log.Warn().Msg(olderCollector)
			}
			warned = lacking
		}
	}
}

// extendDeadlines keeps NATS from delivering a message again while this replica is alive and working on it.
func extendDeadlines(ctx context.Context, unacknowledged *sync.Map) {
	for wake.Sleep(ctx, ackWait/4, nil) {
		for msg := range unacknowledged.Range {
			_ = msg.(jetstream.Msg).InProgress() // If it is lost, the message comes again and finds little to do.
		}
	}
}

func (r *Replicator) openDurable(ctx context.Context, stream *streams.Stream) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	work, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: durableName, Description: "decklog replicators", FilterSubject: r.feed.Objects(),
		// The sweep covers whatever came before.
		DeliverPolicy: jetstream.DeliverNewPolicy,
		AckWait:       ackWait, MaxAckPending: 20000,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot create consumer %s on stream %s: %w; check the NATS login's permissions", durableName, r.feed.Stream(),
			err)
	}
	return work, nil
}

func (r *Replicator) checkDurable(ctx context.Context, work jetstream.Consumer, created time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	info, err := work.Info(ctx)
	if err != nil {
		return fmt.Errorf("cannot read consumer %s: %w", durableName, err)
	}
	if !info.Created.Equal(created) {
		return fmt.Errorf("consumer %s was made anew", durableName)
	}
	r.lag.Store(info.NumPending + uint64(info.NumAckPending))
	return nil
}

// readFeed gives the view the messages that it lacks. With follow, it then waits for more.
func (r *Replicator) readFeed(ctx context.Context, stream *streams.Stream, follow bool) error {
	scan := streams.Scan{Filters: []string{r.feed.Objects()}, From: r.view.position() + 1, Follow: follow}
	return stream.Read(ctx, scan, func(m streams.Message) bool {
		// The replica that takes a bad message as work reports it.
		entry, _ := feed.Decode(r.feed, m.Subject, m.Data)
		r.view.apply(entry, m.Sequence)
		return true
	})
}

// take turns a message into work, and acknowledges it once that has been tried.
func (r *Replicator) take(ctx context.Context, msg jetstream.Msg, unacknowledged *sync.Map) {
	meta, err := msg.Metadata()
	if err != nil || !r.view.await(ctx, meta.Sequence.Stream) && ctx.Err() != nil {
		return
	}
	var sources []plan.Ref
	entry := r.view.entryAt(meta.Sequence.Stream)
	if entry == nil {
		entry, err = feed.Decode(r.feed, msg.Subject(), msg.Data())
	}
	if err != nil {
		sources = r.routeBad(msg.Subject(), err)
	} else {
		sources = r.route(entry)
	}
	var left atomic.Int32
	left.Store(int32(len(sources)) + 1)
	done := func() {
		if left.Add(-1) == 0 {
			unacknowledged.Delete(msg)
			_ = msg.Ack() // If it is lost, the message comes again and finds nothing to do.
		}
	}
	if len(sources) > 0 {
		unacknowledged.Store(msg, true)
	}
	for _, source := range sources {
		r.fresh.addThen(source, done)
	}
	done()
}

// route returns the sources that an entry gives reason to reconcile.
func (r *Replicator) route(entry *feed.Entry) []plan.Ref {
	sources := append(r.view.affected(entry), r.view.affectedGenerated(entry)...)
	for _, source := range sources {
		// Whatever made that namespace fail may have changed.
		r.attempts.retryNow(source, entry.Namespace, time.Now())
	}
	r.queueRemote(refOf(entry))
	return sources
}

// routeBad reports a message that cannot be read, and returns the object that its subject names.
func (r *Replicator) routeBad(subject string, cause error) []plan.Ref {
	r.metrics.badMessages.Inc()
	r.log.Warn().Err(cause).Str("subject", subject).Msg("ignored a message of the sync feed; only collectors should publish there")
	tokens := strings.Split(subject, ".")
	tokens = tokens[len(tokens)-3:]
	name, _ := subjects.Unescape(tokens[2])
	ref := plan.Ref{Kind: feed.Kind(tokens[0]), Namespace: tokens[1], Name: name}
	if !ref.Valid() {
		return nil
	}
	r.badMessages.Store(ref, true)
	return []plan.Ref{ref}
}

// sweep queues every source, and every absent one that a copy names. It returns how many.
func (r *Replicator) sweep() int {
	sources := r.view.sweep()
	for _, source := range sources {
		r.fresh.Add(source)
		r.queueRemote(source)
	}
	// Reconciling a source that is gone drops what is remembered about it.
	for _, source := range r.attempts.sources() {
		r.fresh.Add(source)
	}
	for _, remote := range r.remotes {
		remote.sweeps.Add(plan.Ref{})
	}
	return len(sources)
}
