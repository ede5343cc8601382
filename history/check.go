package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// listingTime is how long after a start or a gap the objects may still be being listed.
	listingTime = 5 * time.Minute
	// gapSlack is how long before a window its gaps are looked for. A gap is stored
	// when it ends, so this only allows for a wrong clock, and does so amply.
	gapSlack = 24 * time.Hour
)

// Check returns the reasons why the records between q.Since and q.Until may be
// incomplete. It leaves out what depends on bookkeeping that the reader may not see.
func (l *Log) Check(ctx context.Context, q Query) ([]Warning, error) {
	return l.check(ctx, q, false)
}

// CheckState is [Log.Check] for the answer of [Log.State].
func (l *Log) CheckState(ctx context.Context, q Query, at Moment) ([]Warning, error) {
	q.Since, q.Until = at, at
	return l.check(ctx, q, true)
}

// checker gathers the warnings for one answer.
type checker struct {
	*Log
	query Query
	// state is true if the answer is the state at one moment.
	state bool
	info  Info
	// now is the end of what the source can know.
	now    time.Time
	window span
	// listings are the times at which a collector set out to list objects.
	listings []time.Time
	warnings []Warning
}

func (l *Log) check(ctx context.Context, q Query, state bool) ([]Warning, error) {
	c := checker{Log: l, query: q, state: state}
	for _, step := range []func(context.Context) error{c.locate, c.expiry, c.recording, c.gaps, c.listing, c.coverage, c.silence} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return c.warnings, nil
}

func (c *checker) add(cause Cause, namespace string, when span, format string, args ...any) {
	c.warnings = append(c.warnings, Warning{Cause: cause, Namespace: namespace, From: when.from, To: when.to, Text: fmt.Sprintf(format, args...)})
}

// locate turns the query's moments into times.
func (c *checker) locate(ctx context.Context) (err error) {
	if c.info, err = c.Source.Info(ctx); err != nil {
		return err
	}
	c.now = cmp.Or(c.info.Until, time.Now())
	if c.window.from, err = c.timeOf(ctx, c.query.Since); err != nil {
		return err
	}
	if c.window.to, err = c.timeOf(ctx, c.query.Until); err != nil {
		return err
	}
	if c.window.to = cmp.Or(c.window.to, c.now); c.state {
		c.window.from = c.window.to
	}
	if since := c.query.Since; since.Time.After(time.Now()) || c.state && since.Sequence > c.info.Last {
		c.add(Future, "", span{from: c.now}, "%s has not come yet", since)
	}
	return nil
}

// timeOf dates a sequence by the first record from there on that the reader can see.
func (c *checker) timeOf(ctx context.Context, m Moment) (time.Time, error) {
	if m.Sequence == 0 {
		return m.Time, nil
	}
	filter := c.Source.Log().All()
	if c.info.Partial {
		filter = c.Source.Log().Filter(subjects.Object{Namespace: c.query.Namespace})
	}
	for r, err := range c.Records(ctx, Scan{Filter: filter, From: m.Sequence, HeadersOnly: true}) {
		return r.Time, err
	}
	return c.now, nil
}

func (c *checker) expiry(context.Context) error {
	from := c.window.from
	switch horizon := c.now.Add(-c.info.Retention); {
	case !c.info.Since.IsZero():
		if !from.IsZero() && from.Before(c.info.Since) {
			c.add(Expired, "", span{to: c.info.Since}, "this copy of the log begins at %s", stamp(c.info.Since))
		}
	case !c.info.Until.IsZero() || c.info.First <= 1:
	case c.info.Retention > 0 && from.Before(horizon):
		c.add(Expired, "", span{to: horizon}, "records from before %s are past the retention, and some have expired", stamp(horizon))
	case from.Before(c.info.FirstStored) || c.query.Since.Sequence != 0 && c.query.Since.Sequence < c.info.First:
		c.add(Expired, "", span{to: c.info.FirstStored}, "records from before %s have expired", stamp(c.info.FirstStored))
	}
	if exact := c.info.ExactFrom; c.state && c.info.First > 1 && len(c.warnings) == 0 && from.Before(exact) {
		c.add(Expired, "", span{to: exact}, "the retention has been changed, so before %s objects that had long been unchanged may be missing", stamp(exact))
	}
	if !c.info.Until.IsZero() && c.window.to.After(c.info.Until) {
		c.add(Expired, "", span{from: c.info.Until}, "this copy of the log ends at %s", stamp(c.info.Until))
	}
	return nil
}

func (c *checker) recording(ctx context.Context) error {
	namespaces, err := c.namespaces(ctx, c.query.Namespace)
	if err != nil {
		return err
	}
	if name := c.query.Namespace; len(namespaces) == 0 {
		if name == "" {
			c.add(NotRecorded, "", span{}, "no namespace has been recorded; to record one, annotate it with watch-namespace=true")
		} else {
			c.add(NotRecorded, name, span{}, "namespace %s has not been recorded", name)
		}
		return nil
	}
	began := c.window.to
	for _, namespace := range namespaces {
		c.beginning(namespace)
		c.optOuts(namespace)
		if first := namespace.Periods[0]; first.Cut {
			began = time.Time{}
		} else if first.From.Before(began) {
			began = first.From
		}
	}
	// What went wrong before the recording began takes nothing more from the answer.
	c.window.from = later(c.window.from, began)
	return nil
}

func (c *checker) beginning(namespace Namespace) {
	first, from := namespace.Periods[0], c.window.from
	switch {
	case !first.Cut && !from.IsZero() && from.Before(first.From):
		c.add(NotRecorded, namespace.Name, span{to: first.From}, "the recording of namespace %s began only at %s", namespace.Name, stamp(first.From))
	case first.Cut && c.info.Partial:
		// The retention is hidden, but the stream keeps records for half as long again.
		if horizon := first.From.Add(c.now.Sub(first.From) / 3); from.Before(horizon) {
			c.add(Expired, namespace.Name, span{to: horizon}, "records from before %s may be past the retention", stamp(horizon))
		}
	}
}

func (c *checker) optOuts(namespace Namespace) {
	for i, period := range namespace.Periods {
		c.listings = append(c.listings, period.From)
		if period.To.IsZero() || period.Deleted {
			continue
		}
		off := span{from: period.To}
		if i+1 < len(namespace.Periods) {
			off.to = namespace.Periods[i+1].From
		}
		if c.window.overlaps(off) {
			c.add(NotRecorded, namespace.Name, off, "namespace %s was opted out %s, so its changes then were not recorded", namespace.Name, off)
		}
	}
}

func (c *checker) gaps(ctx context.Context) error {
	log := c.Source.Log()
	filters := []string{log.Section(subjects.Gaps)}
	if len(c.query.Kinds) == 1 {
		filters = []string{log.Gap(c.query.Kinds[0]), log.Gap(groupOf(c.query.Kinds[0]))}
	}
	intervals, err := c.intervals(ctx, c.window.from.Add(-gapSlack), filters...)
	if errors.Is(err, ErrDenied) {
		c.add(Gap, "", span{}, "this login may not read the log's gaps, so there may be some")
		return nil
	}
	var inside []Interval
	for _, interval := range intervals {
		if !c.concerns(interval.Kind) {
			continue
		}
		if interval.Type == record.Gap {
			c.listings = append(c.listings, interval.To)
		}
		if c.window.overlaps(span{interval.From, interval.To}) {
			inside = append(inside, interval)
		}
	}
	c.warnings = append(c.warnings, Summarize(inside)...)
	return err
}

// groupOf returns the kind that stands for a kind's whole API group.
func groupOf(kind subjects.Kind) subjects.Kind {
	return subjects.Kind{Group: kind.Group, Resource: "*"}
}

func (c *checker) concerns(kind subjects.Kind) bool {
	return c.query.hasKind(kind) || slices.ContainsFunc(c.query.Kinds, func(k subjects.Kind) bool { return groupOf(k) == kind })
}

// listing warns of a state from the moments between a start or a gap and the
// records that then made up for it.
func (c *checker) listing(ctx context.Context) error {
	at := c.window.to
	recent := func(t time.Time) bool { return !t.After(at) && at.Sub(t) < listingTime }
	if !c.state || c.query.Until.IsZero() || len(c.warnings) > 0 || !slices.ContainsFunc(c.listings, recent) {
		return nil
	}
	// Records after the next listing began make up for that one.
	end := at.Add(listingTime)
	for _, t := range c.listings {
		if t.After(at) && t.Before(end) {
			end = t
		}
	}
	for r, err := range c.Records(ctx, Scan{Filter: c.Source.Log().Filter(c.query.object()), From: c.query.Until.Sequence, StoredSince: at.Add(-listingTime), HeadersOnly: true}) {
		if err != nil || !r.Time.Before(end) {
			return err
		}
		if c.query.covers(&r) && !c.query.Until.includes(&r) && (r.Inferred || r.Type == record.Snapshot && r.Previous == 0) {
			c.add(NotRecorded, r.Address.Object.Namespace, span{at, r.Time}, "objects were still being listed at that moment: %s was found only at %s", r.Address.Object, Moment{Sequence: r.Sequence})
			break
		}
	}
	return nil
}

func (c *checker) silence(ctx context.Context) error {
	if !c.info.Until.IsZero() {
		return nil
	}
	// One collector that is alive is enough, and the newest heartbeat nearly always shows one.
	newest, err := c.latest(ctx, c.Source.Log().Heartbeat(), false)
	if err != nil {
		return unlessDenied(err)
	}
	if beat, err := record.Note[record.Heartbeat](newest[c.Source.Log().Heartbeat()]); err == nil && alive(beat) {
		return nil
	}
	collectors, err := c.Collectors(ctx)
	if err != nil {
		return unlessDenied(err)
	}
	var seen time.Time
	for _, collector := range collectors {
		if collector.Alive {
			return nil
		}
		seen = later(seen, collector.Seen)
	}
	if seen.IsZero() {
		c.add(Silent, "", span{}, "the log has no sign of life from a collector")
	} else if c.window.to.After(seen) {
		c.add(Silent, "", span{from: seen}, "the collector has been silent since %s, so later changes are not in the log", stamp(seen))
	}
	return nil
}
