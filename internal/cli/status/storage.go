package status

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/record"
)

const (
	day = 24 * time.Hour
	// growthWindow takes in a whole week, as clusters are quieter at weekends.
	growthWindow = 7 * day
	// largeRecord is about the size of the largest object that etcd takes by default.
	largeRecord = 3 << 19
)

// Storage says how much the log holds and how fast it grows. Sizes are before compression, as the limit is.
type Storage struct {
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	Oldest   time.Time `json:"oldest,omitzero"`
	// MaxBytes is 0 and Retention empty if there is no such limit.
	MaxBytes  uint64 `json:"maxBytes,omitempty"`
	Retention string `json:"retention,omitempty"`
	// AccountRoom is how much more the NATS account takes, if it has a limit that the login may see.
	AccountRoom *uint64 `json:"accountRoom,omitempty"`
	// BytesPerDay is the average over the last MeasuredOver.
	BytesPerDay  uint64 `json:"bytesPerDay"`
	MeasuredOver string `json:"measuredOver"`
	// DaysLeft is nil if the log will not reach its limit at this rate.
	DaysLeft *float64 `json:"daysLeft,omitempty"`
	Full     bool     `json:"full"`

	maxAge time.Duration
}

func storage(ctx context.Context, log *history.Log, info history.Info) (*Storage, error) {
	if info.Partial {
		return nil, history.ErrDenied
	}
	now := time.Now()
	since, recent := now.Add(-growthWindow), uint64(0)
	scan := history.Scan{Filter: log.Source.Log().All(), StoredSince: since, To: info.Last, HeadersOnly: true}
	for message, err := range log.Source.Scan(ctx, scan) {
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
		s.Retention, s.maxAge = units.Duration(info.Retention), record.StreamMetadata{Retention: info.Retention}.MaxAge()
	}
	if info.Messages == 0 {
		return s
	}
	s.Oldest = info.FirstStored
	s.BytesPerDay = uint64(s.average() * float64(recent) * float64(day) / float64(over))
	if s.MaxBytes > 0 {
		s.project(s.MaxBytes)
	}
	return s
}

func (s *Storage) average() float64 { return float64(s.Bytes) / float64(max(s.Messages, 1)) }

// project works out when the log reaches a size.
func (s *Storage) project(limit uint64) {
	free, perDay := max(0, float64(limit)-float64(s.Bytes)), float64(s.BytesPerDay)
	// The stream refuses whole messages, so it seldom reaches its limit exactly.
	s.Full = free <= max(2*s.average(), float64(limit)/1000)
	levelsOff := s.maxAge > 0 && perDay*float64(s.maxAge)/float64(day) < float64(limit)
	switch {
	case s.Full:
		s.DaysLeft = new(0.0)
	case perDay > 0 && !levelsOff:
		s.DaysLeft = new(free / perDay)
	}
}

// free returns the room that is left under the limit that binds.
func (s *Storage) free() uint64 {
	switch {
	case s.accountBinds():
		return *s.AccountRoom
	case s.MaxBytes > 0:
		return s.MaxBytes - min(s.MaxBytes, s.Bytes)
	}
	return math.MaxUint64
}

// accountBinds reports whether the account fills up before the log reaches its own limit.
func (s *Storage) accountBinds() bool {
	return s.AccountRoom != nil && (s.MaxBytes == 0 || s.Bytes+*s.AccountRoom < s.MaxBytes)
}

// AddAccount takes the NATS account's storage limit into the forecast, if the login may see it.
func (r *Report) AddAccount(ctx context.Context, source history.Stream) error {
	s := r.Storage
	if s == nil {
		return nil
	}
	room, limited, err := source.Room(ctx)
	if errors.Is(err, history.ErrDenied) {
		r.Hidden = append(r.Hidden, "account")
		return nil
	}
	if limited {
		if s.AccountRoom = &room; s.accountBinds() {
			s.project(s.Bytes + room)
		}
	}
	return err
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
