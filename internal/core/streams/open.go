package streams

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// RequestTimeout bounds each request to JetStream.
const RequestTimeout = 5 * time.Second

// Stream is an open stream whose reads go to its leader.
type Stream struct {
	jetstream.Stream
	reader Reader
	// Metadata is as it was when the stream was opened.
	Metadata record.StreamMetadata
}

// OpenLog opens a cluster's log for writing. It creates a missing stream, and never changes one.
func OpenLog(ctx context.Context, js jetstream.JetStream, log subjects.Log) (*Stream, error) {
	stream, err := open(ctx, js, logConfig(log, Limits{}), js.CreateStream)
	if err != nil {
		return nil, err
	}
	if err := checkLog(log, stream.CachedInfo().Config, stream.Metadata); err != nil {
		return nil, err
	}
	return stream, nil
}

// OpenSync opens a cluster's sync feed. It creates a missing stream, and never changes one.
func OpenSync(ctx context.Context, js jetstream.JetStream, feed subjects.Sync) (*Stream, error) {
	return open(ctx, js, syncConfig(feed, 0), func(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
		return createFeed(ctx, config, js.CreateStream)
	})
}

// OpenLeases opens the collectors' lease bucket, and creates it if it is missing.
func OpenLeases(ctx context.Context, js jetstream.JetStream, cluster string) (jetstream.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	bucket, err := js.KeyValue(ctx, leaseBucket(cluster))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = createLeases(ctx, leaseConfig(cluster, 0), js.CreateKeyValue)
	}
	if err != nil {
		return nil, explain(js, "open bucket "+leaseBucket(cluster), err)
	}
	return bucket, nil
}

// newReader fetches little ahead, because a collector runs several scans at once in little memory.
func newReader(js jetstream.JetStream, stream string) Reader {
	return Reader{JetStream: js, Stream: stream, Timeout: RequestTimeout, PullBytes: 256 << 10}
}

func open(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, create streamCreator) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	reader := newReader(js, config.Name)
	stream, err := reader.Open(ctx)
	if errors.Is(err, ErrNoStream) {
		created, err := create(ctx, config)
		if err != nil {
			return nil, fmt.Errorf("%w; `decklog setup` creates it under an administrator's login",
				explain(js, "create the missing stream "+config.Name, err))
		}
		stream = reader.wrap(created)
	} else if err != nil {
		return nil, explain(js, "open stream "+config.Name, err)
	}
	if stream.Metadata, err = record.DecodeStreamMetadata(stream.CachedInfo().Config.Metadata); err != nil {
		return nil, fmt.Errorf("stream %s cannot be used: %w; or choose another --cluster-name", config.Name, err)
	}
	return stream, nil
}

func explain(js jetstream.JetStream, action string, err error) error {
	switch denial := lastDenial(js); {
	case lacksJetStream(err):
		return fmt.Errorf("cannot %s: %s", action, noJetStream(js))
	case refused(err, codeMaxBytesRequired):
		return fmt.Errorf("cannot %s: this NATS account demands a size limit; give --max-bytes (in the chart, audit.maxBytes)", action)
	case refused(err, codeReplicasNeedCluster):
		return fmt.Errorf("cannot %s: this NATS server is not part of a cluster, so it holds one replica only; leave out --replicas", action)
	case refused(err, codeStorageExceeded):
		return fmt.Errorf("cannot %s: NATS has not that much storage to reserve; "+
			"lower --max-bytes or --feed-max-bytes, or raise the server's max_file_store", action)
	case denial != nil && (errors.Is(err, ErrDenied) || errors.Is(err, context.DeadlineExceeded)):
		return fmt.Errorf("cannot %s: %w; use a NATS login that has this permission", action, denial)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, jetstream.ErrNoStreamResponse), refused(err, codeUnavailable):
		return fmt.Errorf("cannot %s: JetStream did not answer; %s", action, checkServers)
	}
	return fmt.Errorf("cannot %s: %w", action, err)
}

func noJetStream(js jetstream.JetStream) string {
	if domain := js.Options().Domain; domain != "" {
		return fmt.Sprintf("no JetStream answers in domain %q; check --nats-js-domain, and the leaf node's connection", domain)
	}
	return "JetStream is not enabled on this NATS server or account; start nats-server with -js, or name another's with --nats-js-domain"
}

func refused(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}

// InspectLog opens a cluster's log for reading, whatever its settings are. It creates nothing.
func InspectLog(ctx context.Context, js jetstream.JetStream, log subjects.Log) (*Stream, error) {
	stream, err := newReader(js, log.Stream()).Open(ctx)
	if errors.Is(err, ErrNoStream) {
		return nil, fmt.Errorf("there is no stream %s on this NATS server: check --nats-url and --cluster-name", log.Stream())
	}
	if err != nil {
		return nil, explain(js, "open stream "+log.Stream(), err)
	}
	stream.Metadata, err = record.DecodeStreamMetadata(stream.CachedInfo().Config.Metadata)
	if errors.Is(err, record.ErrNewerFormat) {
		return nil, fmt.Errorf("stream %s: %w", log.Stream(), err)
	}
	return stream, nil
}
