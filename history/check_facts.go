package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// gapSlack is how long before a window its gaps are looked for. A gap is stored
// when it ends, so this only allows for a wrong clock, and does so amply.
const gapSlack = 24 * time.Hour

// hide turns a refusal to show a section into a fact.
func (c *checker) hide(section subjects.Section, err error) error {
	if errors.Is(err, ErrDenied) && !slices.Contains(c.facts.Hidden, section) {
		c.facts.Hidden = append(c.facts.Hidden, section)
	}
	return unlessDenied(err)
}

// watchFilters spares a question about one kind the notes on all others, which lie all over the log.
func (c *checker) watchFilters(section subjects.Section) []string {
	log, namespace := c.Source.Log(), c.query.Namespace
	if len(c.query.Kinds) != 1 || namespace == "" {
		return progress.WatchFilters(log, section, namespace)
	}
	kind := c.query.Kinds[0]
	if section == subjects.Cursors {
		return []string{log.Cursor(kind, ""), log.Cursor(kind, namespace)}
	}
	return []string{log.Coverage(kind, ""), log.Coverage(kind, namespace), log.Coverage(coverage.GroupOf(kind), "")}
}

func (c *checker) watch(kind subjects.Kind, namespace string) *coverage.Watch {
	watches := &c.facts.Watches
	i, found := slices.BinarySearchFunc(*watches, kind, func(w coverage.Watch, kind subjects.Kind) int {
		return compareKinds(record.Coverage{Kind: w.Kind, Namespace: w.Namespace}, record.Coverage{Kind: kind, Namespace: namespace})
	})
	if !found {
		*watches = slices.Insert(*watches, i, coverage.Watch{Kind: kind, Namespace: namespace})
	}
	return &(*watches)[i]
}

// readCursors reads each watch's latest cursor, and what extends it: its owner's last note, or else heartbeats.
func (c *checker) readCursors(ctx context.Context) error {
	var newest coverage.Cursor
	take := func(r record.Record) {
		if body, ok := note[record.Cursor](c.Log, r); ok && r.Type == record.CursorNote {
			cursor := coverage.Cursor{Cursor: body, Sequence: r.Sequence, Time: r.Time}
			if c.watch(body.Kind, body.Namespace).Cursor = cursor; r.Sequence > newest.Sequence {
				newest = cursor
			}
		}
	}
	var filters []string
	for _, filter := range c.watchFilters(subjects.Cursors) {
		cursors, err := c.latest(ctx, filter, false)
		if err != nil {
			return c.hide(subjects.Cursors, err)
		}
		for r := range maps.Values(cursors) {
			take(r)
		}
		if len(cursors) > 0 {
			filters = append(filters, filter)
		}
	}
	if newest.Owner == "" {
		released, err := c.readHeartbeats(ctx, newest.Sequence)
		if err != nil || released {
			return err
		}
	}
	upTo, err := c.readProgress(ctx)
	if err != nil || upTo <= c.info.Last {
		return c.hide(progress.Section, err)
	}
	// A note that was stored meanwhile speaks of the cursors of its own time. It would seem to cover one that was replaced.
	for _, filter := range filters {
		for r, err := range c.Records(ctx, Scan{Filter: filter, From: c.info.Last + 1}) {
			if err != nil {
				return err
			}
			take(r)
		}
	}
	return nil
}

// readProgress returns the highest sequence that the notes speak of.
func (c *checker) readProgress(ctx context.Context) (upTo uint64, err error) {
	c.facts.Progress = map[string]progress.Note{}
	clocks := map[string]coverage.ClockReading{}
	for i := range c.facts.Watches {
		cursor := &c.facts.Watches[i].Cursor
		if !cursor.Owned() || !c.question.Concerns(cursor.Kind) {
			continue
		}
		clock, read := clocks[cursor.Owner]
		if !read {
			for n, err := range c.signsOfLife(ctx, Scan{Filter: progress.Subject(c.Source.Log(), cursor.Owner), Latest: true}) {
				if err != nil {
					return 0, err
				}
				n.Seen, n.Next = n.clock.Correct(n.Seen), n.clock.Correct(n.Next)
				c.facts.Progress[cursor.Owner], clock, upTo = n.Note, n.clock, max(upTo, n.UpTo)
			}
			clocks[cursor.Owner], c.facts.Clocks = clock, append(c.facts.Clocks, clock)
		}
		cursor.Seen, cursor.Time = clock.Correct(cursor.Seen), clock.Correct(cursor.Time)
	}
	return upTo, nil
}

// readHeartbeats does so only if no progress note follows the newest cursor, and reports whether that is so.
func (c *checker) readHeartbeats(ctx context.Context, newestCursor uint64) (released bool, err error) {
	for _, err := range c.Records(ctx, Scan{Filter: c.Source.Log().Section(progress.Section), From: newestCursor + 1, HeadersOnly: true}) {
		return false, c.hide(progress.Section, err)
	}
	beats := &coverage.Heartbeats{}
	c.facts.Heartbeats = beats
	// The newest heartbeat nearly always settles it. A collector that lost the API server wrote none until it stopped.
	for _, reach := range []time.Duration{0, heartbeatWindow, gapSlack} {
		last, err := c.lastHeartbeats(ctx, reach, func(beat signOfLife) {
			if !beat.Next.IsZero() {
				beats.Seen = later(beats.Seen, beat.clock.Correct(beat.clock.Written))
			}
		})
		if err != nil || len(last) == 0 {
			return true, c.hide(subjects.Heartbeats, err)
		}
		for _, beat := range last {
			beats.Next, c.facts.Clocks = later(beats.Next, beat.clock.Correct(beat.Next)), append(c.facts.Clocks, beat.clock)
		}
		if !beats.Seen.IsZero() {
			break
		}
	}
	// An export lacks the heartbeats that no seal covered yet.
	const idleSealing = 5 * time.Minute
	if !c.info.Until.IsZero() && !beats.Next.IsZero() {
		beats.Next = beats.Next.Add(idleSealing)
	}
	return true, nil
}

func (c *checker) readStates(ctx context.Context) error {
	for r, err := range c.merged(ctx, time.Time{}, c.watchFilters(subjects.Kinds)) {
		if err != nil {
			return c.hide(subjects.Kinds, err)
		}
		if state, ok := note[progress.KindNote](c.Log, r); ok {
			w := c.watch(state.Kind, state.Namespace)
			w.States = append(w.States, coverage.KindState{Coverage: state.Coverage, Time: state.From(r.Time)})
		}
	}
	return nil
}

func (c *checker) readNamespaces(ctx context.Context) error {
	namespaces, err := c.scopes(ctx)
	if err != nil {
		return err
	}
	filter := c.Source.Log().Section(subjects.Recordings)
	if c.query.Namespace != "" {
		filter = c.Source.Log().Recording(c.query.Namespace)
	}
	records, err := Collect(c.Records(ctx, Scan{Filter: filter}))
	notes := map[string][]coverage.Recording{}
	for _, r := range records {
		if body, ok := note[record.Recording](c.Log, r); ok {
			notes[body.Namespace] = append(notes[body.Namespace], coverage.Recording{Recording: body, Sequence: r.Sequence, Time: r.Time})
		}
	}
	for _, namespace := range namespaces {
		known := coverage.Namespace{Name: namespace.Name, Notes: notes[namespace.Name]}
		for _, period := range namespace.Periods {
			known.Periods = append(known.Periods, coverage.Period(period))
		}
		c.facts.Namespaces = append(c.facts.Namespaces, known)
	}
	return c.hide(subjects.Recordings, err)
}

func (c *checker) readIntervals(ctx context.Context) error {
	log, since := c.Source.Log(), c.question.Window.From
	filters := []string{log.Section(subjects.Gaps)}
	if len(c.query.Kinds) == 1 {
		filters = []string{log.Gap(c.query.Kinds[0]), log.Gap(coverage.GroupOf(c.query.Kinds[0]))}
	}
	// A state also depends on the gap in which its namespace was deleted, however long ago.
	for _, namespace := range c.facts.Namespaces {
		for _, period := range namespace.Periods {
			if c.form != coverage.Changes && period.Deleted && !period.To.IsZero() && period.To.Before(since) {
				since = period.To
			}
		}
	}
	intervals, err := c.intervals(ctx, since.Add(-gapSlack), filters...)
	for _, interval := range intervals {
		if c.question.Concerns(interval.Kind) && interval.Concerns(c.query.Namespace) {
			c.facts.Intervals = append(c.facts.Intervals, coverage.Interval(interval))
		}
	}
	return c.hide(subjects.Gaps, err)
}

// readLives reads a named object's records, if that may show a gap not to concern it.
func (c *checker) readLives(ctx context.Context) error {
	narrow := func(gap coverage.Interval) bool { return gap.ShortLivedOnly && gap.Hole().Overlaps(c.question.Window) }
	if c.query.Namespace == "" || c.query.Name == "" || !slices.ContainsFunc(c.facts.Intervals, narrow) {
		return nil
	}
	type incarnation struct{ subject, uid string }
	lives, current := map[incarnation]coverage.Life{}, map[string]incarnation{}
	for r, err := range c.Records(ctx, Scan{Filter: c.Source.Log().Filter(c.query.object()), HeadersOnly: true}) {
		if err != nil {
			return err
		}
		key := incarnation{r.Subject, r.UID}
		// An object that was replaced without a record of its deletion proves nothing.
		if before := current[r.Subject]; before != key && lives[before].Deletion == 0 {
			delete(lives, before)
		}
		life := lives[key]
		life.Kind, life.From = r.Address.Object.Kind, cmp.Or(life.From, r.Time)
		if r.Type == record.Deleted {
			life.To, life.Deletion, life.Inferred = r.Time, r.Sequence, r.Inferred
		}
		lives[key], current[r.Subject] = life, key
	}
	c.facts.Lives = slices.Collect(maps.Values(lives))
	return nil
}

// readClocks compares the clocks around each end of the window, where a wrong one moves records in or out.
// For a list of changes it also takes each collector's last note. Reading every note would unpack the whole log.
func (c *checker) readClocks(ctx context.Context) error {
	log, window := c.Source.Log(), c.question.Window
	notes := log.Section(progress.Section)
	read := func(scan Scan, until time.Time) (found bool, err error) {
		for sign, err := range c.signsOfLife(ctx, scan) {
			if err != nil || sign.clock.Stored.After(until) {
				return found, unlessDenied(err)
			}
			c.facts.Clocks, found = append(c.facts.Clocks, sign.clock), true
		}
		return found, nil
	}
	if c.form != coverage.State && c.query.Name == "" && c.facts.Heartbeats == nil {
		if _, err := read(Scan{Filter: notes, Latest: true}, window.To.Add(clockSlack)); err != nil {
			return err
		}
	}
	for _, end := range slices.Compact([]time.Time{window.From, window.To}) {
		if end.IsZero() || c.question.UpToNow && end.Equal(window.To) {
			continue
		}
		for _, filter := range []string{notes, log.Heartbeat()} {
			found, err := read(Scan{Filter: filter, StoredSince: end.Add(-clockSlack)}, end.Add(clockSlack))
			if err != nil {
				return err
			}
			if found {
				break
			}
		}
	}
	return nil
}
