package history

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

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	requestTimeout = 10 * time.Second
	// consumerLinger is how long the server keeps the consumer of a reader that died.
	consumerLinger = 30 * time.Second
	// consumerSlots is how many numbered names [Stream.ConsumerName] stands for.
	consumerSlots = 8
)

// ErrNoLog means that NATS has no log for the cluster.
var ErrNoLog = errors.New("no such log")

// Stream is the [Source] for a log in JetStream. A scan makes at most one
// consumer at a time, with a single filter, survives reconnections, and deletes its consumer.
type Stream struct {
	JetStream jetstream.JetStream
	// Cluster is the --cluster-name of the collectors.
	Cluster string
	// ConsumerName is for a login that may use only certain consumer names. With
	// "shop", scans use shop-0 to shop-7. If it is empty, names are random.
	ConsumerName string
}

// Log implements [Source].
func (s Stream) Log() subjects.Log { return subjects.Log(s.Cluster) }

// Info implements [Source].
func (s Stream) Info(ctx context.Context) (Info, error) {
	stream, err := s.open(ctx)
	if errors.Is(err, ErrDenied) {
		return s.partialInfo(ctx)
	}
	if err != nil {
		return Info{}, err
	}
	config, state := stream.CachedInfo().Config, stream.CachedInfo().State
	metadata, err := record.DecodeStreamMetadata(config.Metadata)
	if err != nil {
		return Info{}, fmt.Errorf("stream %s cannot be read: %w", config.Name, err)
	}
	return Info{
		First: state.FirstSeq, Last: state.LastSeq, FirstStored: state.FirstTime, LastStored: state.LastTime,
		Retention: metadata.Retention, ExactFrom: metadata.ExactFrom, Messages: state.Msgs, Bytes: state.Bytes, MaxBytes: uint64(max(config.MaxBytes, 0)),
	}, nil
}

func (s Stream) open(ctx context.Context) (jetstream.Stream, error) {
	return request(ctx, s, "STREAM.INFO."+s.Log().Stream(), func(ctx context.Context) (jetstream.Stream, error) {
		return s.JetStream.Stream(ctx, s.Log().Stream())
	})
}

// partialInfo is for a reader of one namespace, who is denied stream info, which can list every subject.
func (s Stream) partialInfo(ctx context.Context) (Info, error) {
	next, err := s.start(ctx, s.Log().Section(subjects.Gaps), jetstream.DeliverNewPolicy)
	if err != nil {
		return Info{}, err
	}
	return Info{Last: next - 1, Partial: true}, nil
}

// start returns the sequence at which a new consumer starts, whatever its filter.
// That tells any login the log's first sequence, or the one after its last.
func (s Stream) start(ctx context.Context, filter string, policy jetstream.DeliverPolicy) (uint64, error) {
	consumer, err := s.temporaryConsumer(ctx, jetstream.ConsumerConfig{FilterSubject: filter, DeliverPolicy: policy})
	if err != nil {
		return 0, err
	}
	defer s.deleteConsumer(ctx, consumer)
	return consumer.CachedInfo().Delivered.Stream + 1, nil
}

// Room returns how many more bytes the log can take before its NATS account is
// full, and false if the account has no limit. The error wraps [ErrDenied] if the login may not ask.
func (s Stream) Room(ctx context.Context) (bytes uint64, limited bool, err error) {
	stream, err := s.open(ctx)
	if err != nil {
		return 0, false, err
	}
	account, err := request(ctx, s, "API.INFO", s.JetStream.AccountInfo)
	if err != nil {
		return 0, false, err
	}
	// Use counts every replica. So does an account's limit, but a tier's counts one.
	replicas := int64(max(stream.CachedInfo().Config.Replicas, 1))
	limit, used := account.Limits.MaxStore, account.Store
	if tier, tiered := account.Tiers["R"+strconv.FormatInt(replicas, 10)]; tiered {
		limit, used = tier.Limits.MaxStore*replicas, tier.Store
	}
	return uint64(max(limit-int64(used), 0) / replicas), limit > 0, nil
}

// temporary is the consumer of one scan.
type temporary struct {
	jetstream.Consumer
	// mark is its description, which no other consumer has.
	mark string
	made time.Time
}

func (s Stream) temporaryConsumer(ctx context.Context, config jetstream.ConsumerConfig) (temporary, error) {
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, consumerLinger
	// The server refuses a taken name only if the settings differ.
	config.Description = "decklog-read-" + rand.Text()
	for slot := range consumerSlots {
		if config.Name = config.Description; s.ConsumerName != "" {
			config.Name = s.ConsumerName + "-" + strconv.Itoa(slot)
		}
		// Giving up halfway would leave a consumer that nobody deletes.
		made := time.Now()
		consumer, err := s.createConsumer(context.WithoutCancel(ctx), config)
		if !errors.Is(err, jetstream.ErrConsumerExists) {
			return temporary{Consumer: consumer, mark: config.Description, made: made}, err
		}
	}
	return temporary{}, fmt.Errorf("consumers %[1]s-0 to %[1]s-%d are all in use: end another read, or wait %s after one was killed", s.ConsumerName, consumerSlots-1, consumerLinger)
}

func (s Stream) createConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	api := strings.TrimSuffix("CONSUMER.CREATE."+s.Log().Stream()+"."+config.Name+"."+config.FilterSubject, ".")
	return request(ctx, s, api, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.JetStream.CreateConsumer(ctx, s.Log().Stream(), config)
	})
}

// deleteConsumer works after ctx has ended. If it fails, the consumer expires by itself.
func (s Stream) deleteConsumer(ctx context.Context, consumer temporary) {
	if !s.JetStream.Conn().IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	// A numbered name passes to another reader if this one stalls until its consumer expires.
	if s.ConsumerName != "" && time.Since(consumer.made) > consumerLinger {
		if info, err := consumer.Info(ctx); err != nil || info.Config.Description != consumer.mark {
			return
		}
	}
	_ = s.JetStream.DeleteConsumer(ctx, s.Log().Stream(), consumer.CachedInfo().Name)
}

// request calls the JetStream API whose subject ends in api. NATS answers a
// forbidden request only with an error on the connection, so that is watched.
func request[T any](ctx context.Context, s Stream, api string, call func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	limited, deny := context.WithCancelCause(limited)
	defer deny(nil)
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for limited.Err() == nil {
			<-ticker.C
			if err := s.denial(api); err != nil {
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
		err = fmt.Errorf("%w: NATS has no stream %s; check the cluster name and the NATS address, or start a collector", ErrNoLog, s.Log().Stream())
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		err = fmt.Errorf("JetStream is not enabled on this NATS server or account (%w); start nats-server with -js", err)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("JetStream did not answer (%w); check that most of the NATS servers are up", err)
	}
	return result, err
}

// denial returns an error if the server last refused the API subject that ends in api, or the inbox.
func (s Stream) denial(api string) error {
	last := s.JetStream.Conn().LastError()
	if !errors.Is(last, nats.ErrPermissionViolation) {
		return nil
	}
	text := last.Error()
	inbox := s.JetStream.Conn().NewInbox()
	if strings.Contains(text, "."+api+`"`) || strings.Contains(text, `Subscription to "`+inbox[:strings.LastIndex(inbox, ".")]) {
		return fmt.Errorf("%w: %w; a login for one namespace must give that namespace, its consumer name and its inbox prefix", ErrDenied, last)
	}
	return nil
}

// final reports whether trying again cannot help.
func (s Stream) final(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, ErrDenied) || s.JetStream.Conn().IsClosed()
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(250 * time.Millisecond):
	}
}
