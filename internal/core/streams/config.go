// Package streams creates, checks and writes decklog's JetStream streams.
package streams

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Limits are the settings that an operator chooses. Zero values mean no limit and one replica.
type Limits struct {
	Retention time.Duration
	MaxBytes  int64
	Replicas  int
}

func logConfig(log subjects.Log, limits Limits) jetstream.StreamConfig {
	metadata := record.StreamMetadata{Format: record.Format, Retention: limits.Retention}
	return jetstream.StreamConfig{
		Name:        log.Stream(),
		Description: "decklog audit log",
		Subjects:    []string{log.All()},
		Storage:     jetstream.FileStorage,
		Compression: jetstream.S2Compression,
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
		DenyPurge:   true,
		MaxAge:      metadata.MaxAge(),
		MaxBytes:    limits.MaxBytes,
		Replicas:    limits.Replicas,
		RePublish:   &jetstream.RePublish{Source: log.All(), Destination: log.Live()},
		Metadata:    metadata.Encode(),
	}
}

func syncConfig(feed subjects.Sync, replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              feed.Stream(),
		Description:       "decklog sync feed: the latest state that the replicator needs",
		Subjects:          []string{feed.All()},
		Storage:           jetstream.FileStorage,
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew, // Under a size limit, a dropped entry would read as a deleted object.
		Replicas:          replicas,
		Metadata:          record.StreamMetadata{Format: record.Format}.Encode(),
	}
}

// leaseBucket names the KV bucket through which a cluster's collectors share their work.
func leaseBucket(cluster string) string { return "DECKLOG_LEASES_" + cluster }

func leaseConfig(cluster string, replicas int) jetstream.KeyValueConfig {
	return jetstream.KeyValueConfig{
		Bucket:      leaseBucket(cluster),
		Description: "decklog collectors that are alive",
		// Collectors judge expiry by their own clocks; this only clears away dead keys.
		TTL:      30 * time.Second,
		Storage:  jetstream.FileStorage,
		Replicas: replicas,
	}
}

// rule is a setting under which the log could lose or misfile records.
type rule struct {
	broken bool
	fault  string
}

func checkRules(stream, remedy string, rules []rule) error {
	var faults []string
	for _, rule := range rules {
		if rule.broken {
			faults = append(faults, rule.fault)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("stream %s has settings that break decklog's guarantees: %s; %s, or choose another --cluster-name",
		stream, strings.Join(faults, ", "), remedy)
}

// checkPermanent refuses the settings that NATS lets nobody change back.
func checkPermanent(config jetstream.StreamConfig) error {
	return checkRules(config.Name, "NATS cannot change that, so archive the stream and start a new log as docs/storage.md describes", []rule{
		{config.Storage != jetstream.FileStorage, "it is kept in memory"},
		{config.Retention == jetstream.WorkQueuePolicy, "it is a work queue"},
		{config.AllowMsgTTL, "it lets messages set their own expiry"},
		{config.PersistMode == jetstream.AsyncPersistMode, "it acknowledges messages before it writes them"},
		{config.Sealed, "it takes no more messages"},
	})
}

// checkLog refuses a stream that is not fit to be written.
func checkLog(log subjects.Log, config jetstream.StreamConfig, metadata record.StreamMetadata) error {
	if err := checkPermanent(config); err != nil {
		return err
	}
	return checkRules(config.Name, "run `decklog setup` to correct them", []rule{
		{config.Retention != jetstream.LimitsPolicy, "it drops what consumers have read"},
		{config.Discard != jetstream.DiscardNew, "it discards old records when full"},
		{config.MaxMsgsPerSubject > 0, "it limits messages per subject"},
		{!config.DenyDelete, "it allows deleting messages"},
		{!config.DenyPurge, "it allows purging"},
		{config.AllowRollup, "it allows roll-ups"},
		{config.NoAck, "it acknowledges nothing"},
		{config.SubjectTransform != nil, "it rewrites subjects"},
		{config.Mirror != nil || len(config.Sources) > 0, "it takes messages from another stream"},
		{!slices.Contains(config.Subjects, log.All()), "it does not listen on " + log.All()},
		{config.MaxAge != metadata.MaxAge(),
			fmt.Sprintf("its max age of %s does not go with its retention of %s", config.MaxAge, metadata.Retention)},
	})
}
