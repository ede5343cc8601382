package status

import (
	"context"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/units"
	"github.com/decklog/decklog/record"
)

const (
	day = 24 * time.Hour
	// growthWindow takes in a whole week, as clusters are quieter at weekends.
	growthWindow = 7 * day
)

// Storage says how much the log holds and how fast it grows. Sizes are before compression, as the limit is.
type Storage struct {
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	Oldest   time.Time `json:"oldest,omitzero"`
	// MaxBytes is 0 and Retention empty if there is no such limit.
	MaxBytes  uint64 `json:"maxBytes,omitempty"`
	Retention string `json:"retention,omitempty"`
	// BytesPerDay is the average over the last MeasuredOver.
	BytesPerDay  uint64 `json:"bytesPerDay"`
	MeasuredOver string `json:"measuredOver"`
	// DaysLeft is nil if the log will not reach its limit at this rate.
	DaysLeft *float64 `json:"daysLeft,omitempty"`
	Full     bool     `json:"full"`
}

func storage(ctx context.Context, log *history.Log, info history.Info) (*Storage, error) {
	if info.Partial {
		return nil, history.ErrDenied
	}
	now := time.Now()
	since, recent := now.Add(-growthWindow), uint64(0)
	for message, err := range log.Source.Scan(ctx, history.Scan{Filter: log.Source.Log().All(), StoredSince: since, To: info.Last, HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		if !message.Stored.Before(since) {
			recent = info.Last - message.Sequence + 1
			break
		}
	}
	return forecast(info, recent, min(growthWindow, now.Sub(info.FirstStored))), nil
}

// forecast assumes that the recent messages, stored over the given time, are of average size.
func forecast(info history.Info, recent uint64, over time.Duration) *Storage {
	over = max(over, time.Second)
	s := &Storage{Messages: info.Messages, Bytes: info.Bytes, MaxBytes: info.MaxBytes, MeasuredOver: units.Duration(roughly(over))}
	if info.Retention > 0 {
		s.Retention = units.Duration(info.Retention)
	}
	if info.Messages == 0 {
		return s
	}
	s.Oldest = info.FirstStored
	average := float64(info.Bytes) / float64(info.Messages)
	perDay := average * float64(recent) * float64(day) / float64(over)
	s.BytesPerDay = uint64(perDay)
	if info.MaxBytes == 0 {
		return s
	}
	free := max(0, float64(info.MaxBytes)-float64(info.Bytes))
	// The stream refuses whole messages, so it seldom reaches its limit exactly.
	s.Full = free < max(2*average, float64(info.MaxBytes)/1000)
	maxAge := record.StreamMetadata{Retention: info.Retention}.MaxAge()
	levelsOff := maxAge > 0 && perDay*float64(maxAge)/float64(day) < float64(info.MaxBytes)
	switch {
	case s.Full:
		s.DaysLeft = new(0.0)
	case perDay > 0 && !levelsOff:
		s.DaysLeft = new(free / perDay)
	}
	return s
}

// roughly keeps only a duration's largest unit.
func roughly(d time.Duration) time.Duration {
	for _, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if d >= unit {
			return d.Truncate(unit)
		}
	}
	return 0
}
