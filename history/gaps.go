package history

import (
	"context"
	"fmt"
	"slices"
	"time"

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

// Summarize joins overlapping gaps, and overlapping delays, into one warning
// each, since an outage leaves one for every kind. It needs the order of [Log.Gaps].
func Summarize(intervals []Interval) []Warning {
	var warnings []Warning
	open := map[record.Type]int{}
	for _, interval := range intervals {
		if i, ok := open[interval.Type]; ok && !interval.From.After(warnings[i].To) {
			warnings[i].Kinds = appendNew(warnings[i].Kinds, interval.Kind)
			warnings[i].To = later(warnings[i].To, interval.To)
			continue
		}
		open[interval.Type] = len(warnings)
		cause := Gap
		if interval.Type == record.Delayed {
			cause = Delay
		}
		warnings = append(warnings, Warning{Cause: cause, Kinds: []subjects.Kind{interval.Kind}, From: interval.From, To: interval.To, Text: interval.Reason})
	}
	for i, w := range warnings {
		effect := "may be missing"
		if w.Cause == Delay {
			effect = "were seen late, so their times are too late"
		}
		warnings[i].Text = fmt.Sprintf("%s %s: changes to %s %s%s", w.Cause, span{w.From, w.To}, listKinds(w.Kinds, 4), effect, because(w.Text))
	}
	return warnings
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return " (" + reason + ")"
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// span is a stretch of time, with both ends inside it. A zero end is open.
type span struct{ from, to time.Time }

func (s span) overlaps(other span) bool {
	return (s.to.IsZero() || !other.from.After(s.to)) && (other.to.IsZero() || !s.from.After(other.to))
}

func (s span) String() string {
	switch {
	case s.to.IsZero():
		return "since " + stamp(s.from)
	case s.from.IsZero():
		return "until " + stamp(s.to)
	}
	return "from " + stamp(s.from) + " to " + stamp(s.to)
}

func stamp(t time.Time) string { return t.Local().Format(time.RFC3339) }
