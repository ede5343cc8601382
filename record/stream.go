package record

import (
	"fmt"
	"strconv"
	"time"
)

// Format is the version of the stored format that this release writes.
const Format = 1

const (
	formatKey    = "decklog.format"
	retentionKey = "decklog.retention"
	exactFromKey = "decklog.exact-from"
)

// StreamMetadata is what decklog keeps in a stream's metadata.
type StreamMetadata struct {
	Format int
	// Retention is how far back state can be rebuilt; 0 means for ever. The
	// stream keeps messages half as long again, so that an object's last record
	// before that moment is still there.
	Retention time.Duration
	// ExactFrom is set by a change of retention. Once messages have expired, the
	// state before it may lack objects, even if it lies inside the retention.
	ExactFrom time.Time
}

// Encode returns the entries for the stream's configuration.
func (m StreamMetadata) Encode() map[string]string {
	entries := map[string]string{formatKey: strconv.Itoa(m.Format)}
	if m.Retention > 0 {
		entries[retentionKey] = m.Retention.String()
	}
	if !m.ExactFrom.IsZero() {
		entries[exactFromKey] = m.ExactFrom.UTC().Format(time.RFC3339Nano)
	}
	return entries
}

// MaxAge returns the age at which the stream drops a message, or 0 for never.
func (m StreamMetadata) MaxAge() time.Duration { return m.Retention + m.Retention/2 }

// DecodeStreamMetadata reads a stream's metadata. The error wraps
// [ErrNewerFormat] if a later release made the stream.
func DecodeStreamMetadata(entries map[string]string) (StreamMetadata, error) {
	var m StreamMetadata
	var err error
	if m.Format, err = strconv.Atoi(entries[formatKey]); err != nil || m.Format < 1 {
		return m, fmt.Errorf("its metadata has no %s, so decklog did not make it", formatKey)
	}
	if m.Format > Format {
		return m, fmt.Errorf("format %d was %w", m.Format, ErrNewerFormat)
	}
	if text, set := entries[retentionKey]; set {
		if m.Retention, err = time.ParseDuration(text); err != nil {
			return m, fmt.Errorf("its metadata has a damaged %s: %w", retentionKey, err)
		}
	}
	if text, set := entries[exactFromKey]; set {
		if m.ExactFrom, err = time.Parse(time.RFC3339Nano, text); err != nil {
			return m, fmt.Errorf("its metadata has a damaged %s: %w", exactFromKey, err)
		}
	}
	return m, nil
}
