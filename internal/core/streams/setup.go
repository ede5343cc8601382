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
	"k8s.io/utils/ptr"

	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Changes are what an administrator asks of [Setup]. A nil limit stays as it is.
type Changes struct {
	Retention *time.Duration
	MaxBytes  *int64
	Replicas  *int
	// Shorten allows a retention under which records that are kept now would expire.
	Shorten bool
	// NoLog leaves the audit log out, for an installation that only replicates.
	NoLog bool
}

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
	if _, err := js.CreateOrUpdateStream(ctx, syncConfig(feed, limits.Replicas)); err != nil {
		return limits, explain(js, "set up stream "+feed.Stream(), err)
	}
	if _, err := js.CreateOrUpdateKeyValue(ctx, leaseConfig(cluster, limits.Replicas)); err != nil {
		return limits, explain(js, "set up bucket "+leaseBucket(cluster), err)
	}
	return limits, nil
}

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
		return limits, err
	}
	config := logConfig(log, limits)
	if existing != nil {
		if err := checkPermanent(existing.Config); err != nil {
			return limits, err
		}
		config.Metadata = record.StreamMetadata{Format: record.Format, Retention: limits.Retention, ExactFrom: exactFrom(existing, config.MaxAge)}.Encode()
		// What the operator set beside decklog's own settings stays.
		config.Placement, config.MaxConsumers = existing.Config.Placement, existing.Config.MaxConsumers
		config.MaxMsgSize, config.ConsumerLimits = existing.Config.MaxMsgSize, existing.Config.ConsumerLimits
		theirs := maps.Clone(existing.Config.Metadata)
		maps.DeleteFunc(theirs, func(key, _ string) bool { return strings.HasPrefix(key, "decklog.") })
		maps.Copy(config.Metadata, theirs)
	}
	if _, err := js.CreateOrUpdateStream(ctx, config); err != nil {
		return limits, explain(js, "set up stream "+log.Stream(), err)
	}
	return limits, nil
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

// apply returns the limits that the log is to have. It refuses those that would drop evidence unasked.
func (c Changes) apply(existing *jetstream.StreamInfo) (Limits, error) {
	var before Limits
	if existing != nil {
		metadata, _ := record.DecodeStreamMetadata(existing.Config.Metadata) // lookUp has checked it.
		before = Limits{Retention: metadata.Retention, MaxBytes: max(existing.Config.MaxBytes, 0), Replicas: existing.Config.Replicas}
	}
	after := Limits{
		Retention: ptr.Deref(c.Retention, before.Retention),
		MaxBytes:  ptr.Deref(c.MaxBytes, before.MaxBytes),
		Replicas:  ptr.Deref(c.Replicas, before.Replicas),
	}
	if existing == nil || existing.State.Msgs == 0 {
		return after, nil
	}
	// The stream's own max age is what counts: someone may have raised it by hand.
	if shortens(existing, record.StreamMetadata{Retention: after.Retention}.MaxAge()) && !c.Shorten {
		return after, fmt.Errorf("a retention of %s is shorter than the log's present one, so older records would be erased for good: export what you need, then add --shorten-retention, or give a longer --retention", units.Duration(after.Retention))
	}
	// Some versions of NATS meet a lower limit by dropping the oldest messages; the others stop taking records.
	// The margin covers what is written between this check and the update.
	needed := int64(existing.State.Bytes + existing.State.Bytes/10)
	if lowered := after.MaxBytes > 0 && (before.MaxBytes == 0 || after.MaxBytes < before.MaxBytes); lowered && after.MaxBytes < needed {
		return after, fmt.Errorf("the log holds %d bytes, so a limit of %d would leave no room for new records, and could erase old ones: give --max-bytes at least %d", existing.State.Bytes, after.MaxBytes, needed)
	}
	return after, nil
}
