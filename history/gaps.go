package history

import (
	"context"
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Interval is a declared gap or delay of one kind.
type Interval struct {
	record.Interval
	// Type is [record.Gap] or [record.Delayed].
	Type     record.Type `json:"type"`
	Sequence uint64      `json:"sequence"`
}

// Gaps returns every gap and delay that the log declares, by when they began.
func (l *Log) Gaps(ctx context.Context) ([]Interval, error) {
	return l.intervals(ctx, time.Time{}, l.Source.Log().Section(subjects.Gaps))
}

func (l *Log) intervals(ctx context.Context, storedSince time.Time, filters ...string) ([]Interval, error) {
	var intervals []Interval
	for r, err := range l.merged(ctx, storedSince, filters) {
		if err != nil {
			return nil, err
		}
		if r.Type != record.Gap && r.Type != record.Delayed {
			continue
		}
		if interval, ok := note[record.Interval](l, r); ok {
			if interval.Kind = r.Address.Object.Kind; interval.To.IsZero() {
				interval.To = r.Time
			}
			intervals = append(intervals, Interval{Interval: interval, Type: r.Type, Sequence: r.Sequence})
		}
	}
	slices.SortStableFunc(intervals, func(a, b Interval) int { return a.From.Compare(b.From) })
	return intervals, nil
}

// Summarize joins the gaps and delays that overlap into one warning, since an outage leaves one for every kind.
func Summarize(intervals []Interval) []Warning {
	var holes []coverage.Hole
	for _, interval := range intervals {
		holes = append(holes, coverage.Interval(interval).Hole())
	}
	warnings := warningsOf(coverage.Merge(holes))
	slices.SortStableFunc(warnings, func(a, b Warning) int { return a.From.Compare(b.From) })
	return warnings
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func stamp(t time.Time) string { return coverage.Stamp(t) }
