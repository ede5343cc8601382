package streams

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/wake"
)

const (
	// consumerExpiry is how long the server keeps the consumer of a reader that died.
	consumerExpiry = 30 * time.Second
	// consumerSlots is how many numbered names [Reader.ConsumerName] stands for.
	consumerSlots = 8
)

var (
	// ErrNoStream means that NATS does not have the stream.
	ErrNoStream = errors.New("no such log")
	// ErrDenied means that the NATS login may not make a request.
	ErrDenied = errors.New("permission denied")
)

// Reader reads one stream. It also serves a login that may not open the stream, such as that of one namespace.
type Reader struct {
	JetStream jetstream.JetStream
	Stream    string
	// ConsumerName, if set, is the prefix of the only consumer names that the login may use.
	ConsumerName string
	// Timeout bounds each request.
	Timeout time.Duration
	// PullBytes is how much a scan fetches ahead. It is raised to fit the largest message.
	PullBytes int
}

// Open looks the stream up. It leaves the result's Metadata empty.
func (r Reader) Open(ctx context.Context) (*Stream, error) {
	handle, err := Request(ctx, r, "STREAM.INFO."+r.Stream, func(ctx context.Context) (jetstream.Stream, error) {
		return r.JetStream.Stream(ctx, r.Stream)
	})
	if err != nil {
		return nil, err
	}
	return r.wrap(handle), nil
}

func (r Reader) wrap(handle jetstream.Stream) *Stream {
	// With this set, nats.go would read through any replica, and a follower can be stale.
	handle.CachedInfo().Config.AllowDirect = false
	return &Stream{Stream: handle, reader: r}
}

// Start returns the sequence at which a new consumer starts, whatever its filter.
// That tells any login the log's first sequence, or the one after its last.
func (r Reader) Start(ctx context.Context, filter string, policy jetstream.DeliverPolicy) (uint64, error) {
	return r.start(ctx, jetstream.ConsumerConfig{FilterSubject: filter, DeliverPolicy: policy})
}

func (r Reader) start(ctx context.Context, config jetstream.ConsumerConfig) (uint64, error) {
	consumer, err := r.temporaryConsumer(ctx, config)
	if err != nil {
		return 0, err
	}
	defer r.deleteConsumer(ctx, consumer)
	return consumer.CachedInfo().Delivered.Stream + 1, nil
}

// temporary is the consumer of one scan.
type temporary struct {
	jetstream.Consumer
	// description is unique to this consumer.
	description string
	made        time.Time
}

func (r Reader) temporaryConsumer(ctx context.Context, config jetstream.ConsumerConfig) (temporary, error) {
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, consumerExpiry
	// The server refuses a taken name only if the settings differ.
	config.Description = "decklog-read-" + rand.Text()
	for slot := range consumerSlots {
		if config.Name = config.Description; r.ConsumerName != "" {
			config.Name = r.ConsumerName + "-" + strconv.Itoa(slot)
		}
		// Giving up halfway would leave a consumer that nobody deletes.
		made := time.Now()
		consumer, err := r.createConsumer(context.WithoutCancel(ctx), config)
		if !errors.Is(err, jetstream.ErrConsumerExists) {
			return temporary{Consumer: consumer, description: config.Description, made: made}, err
		}
	}
	return temporary{}, fmt.Errorf("consumers %[1]s-0 to %[1]s-%d are all in use: end another read, or wait %s after one was killed",
		r.ConsumerName, consumerSlots-1, consumerExpiry)
}

// CreateConsumer makes a consumer on the stream. On a long log, that takes as long as warming the blocks that it will read.
func (r Reader) CreateConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := r.createConsumer(ctx, r.warmBefore(ctx, config))
	if err == nil {
		r.warmAhead(ctx, config, consumer.CachedInfo().Delivered.Stream+1, consumer.CachedInfo().NumPending)
	}
	return consumer, err
}

func (r Reader) createConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	api := strings.TrimSuffix("CONSUMER.CREATE."+r.Stream+"."+config.Name+"."+config.FilterSubject, ".")
	return Request(ctx, r, api, func(ctx context.Context) (jetstream.Consumer, error) {
		return r.JetStream.CreateConsumer(ctx, r.Stream, config)
	})
}

// deleteConsumer works after ctx has ended. If it fails, the consumer expires by itself.
func (r Reader) deleteConsumer(ctx context.Context, consumer temporary) {
	if !r.JetStream.Conn().IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	// A numbered name passes to another reader if this one stalls until its consumer expires.
	if r.ConsumerName != "" && time.Since(consumer.made) > consumerExpiry {
		if info, err := consumer.Info(ctx); err != nil || info.Config.Description != consumer.description {
			return
		}
	}
	_ = r.JetStream.DeleteConsumer(ctx, r.Stream, consumer.CachedInfo().Name)
}

// Request calls the JetStream API whose subject ends in api. NATS answers a
// forbidden request only with an error on the connection, so that is watched.
func Request[T any](ctx context.Context, r Reader, api string, call func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	limited, deny := context.WithCancelCause(limited)
	defer deny(nil)
	earlier := r.JetStream.Conn().LastError()
	go func() {
		for wake.Sleep(limited, 5*time.Millisecond, nil) {
			if err := r.denialSince(earlier, api); err != nil {
				deny(err)
			}
		}
	}()
	result, err := call(limited)
	switch cause := context.Cause(limited); {
	case err == nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(cause, ErrDenied):
		err = cause
	case errors.Is(err, jetstream.ErrStreamNotFound):
		err = fmt.Errorf("%w: NATS has no stream %s; check the cluster name and the NATS address, or start a collector", ErrNoStream, r.Stream)
	case lacksJetStream(err):
		err = fmt.Errorf("%s (%w)", noJetStream(r.JetStream), err)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("JetStream did not answer (%w); %s", err, checkServers)
	}
	return result, err
}

func lacksJetStream(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
}

// Denial returns an error if the server last refused the API subject that ends in api, or the inbox.
func (r Reader) Denial(api string) error { return r.denialSince(nil, api) }

// denialSince ignores an earlier refusal of api, because the right may have been granted since.
func (r Reader) denialSince(earlier error, api string) error {
	last := lastDenial(r.JetStream)
	if last == nil {
		return nil
	}
	text := last.Error()
	inbox := r.JetStream.Conn().NewInbox()
	refusedAPI := !errors.Is(last, earlier) && strings.Contains(text, "."+api+`"`)
	if refusedAPI || strings.Contains(text, `Subscription to "`+inbox[:strings.LastIndex(inbox, ".")]) {
		return fmt.Errorf("%w: %w; a login for one namespace must give that namespace, its consumer name and its inbox prefix", ErrDenied, last)
	}
	return nil
}

// lastDenial returns the connection's last error, if that is about a missing permission.
func lastDenial(js jetstream.JetStream) error {
	if last := js.Conn().LastError(); errors.Is(last, nats.ErrPermissionViolation) {
		return last
	}
	return nil
}

// Final reports whether trying again cannot help.
func (r Reader) Final(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, ErrDenied) || r.JetStream.Conn().IsClosed()
}

// Pause waits between two attempts at a read, or until ctx ends.
func Pause(ctx context.Context) { wake.Sleep(ctx, 250*time.Millisecond, nil) }
