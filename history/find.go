package history

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/record"
)

// Match is an interval during which one object matched a query.
type Match struct {
	// Began is the record from which on it matched, which may be from before the window. Ended is the first
	// at which it no longer did, or nil if it still matched at the window's end. Neither has a manifest.
	Began, Ended *Entry
	// BeganUnseen is true if the log may lack the change that really began the interval: the object
	// matched when it was first seen, or the log has a hole between Began and the window.
	BeganUnseen bool
	// EndedUnseen is true if the object was only found not to match any longer, as after a gap.
	EndedUnseen bool
}

// CheckFind is [Log.Check] for the answer of [Log.Find]. [Log.Warn] hears the rest during the search.
func (l *Log) CheckFind(ctx context.Context, q Query) ([]Warning, error) {
	warnings, err := l.check(ctx, q, coverage.Changes)
	if err != nil || len(warnings) > 0 || q.Since.IsZero() {
		return warnings, err
	}
	return l.CheckState(ctx, q, q.Since)
}

// Find returns the intervals that touch the window from q.Since to q.Until, in the order of their beginnings.
// An object matches while it exists and q's Where, Labels and IgnoreOwned keep its last record.
// What q says about changes and users selects among the changes that begin an interval.
func (l *Log) Find(ctx context.Context, q Query) ([]Match, error) {
	q.WithBefore, q.WithLeaving = false, false
	f := finder{selector: l.selector(q, false), open: map[string]*Match{}, known: map[string]uint64{}}
	if !q.Since.IsZero() {
		if err := f.lookBack(ctx); err != nil {
			return nil, err
		}
	}
	scan, err := l.scanOf(ctx, q, false)
	if err != nil {
		return nil, err
	}
	for e, err := range f.read(ctx, q.Since, l.Records(ctx, scan)) {
		if err != nil {
			return nil, err
		}
		// An object that is deleted at the very start of the window is no part of the state then.
		goneAtStart := e.Type == record.Deleted && !q.Since.IsZero() && q.Since.includes(&e.Record) && f.open[e.Subject] == nil
		if !goneAtStart || q.Where != nil && !q.Where.aboutState() {
			f.step(&e, !q.Since.IsZero())
		}
	}
	return f.result(ctx)
}

type finder struct {
	*selector
	intervals []*Match
	// open has the intervals that have not ended, and known the sequence of each object's last record. Both are by subject.
	open  map[string]*Match
	known map[string]uint64
}

// read yields whole entries. They have their users only if the expression needs them, as few begin or end an interval.
func (f *finder) read(ctx context.Context, since Moment, records iter.Seq2[record.Record, error]) iter.Seq2[Entry, error] {
	q := f.addresses()
	q.Since, q.Until, q.WithBefore = since, f.Until, f.needsBefore()
	join := f.log.joiner(q, false)
	entries := f.log.whole(ctx, q, join, records)
	if f.Where.readsUser() {
		return join.attribute(ctx, entries)
	}
	return entries
}

func (f *finder) matches(e *Entry) (matched, known bool) {
	switch {
	case e.Omitted != "":
		return false, false
	case !f.hasMetadata(e.Data):
		return false, true
	}
	return f.evaluate(e)
}

// step begins or ends an interval with an object's next record. A record that cannot be judged does neither.
// With followsState, an object's records before the window are known not to have ended in a match.
func (f *finder) step(e *Entry, followsState bool) {
	last := f.known[e.Subject]
	// A stopped record repeats a namespace's last state, even after its deletion.
	if e.Sequence <= last || e.Type == record.Stopped {
		return
	}
	f.known[e.Subject] = e.Sequence
	matched, known := f.matches(e)
	interval := f.open[e.Subject]
	if interval != nil && (known && !matched || interval.Began.UID != e.UID) {
		interval.Ended, interval.EndedUnseen = withoutManifests(e), e.Inferred || e.Type == record.Snapshot || interval.Began.UID != e.UID
		interval = nil
		delete(f.open, e.Subject)
	}
	if interval == nil && matched {
		seen := e.Type == record.Created || e.Type != record.Snapshot && (followsState || e.Previous == last && last != 0)
		interval = &Match{Began: withoutManifests(e), BeganUnseen: e.Inferred || !seen}
		f.open[e.Subject] = interval
		if f.keepsChange(e) {
			f.intervals = append(f.intervals, interval)
		}
	}
	if e.Type == record.Deleted {
		if interval != nil {
			interval.Ended, interval.EndedUnseen = withoutManifests(e), e.Inferred
		}
		delete(f.open, e.Subject)
	}
}

func withoutManifests(e *Entry) *Entry {
	mark := *e
	mark.Data, mark.Before = nil, nil
	return &mark
}

// lookBack finds the objects that matched at the window's start, and since when they had.
func (f *finder) lookBack(ctx context.Context) error {
	state, err := f.log.stateRecords(ctx, f.addresses(), f.Since)
	if err != nil {
		return err
	}
	heads := map[string]uint64{}
	for e, err := range f.read(ctx, Moment{}, each(state)) {
		if err != nil {
			return err
		}
		if matched, _ := f.matches(&e); matched {
			heads[e.Subject] = e.Sequence
		}
	}
	for e, err := range f.read(ctx, Moment{}, f.upTo(ctx, heads)) {
		if err != nil {
			return err
		}
		f.step(&e, false)
	}
	f.intervals = slices.DeleteFunc(f.intervals, func(i *Match) bool { return i.Ended != nil })
	return f.doubtBeginnings(ctx)
}

// upTo yields the records of some subjects, each up to a sequence, in the log's order.
func (f *finder) upTo(ctx context.Context, heads map[string]uint64) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		if len(heads) == 0 {
			return
		}
		scan := Scan{Filter: f.log.Source.Log().Filter(f.object()), To: slices.Max(slices.Collect(maps.Values(heads)))}
		records := f.log.Records(ctx, scan)
		if len(heads) <= fewSubjects {
			records = f.log.merged(ctx, time.Time{}, slices.Collect(maps.Keys(heads)))
		}
		for r, err := range records {
			if (err != nil || r.Sequence <= heads[r.Subject]) && !yield(r, err) {
				return
			}
		}
	}
}

// doubtBeginnings marks the intervals that a hole before the window may have broken. The window's own warnings leave such holes out.
func (f *finder) doubtBeginnings(ctx context.Context) error {
	if len(f.intervals) == 0 {
		return nil
	}
	q := f.addresses()
	q.Since, q.Until = Moment{Sequence: f.intervals[0].Began.Sequence}, f.Since
	before, err := f.log.Coverage(ctx, q)
	for _, interval := range f.intervals {
		if slices.ContainsFunc(before.Warnings, func(w Warning) bool { return w.HidesChangesAfter(&interval.Began.Record) }) {
			interval.BeganUnseen = true
		}
	}
	return err
}

// result finds out who began and ended each interval, and keeps those of the query's users.
func (f *finder) result(ctx context.Context) (intervals []Match, err error) {
	var marks []*Entry
	for _, interval := range f.intervals {
		if marks = append(marks, interval.Began); interval.Ended != nil {
			marks = append(marks, interval.Ended)
		}
	}
	slices.SortFunc(marks, func(a, b *Entry) int { return cmp.Compare(a.Sequence, b.Sequence) })
	records := func(yield func(record.Record, error) bool) {
		for _, mark := range marks {
			if !yield(mark.Record, nil) {
				return
			}
		}
	}
	i := 0
	for e, err := range f.log.Attribute(ctx, f.Query, records) {
		if err != nil {
			return nil, err
		}
		// Whoever wrote last during a gap need not be the one who made the difference.
		if e.Inferred && e.Type != record.Deleted {
			e.User, e.Actor, e.Attribution, e.Manager = "", nil, "", ""
		}
		*marks[i] = e
		i++
	}
	for _, interval := range f.intervals {
		if f.keepsUser(interval.Began) {
			intervals = append(intervals, *interval)
		} else if interval.BeganUnseen {
			f.warnOfUnknownUser(interval.Began)
		}
	}
	slices.SortFunc(intervals, func(a, b Match) int { return cmp.Compare(a.Began.Sequence, b.Began.Sequence) })
	return intervals, nil
}
