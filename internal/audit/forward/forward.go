// Package forward delivers a log's records to an HTTP receiver as CloudEvents,
// at least once and in order.
//
// One record is on its way at a time. It is done when the receiver has taken
// it, or has refused it for good and that is noted in JetStream. Every other
// failure is tried again for ever, since the records behind it must wait anyway.
package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
)

// gapsSuffix names the second consumer. Gaps need their own, because a reader
// of one namespace may only create consumers with a single filter.
const gapsSuffix = "-gaps"

// Config says what a [Forwarder] sends, and where.
type Config struct {
	Stream history.Stream
	// Name is that of the durable consumer; see [CheckName].
	Name string
	// Select returns the records to send. It is called once the log can be read, since types resolve from it.
	Select   func(context.Context, *history.Log) (history.Query, error)
	Receiver *Receiver
	// NoGaps keeps gap and delayed records from the receiver.
	NoGaps bool
	// MaxBackoff is the longest wait between attempts, unless the receiver asks for more.
	MaxBackoff time.Duration
	Log        zerolog.Logger
	Metrics    prometheus.Registerer
}

// Forwarder is the `decklog forward` service.
type Forwarder struct {
	config   Config
	history  *history.Log
	refusals refusals
	metrics  metrics
	// turn lets one record through at a time, so a Retry-After holds back gaps too.
	turn sync.Mutex
	// reading keeps the subscriptions open.
	reading retry.Supervisor
	// delivering holds why the receiver takes no records, or nil.
	delivering atomic.Pointer[error]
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
	f.refusals = refusals{js: config.Stream.JetStream, stream: config.Stream.Log().Stream(), consumer: config.Name + gapsSuffix}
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
	if problem := f.delivering.Load(); problem != nil {
		return cmp.Or(f.reading.Err(), *problem)
	}
	return f.reading.Err()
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

// subscribe runs both subscriptions until one of them fails.
func (f *Forwarder) subscribe(ctx context.Context) error {
	if _, err := f.config.Stream.Info(ctx); err != nil {
		return err
	}
	query, err := f.config.Select(ctx, f.history)
	if err != nil {
		return err
	}
	_, err = f.consumerInfo(ctx, f.config.Name)
	resuming := err == nil
	// A new forwarder subscribes to gaps first, so that none falls between the
	// two starts. Under a name in use it leaves nothing behind if that name is refused.
	order := []history.Subscription{{Name: f.config.Name + gapsSuffix, Query: query, Gaps: true}, {Name: f.config.Name, Query: query}}
	if resuming {
		order[0], order[1] = order[1], order[0]
	}

	group, ctx := errgroup.WithContext(ctx)
	bothOpen := make(chan struct{})
	handle := func(ctx context.Context, entry history.Entry) error {
		select {
		case <-bothOpen:
			return f.deliver(ctx, entry)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, subscription := range order {
		open := make(chan struct{})
		subscription.Ready = func() { close(open) }
		group.Go(func() error { return f.history.Subscribe(ctx, subscription, handle) })
		select {
		case <-open:
		case <-ctx.Done():
			return group.Wait()
		}
	}
	f.announce(ctx, query, resuming)
	close(bothOpen)
	for ctx.Err() == nil {
		f.measure(ctx)
		wake.Sleep(ctx, 5*time.Second, nil)
	}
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
	}
	f.config.Log.Info().Stringer("to", f.config.Receiver).Msg(start)
	if refused, err := f.refusals.list(ctx); err == nil && len(refused) > 0 {
		f.config.Log.Warn().Uints64("sequences", sequencesOf(refused)).Msg("the receiver refused these records earlier; send them again with --resend refused")
	}
	f.reading.Set(nil)
}

func (f *Forwarder) consumerInfo(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	return consumerInfo(ctx, f.config.Stream.JetStream, f.config.Stream.Log().Stream(), name)
}

func consumerInfo(ctx context.Context, js jetstream.JetStream, stream, name string) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	consumer, err := js.Consumer(ctx, stream, name)
	if err != nil {
		return nil, fmt.Errorf("read consumer %s: %w", name, err)
	}
	return consumer.CachedInfo(), nil
}
