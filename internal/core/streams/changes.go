package streams

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/utils/ptr"

	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/record"
)

// ErrWouldErase is wrapped by the refusal of limits under which records could be lost.
var ErrWouldErase = errors.New("the log was left as it is")

// Changes are what an administrator asks of [Setup]. A nil limit stays as it is.
type Changes struct {
	Retention *time.Duration
	MaxBytes  *int64
	Replicas  *int
	// FeedMaxBytes limits the sync feed.
	FeedMaxBytes *int64
	// Shorten allows a retention under which records that are kept now would expire.
	Shorten bool
	// ShortenFrom allows the same, but only if it is the log's present retention.
	ShortenFrom *time.Duration
	// RollbackSafe has the log remember each limit that it is given. One that comes again is
	// passed over where it would erase records or be refused, whatever consent comes with it.
	RollbackSafe bool
	// NoLog leaves the audit log out, for an installation that only replicates.
	NoLog bool
}

// appliedPrefix starts the stream's metadata keys that remember limits. It is not "decklog.",
// because every release's setup drops the keys with that prefix that it does not know.
const appliedPrefix = "io.decklog.applied."

func (c Changes) retentionKey() string {
	key := appliedPrefix + "retention." + c.Retention.String()
	if c.ShortenFrom != nil {
		key += ".from." + c.ShortenFrom.String()
	}
	return key
}

func (c Changes) maxBytesKey() string { return fmt.Sprint(appliedPrefix, "max-bytes.", *c.MaxBytes) }

// remember notes the wanted limits in a stream's metadata.
func (c Changes) remember(metadata map[string]string) {
	if c.RollbackSafe && c.Retention != nil {
		metadata[c.retentionKey()] = "true"
	}
	if c.RollbackSafe && c.MaxBytes != nil {
		metadata[c.maxBytesKey()] = "true"
	}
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
	repeats := func(key string) bool { return c.RollbackSafe && existing.Config.Metadata[key] != "" }

	// The stream's own max age is what counts: someone may have raised it by hand.
	consents := c.Shorten || c.ShortenFrom != nil && maxAge(*c.ShortenFrom) == existing.Config.MaxAge
	if c.Retention != nil && repeats(c.retentionKey()) && shortens(existing, maxAge(after.Retention)) {
		after.Retention, consents = before.Retention, false
	}
	if shortens(existing, maxAge(after.Retention)) && !consents {
		return after, refuseShorter(after.Retention, existing.Config.MaxAge)
	}

	// Some versions of NATS meet a lower limit by dropping the oldest messages; the others stop taking records.
	// The margin covers what is written between this check and the update.
	needed := int64(existing.State.Bytes + existing.State.Bytes/10)
	lowered := after.MaxBytes > 0 && (before.MaxBytes == 0 || after.MaxBytes < before.MaxBytes)
	if lowered && after.MaxBytes < needed {
		if !repeats(c.maxBytesKey()) {
			return after, fmt.Errorf("%w: it holds %d bytes, so a limit of %d would leave no room for new records, and could erase old ones: "+
				"give --max-bytes at least %d", ErrWouldErase, existing.State.Bytes, after.MaxBytes, needed)
		}
		after.MaxBytes = before.MaxBytes
	}
	return after, nil
}

func refuseShorter(wanted, presentMaxAge time.Duration) error {
	present := "forever"
	if presentMaxAge > 0 {
		present = units.Duration(presentMaxAge - presentMaxAge/3)
	}
	return fmt.Errorf("%w: a retention of %s is shorter than its present one, so older records would be erased for good: "+
		"export what you need, then add --shorten-retention-from %[3]s (in the chart, audit.shortenRetention=%[3]s), or give a longer retention",
		ErrWouldErase, units.Duration(wanted), present)
}

func maxAge(retention time.Duration) time.Duration {
	return record.StreamMetadata{Retention: retention}.MaxAge()
}
