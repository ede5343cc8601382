package history

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
)

// heartbeatWindow holds a heartbeat of each collector that was alive at its end.
const heartbeatWindow = 3 * time.Minute

// Collector is a collector's last sign of life.
type Collector struct {
	record.Heartbeat
	Seen time.Time `json:"seen"`
	// Alive is false if it has stopped, or its next heartbeat is overdue.
	Alive bool `json:"alive"`
}

// Collectors returns the collectors that wrote last, by name.
func (l *Log) Collectors(ctx context.Context) ([]Collector, error) {
	last, err := l.lastHeartbeats(ctx, heartbeatWindow, func(signOfLife) {})
	var collectors []Collector
	for _, beat := range last {
		collectors = append(collectors, Collector{
			Heartbeat: record.Heartbeat{Collector: beat.Collector, Version: beat.Version, Next: beat.Next},
			Seen:      beat.clock.Correct(beat.clock.Written), Alive: time.Since(beat.clock.Correct(beat.Next)) < coverage.Grace,
		})
	}
	slices.SortFunc(collectors, func(a, b Collector) int { return cmp.Compare(a.Collector, b.Collector) })
	return collectors, err
}

// signOfLife is a progress note or a heartbeat, whose fields a note has too. In a heartbeat, Version is the release.
type signOfLife struct {
	progress.Note
	clock coverage.ClockReading
}

func (l *Log) signsOfLife(ctx context.Context, scan Scan) iter.Seq2[signOfLife, error] {
	return func(yield func(signOfLife, error) bool) {
		for message, err := range l.Source.Scan(ctx, scan) {
			var r record.Record
			if err == nil {
				r, err = l.decode(message)
			}
			if errors.Is(err, record.ErrForeign) {
				continue
			}
			if err != nil {
				yield(signOfLife{}, err)
				return
			}
			body, ok := note[progress.Note](l, r)
			if ok && !yield(signOfLife{body, coverage.ClockReading{Written: r.Time, Next: body.Next, Stored: message.Stored}}, nil) {
				return
			}
		}
	}
}

// lastHeartbeats returns each collector's last heartbeat among those that were
// stored up to reach before the newest. It shows all of those to each.
func (l *Log) lastHeartbeats(ctx context.Context, reach time.Duration, each func(signOfLife)) (map[string]signOfLife, error) {
	scan := Scan{Filter: l.Source.Log().Heartbeat(), Latest: true}
	if reach > 0 {
		for message, err := range l.Source.Scan(ctx, scan) {
			if err != nil {
				return nil, err
			}
			scan.Latest, scan.StoredSince = false, message.Stored.Add(-reach)
		}
	}
	last := map[string]signOfLife{}
	for beat, err := range l.signsOfLife(ctx, scan) {
		if err != nil {
			return nil, err
		}
		each(beat)
		last[beat.Collector] = beat
	}
	return last, nil
}
