package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// The size limits of the feed and the leases in an account that demands one.
const (
	requiredFeedBytes  = 64 << 20
	requiredLeaseBytes = 1 << 20
)

// Setup creates a cluster's streams or brings them to the wanted settings, and returns the log's limits.
func Setup(ctx context.Context, js jetstream.JetStream, cluster string, changes Changes) (Limits, error) {
	ctx, cancel := context.WithTimeout(ctx, 6*RequestTimeout)
	defer cancel()
	var limits Limits
	var err error
	if !changes.NoLog {
		if limits, err = setupLog(ctx, js, subjects.Log(cluster), changes); err != nil {
			return limits, err
		}
	}
	feed := subjects.Sync(cluster)
	existing, err := lookUp(ctx, js, feed.Stream())
	if err != nil {
		return limits, err
	}
	if changes.Replicas != nil {
		limits.Replicas = *changes.Replicas
	} else if changes.NoLog && existing != nil {
		limits.Replicas = existing.Config.Replicas
	}
	limits.Replicas = cmp.Or(limits.Replicas, 1)
	config := syncConfig(feed, limits.Replicas)
	if changes.FeedMaxBytes != nil {
		config.MaxBytes = *changes.FeedMaxBytes
	} else if existing != nil {
		config.MaxBytes = existing.Config.MaxBytes
	}
	if existing != nil && config.MaxBytes > 0 && config.MaxBytes < int64(existing.State.Bytes) {
		return limits, fmt.Errorf("the feed holds %d bytes: give --feed-max-bytes more than that", existing.State.Bytes)
	}
	if _, err := createFeed(ctx, config, js.CreateOrUpdateStream); err != nil {
		return limits, explain(js, "set up stream "+feed.Stream(), err)
	}
	if _, err := createLeases(ctx, leaseConfig(cluster, limits.Replicas), js.CreateOrUpdateKeyValue); err != nil {
		return limits, explain(js, "set up bucket "+leaseBucket(cluster), err)
	}
	return limits, nil
}

// createFeed and createLeases set a size limit only in an account that demands one, because NATS reserves all of it.
func createFeed(ctx context.Context, config jetstream.StreamConfig, create streamCreator) (jetstream.Stream, error) {
	stream, err := create(ctx, config)
	if refused(err, codeMaxBytesRequired) {
		config.MaxBytes = requiredFeedBytes
		return create(ctx, config)
	}
	return stream, err
}

func createLeases(ctx context.Context, config jetstream.KeyValueConfig, create bucketCreator) (jetstream.KeyValue, error) {
	bucket, err := create(ctx, config)
	if refused(err, codeMaxBytesRequired) {
		config.MaxBytes = requiredLeaseBytes
		return create(ctx, config)
	}
	return bucket, err
}

type (
	streamCreator func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)
	bucketCreator func(context.Context, jetstream.KeyValueConfig) (jetstream.KeyValue, error)
)

// lookUp returns nil for a missing stream, and an error for one that is not this release's to change.
func lookUp(ctx context.Context, js jetstream.JetStream, name string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, explain(js, "open stream "+name, err)
	}
	if _, err := record.DecodeStreamMetadata(stream.CachedInfo().Config.Metadata); err != nil {
		return nil, fmt.Errorf("stream %s was left as it is: %w; or choose another --cluster-name", name, err)
	}
	return stream.CachedInfo(), nil
}

func setupLog(ctx context.Context, js jetstream.JetStream, log subjects.Log, changes Changes) (Limits, error) {
	existing, err := lookUp(ctx, js, log.Stream())
	if err != nil {
		return Limits{}, err
	}
	limits, err := changes.apply(existing)
	if err != nil {
		return limits, errors.Join(err, rememberRefusedConsent(ctx, js, existing, changes))
	}
	config := logConfig(log, limits)
	if existing != nil {
		if err := checkPermanent(existing.Config); err != nil {
			return limits, err
		}
		config.Metadata = record.StreamMetadata{
			Format: record.Format, Retention: limits.Retention, ExactFrom: exactFrom(existing, config.MaxAge),
		}.Encode()
		// What the operator set beside decklog's own settings stays.
		config.Placement, config.MaxConsumers = existing.Config.Placement, existing.Config.MaxConsumers
		config.MaxMsgSize, config.ConsumerLimits = existing.Config.MaxMsgSize, existing.Config.ConsumerLimits
		theirs := maps.Clone(existing.Config.Metadata)
		maps.DeleteFunc(theirs, func(key, _ string) bool { return strings.HasPrefix(key, "decklog.") })
		maps.Copy(config.Metadata, theirs)
	}
	changes.remember(config.Metadata)
	if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
		return limits, explain(js, "set up stream "+log.Stream(), err)
	}
	return limits, nil
}

// rememberRefusedConsent uses up a consent that names another retention than the log's.
// The log may get that retention later, and a rollback to the refused revision would then erase records.
func rememberRefusedConsent(ctx context.Context, js jetstream.JetStream, existing *jetstream.StreamInfo, changes Changes) error {
	namesAnother := changes.ShortenFrom != nil && maxAge(*changes.ShortenFrom) != existing.Config.MaxAge
	if !changes.RollbackSafe || changes.Retention == nil || !namesAnother {
		return nil
	}
	config := existing.Config
	config.Metadata[changes.retentionKey()] = "true"
	if _, err := js.UpdateStream(ctx, config); err != nil {
		return explain(js, "note the refused consent in stream "+config.Name, err)
	}
	return nil
}

func shortens(existing *jetstream.StreamInfo, maxAge time.Duration) bool {
	return maxAge > 0 && (existing.Config.MaxAge == 0 || maxAge < existing.Config.MaxAge)
}

// exactFrom returns the moment from which state can be rebuilt once the log has the given max age.
func exactFrom(existing *jetstream.StreamInfo, maxAge time.Duration) time.Time {
	metadata, _ := record.DecodeStreamMetadata(existing.Config.Metadata) // lookUp has checked it.
	now, before := existing.TimeStamp, existing.Config.MaxAge
	switch {
	case maxAge == before:
	case shortens(existing, maxAge):
		// Unchanged objects were not written again as often as the new retention needs.
		if existing.State.Msgs > 0 && now.Sub(existing.State.FirstTime) > maxAge/3 {
			return now
		}
	case existing.State.FirstSeq > 1:
		// A longer retention brings nothing back.
		if horizon := now.Add(before/3 - before); horizon.After(metadata.ExactFrom) {
			return horizon
		}
	}
	return metadata.ExactFrom
}
