// Package forward delivers a log's records to an HTTP receiver, at least once
// and in order for each object.
//
// A record is done when the receiver has taken it, or has refused it for good
// and that is noted in JetStream. Every other failure is tried again for ever.
package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// gapsSuffix names the second consumer. Gaps need their own, because a reader
// of one namespace may only create consumers with a single filter.
const gapsSuffix = "-gaps"

// Config says what a [Forwarder] sends, and where.
type Config struct {
	Stream history.Stream
	// Name is that of the durable consumer; see [CheckName].
	Name string
	// Select returns a subscription, less its name, to the records to send.
	// It is called once the log can be read, since types resolve from it.
	Select   func(context.Context, *history.Log) (history.Subscription, error)
	Receiver *Receiver
	Format   Format
	// Parallel is how many requests may be in flight.
	Parallel int
	// NoGaps keeps gap and delayed records from the receiver.
	NoGaps bool
	// MaxBackoff is the longest wait between attempts, unless the receiver asks for more.
	MaxBackoff time.Duration
	Log        zerolog.Logger
	Metrics    prometheus.Registerer
}

// Forwarder is the `decklog forward` service.
type Forwarder struct {
	config  Config
	history *history.Log
	notes   notes
	metrics metrics
	// reading keeps the subscriptions open.
	reading retry.Supervisor
	trouble trouble
	// missing has the fields that were reported as missing from every object.
	missing []string
}

var nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// CheckName reports whether name can be a forwarder's.
func CheckName(name string) error {
	if len(name) > 200 || !nameForm.MatchString(name) {
		return fmt.Errorf("%q cannot name a consumer: use up to 200 letters, digits, - and _, such as siem-shop", name)
	}
	return nil
}

// New returns a forwarder. It touches neither NATS nor the receiver.
func New(config Config) *Forwarder {
	config.Log = config.Log.With().Str("name", config.Name).Logger()
	f := &Forwarder{config: config, metrics: newMetrics(config.Metrics, config.Name)}
	f.history = &history.Log{Source: config.Stream, Warn: f.warn}
	f.notes.consumer, f.notes.reader = config.Name+gapsSuffix, streams.Reader{
		JetStream: config.Stream.JetStream, Stream: config.Stream.Log().Stream(), ConsumerName: config.Stream.ConsumerName,
		Timeout: streams.RequestTimeout,
	}
	f.reading.MaxPause = time.Second
	f.reading.Log = func(err error) { config.Log.Error().Err(err).Msg("cannot read the log; still trying") }
	f.reading.Set(errors.New("not subscribed yet"))
	return f
}

func (f *Forwarder) warn(w history.Warning) {
	if w.Cause == history.Expired {
		f.metrics.overtaken.Inc()
	}
	f.config.Log.Warn().Msg(w.Text)
}

// Ready returns why records are not flowing, or nil.
func (f *Forwarder) Ready() error {
	if !f.config.Stream.JetStream.Conn().IsConnected() {
		return errors.New("not connected to NATS")
	}
	return cmp.Or(f.reading.Err(), f.trouble.current())
}

// Run delivers until ctx ends. It waits out whatever can heal.
func (f *Forwarder) Run(ctx context.Context) error {
	return f.reading.Run(ctx, func(ctx context.Context) error {
		if err := natsconn.Await(ctx, f.config.Stream.JetStream.Conn()); err != nil {
			return err
		}
		switch err := f.subscribe(ctx); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, jetstream.ErrConsumerNotFound):
			return retry.Final(fmt.Errorf("%w; it was deleted along with its position, so start again with --since to leave no hole", err))
		case errors.Is(err, history.ErrSelectionChanged):
			return retry.Final(fmt.Errorf("%w. To go on from its position with the new selection, add --reselect; "+
				"to start over with the current state, choose another --name, or run --remove first", err))
		case f.canHeal(err):
			return err
		default:
			return retry.Final(err)
		}
	})
}

func (f *Forwarder) canHeal(err error) bool {
	for _, passing := range []error{
		history.ErrNoLog, history.ErrDenied, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrReconnectBufExceeded, nats.ErrDisconnected,
	} {
		if errors.Is(err, passing) {
			return true
		}
	}
	answer, ok := errors.AsType[*jetstream.APIError](err)
	return ok && answer.Code == http.StatusServiceUnavailable || !f.config.Stream.JetStream.Conn().IsConnected()
}

// selection resolves what to send.
func (f *Forwarder) selection(ctx context.Context) (history.Subscription, error) {
	s, err := f.config.Select(ctx, f.history)
	s.Name = f.config.Name
	s.Query.WithBefore = f.config.Format.Payload == payload.Change
	s.Query.WithLeaving = s.Query.ObjectsCanLeave()
	return s, err
}

// wantsState is false for a selection of certain changes, which no snapshot is.
func wantsState(q history.Query) bool {
	return q.Users.IsZero() && len(q.Fields) == 0 && (len(q.Types) == 0 || slices.Contains(q.Types, record.Snapshot))
}

// inHand is how many records are read ahead: enough that each lane has its next batches ready.
func (f *Forwarder) inHand() int {
	const batchesAhead, most = 4, 20_000
	if inFlight := f.config.Format.batchSize() * f.config.Parallel; inFlight > 1 {
		return min(inFlight*batchesAhead, most)
	}
	return 1
}

// subscribe runs both subscriptions until one of them fails.
func (f *Forwarder) subscribe(ctx context.Context) error {
	info, err := f.config.Stream.Info(ctx)
	if err != nil {
		return err
	}
	changes, err := f.selection(ctx)
	if err != nil {
		return err
	}
	asked := changes.Query
	if asked.Since.IsZero() && !wantsState(asked) {
		changes.Query.Since.Sequence = info.Last + 1
	}
	_, err = f.notes.reader.ConsumerInfo(ctx, f.config.Name)
	resuming := err == nil
	// A new forwarder subscribes to gaps first, so that none falls between the
	// two starts. Under a name in use it leaves nothing behind if that name is refused.
	order := []history.Subscription{{Name: f.notes.consumer, Query: changes.Query, Gaps: true}, changes}
	if resuming {
		order[0], order[1] = order[1], order[0]
	}

	group, ctx := errgroup.WithContext(ctx)
	requests, stopRequests := withGrace(ctx)
	defer stopRequests()
	queues := newLanes(f.config.Parallel, f.config.Format, func(batch []history.Entry) error { return f.deliver(ctx, requests, batch) })
	bothOpen := make(chan struct{})
	handle := func(ctx context.Context, entry history.Entry, done func(error)) {
		select {
		case <-bothOpen:
		case <-ctx.Done():
			done(ctx.Err())
			return
		}
		if f.config.NoGaps && entry.Address.Section == subjects.Gaps {
			done(nil)
			return
		}
		queues.add(entry, done)
	}
	for _, subscription := range order {
		open, limit := make(chan struct{}), f.inHand()
		if subscription.Gaps {
			limit = 1 // A larger one would have the subscription rewrite the consumer that holds the notes.
		}
		subscription.Ready = func() { close(open) }
		group.Go(func() error { return f.history.SubscribeAsync(ctx, subscription, limit, handle) })
		select {
		case <-open:
		case <-ctx.Done():
			return group.Wait()
		}
	}
	f.announce(ctx, asked, resuming)
	close(bothOpen)
	f.report(ctx, asked)
	return group.Wait()
}

func (f *Forwarder) announce(ctx context.Context, query history.Query, resuming bool) {
	start := "sending the current state, then each change"
	switch {
	case resuming && !query.Since.IsZero():
		start = "resuming where this name stopped; --since counts only for a new name"
	case resuming:
		start = "resuming where this name stopped"
	case !query.Since.IsZero():
		start = "sending each change since " + query.Since.String()
	case !wantsState(query):
		start = "sending the selected changes from now on"
	}
	f.config.Log.Info().Stringer("to", f.config.Receiver).Msg(start)
	if refused, err := f.notes.refusals(ctx); err == nil && len(refused) > 0 {
		f.config.Log.Warn().Uints64("sequences", sequencesOf(refused)).
			Msg("the receiver refused these records earlier; send them again with --resend refused")
	}
	f.reading.Set(nil)
}

// report keeps the metrics and the note for `decklog status` current, until ctx ends.
func (f *Forwarder) report(ctx context.Context, query history.Query) {
	const period = 2 * time.Second
	var causes retry.Causes
	for ctx.Err() == nil {
		f.measure(ctx)
		if err := f.notes.setFailing(ctx, f.trouble.note(period/2)); causes.IsNew(err) && ctx.Err() == nil {
			f.config.Log.Warn().Err(err).Msg("cannot tell `decklog status` how this forwarder is doing; still trying")
		}
		wake.Sleep(ctx, period, nil)
		f.noteMissingFields(query)
	}
}

func (f *Forwarder) noteMissingFields(query history.Query) {
	for _, path := range query.MissingFields() {
		if !slices.Contains(f.missing, path) {
			f.missing = append(f.missing, path)
			f.config.Log.Warn().Msgf("no object so far had the field %s; if you expected it, check its spelling", path)
		}
	}
}
