package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
)

const (
	// heartbeatGrace is how overdue a heartbeat may be before its collector counts as silent.
	heartbeatGrace = 15 * time.Second
	// heartbeatWindow holds a heartbeat of each collector that was alive at its end.
	heartbeatWindow = 3 * time.Minute
)

// Collector is a collector's last sign of life.
type Collector struct {
	record.Heartbeat
	Seen time.Time `json:"seen"`
	// Alive is false if it has stopped, or its next heartbeat is overdue.
	Alive bool `json:"alive"`
}

func alive(beat record.Heartbeat) bool { return time.Since(beat.Next) < heartbeatGrace }

// Collectors returns the collectors that wrote last, by name.
func (l *Log) Collectors(ctx context.Context) ([]Collector, error) {
	subject := l.Source.Log().Heartbeat()
	var newest time.Time
	for message, err := range l.Source.Scan(ctx, Scan{Filter: subject, Latest: true, HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		newest = message.Stored
	}
	collectors := map[string]Collector{}
	for r, err := range l.Records(ctx, Scan{Filter: subject, StoredSince: newest.Add(-heartbeatWindow)}) {
		if err != nil {
			return nil, err
		}
		if beat, ok := note[record.Heartbeat](l, r); ok {
			collectors[beat.Collector] = Collector{Heartbeat: beat, Seen: r.Time, Alive: alive(beat)}
		}
	}
	return slices.SortedFunc(maps.Values(collectors), func(a, b Collector) int { return cmp.Compare(a.Collector, b.Collector) }), nil
}
