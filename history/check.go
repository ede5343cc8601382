package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Check returns the reasons why the records between q.Since and q.Until may be
// incomplete. Call it before reading them: it judges the log as it is when it returns.
//
// If the window ends later than the collectors have vouched for, and the source is
// a [Confirmer], Check asks them to catch up, and waits for that for up to eight seconds.
// If q selects by user, it replays the window, to find changes whose user is not known.
func (l *Log) Check(ctx context.Context, q Query) ([]Warning, error) {
	warnings, err := l.check(ctx, q, coverage.Changes)
	if err != nil || !q.asksForUser() {
		return warnings, err
	}
	replay := Log{Source: l.Source, Warn: func(w Warning) {
		if w.Cause == UnknownUser {
			warnings = append(warnings, w)
		}
	}}
	for _, err := range replay.Replay(ctx, q) {
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

// CheckState is [Log.Check] for the answer of [Log.State].
func (l *Log) CheckState(ctx context.Context, q Query, at Moment) ([]Warning, error) {
	q.Since, q.Until = at, at
	return l.check(ctx, q, coverage.State)
}

// CheckCompare is [Log.Check] for the answer of [Log.Compare].
func (l *Log) CheckCompare(ctx context.Context, q Query) ([]Warning, error) {
	return l.check(ctx, q, coverage.Comparison)
}

// Coverage says for which parts of a window the log vouches.
type Coverage struct {
	// Complete has the times in which every change is in the log, and on time, oldest first.
	Complete []Span
	// Warnings are those of [Log.Check], and every delay.
	Warnings []Warning
}

// Span is a stretch of time. From is zero if it starts with the log.
type Span struct{ From, To time.Time }

// Coverage describes the log between q.Since and q.Until as it is, without asking the collectors.
func (l *Log) Coverage(ctx context.Context, q Query) (Coverage, error) {
	c := checker{Log: l, query: q, form: coverage.Survey}
	verdict, err := c.judge(ctx)
	result := Coverage{Warnings: warningsOf(verdict.Holes)}
	for _, span := range verdict.Vouched {
		result.Complete = append(result.Complete, Span(span))
	}
	return result, err
}

// checker gathers the facts for one verdict.
type checker struct {
	*Log
	query    Query
	form     coverage.Form
	info     Info
	question coverage.Question
	facts    coverage.Facts
}

func (l *Log) check(ctx context.Context, q Query, form coverage.Form) ([]Warning, error) {
	var c checker
	var verdict coverage.Verdict
	settled := func() (done bool, err error) {
		c = checker{Log: l, query: q, form: form}
		verdict, err = c.judge(ctx)
		return c.future() || !slices.ContainsFunc(verdict.Holes, func(h coverage.Hole) bool { return h.Pending }), err
	}
	done, err := settled()
	if err == nil && !done {
		err = l.awaitConfirmation(ctx, settled)
	}
	if err != nil {
		return nil, err
	}
	warnings := warningsOf(verdict.Holes)
	if c.future() {
		return append(warnings, Warning{Cause: Future, From: c.facts.Now, Text: fmt.Sprintf("%s has not come yet", q.Since)}), nil
	}
	if len(warnings) > 0 || form == coverage.Changes {
		return warnings, nil
	}
	warnings, err = c.unrepaired(ctx, q.Until, c.question.Window.To)
	if err == nil && len(warnings) == 0 && form == coverage.Comparison && !q.Since.IsZero() {
		return c.unrepaired(ctx, q.Since, c.question.Window.From)
	}
	return warnings, err
}

func (c *checker) judge(ctx context.Context) (coverage.Verdict, error) {
	// Cursors come first: whatever they vouch for is then in the log for the later steps to find.
	steps := []func(context.Context) error{
		c.locate, c.readCursors, c.readStates, c.readNamespaces, c.readIntervals, c.readLives, c.readClocks,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return coverage.Verdict{}, err
		}
	}
	return coverage.Judge(c.facts, c.question), nil
}

// future reports whether the window starts after the present. In a copy of the log, that counts as outside the copy.
func (c *checker) future() bool {
	since := c.query.Since
	return c.info.Until.IsZero() && since.Time.After(c.facts.Now) || c.form != coverage.Changes && since.Sequence > c.info.Last
}

// locate turns the query into a question about times.
func (c *checker) locate(ctx context.Context) (err error) {
	// A progress note takes less room than this.
	const noteBytes = 1024
	if c.info, err = c.Source.Info(ctx); err != nil {
		return err
	}
	info, now := c.info, cmp.Or(c.info.Until, time.Now())
	// By a clock that is far behind, the latest gaps would lie in the future, and a dead collector would look alive.
	if info.Until.IsZero() && info.ServerTime.Sub(now) > progress.Interval+coverage.ClockTolerance {
		now = info.ServerTime
	}
	c.facts.Now = now
	c.facts.Extent = coverage.Extent{
		First: info.First, FirstStored: info.FirstStored, ExactFrom: info.ExactFrom, Since: info.Since, Until: info.Until,
		OnlyKinds: info.OnlyKinds, Retention: info.Retention,
		Partial: info.Partial, Full: info.MaxBytes > 0 && info.Bytes+noteBytes > info.MaxBytes,
	}
	q := coverage.Question{Form: c.form, Namespace: c.query.Namespace, Kinds: c.query.Kinds, FromSequence: c.query.Since.Sequence}
	q.ExcludeKinds = c.query.ExcludeKinds
	if q.Window.From, err = c.timeOf(ctx, c.query.Since); err != nil {
		return err
	}
	if q.Window.To, err = c.timeOf(ctx, c.query.Until); err != nil {
		return err
	}
	open := q.Window.To.IsZero() || c.query.Until.Sequence > info.Last || info.Until.IsZero() && q.Window.To.After(now)
	if open {
		q.Window.To, q.UpToNow = now, !info.Past
	}
	if c.form == coverage.State {
		q.Window.From = q.Window.To
	}
	c.question = q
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
	return c.facts.Now, nil
}

// unrepaired warns of a state that lacks the records which make up for a start or a gap before it.
func (c *checker) unrepaired(ctx context.Context, moment Moment, at time.Time) ([]Warning, error) {
	warnings, err := c.leftOver(ctx, coverage.DeletedInGap(c.facts, at), moment)
	if err != nil || len(warnings) > 0 {
		return warnings, err
	}
	when, recent := coverage.Listing(c.facts, at)
	if !recent || moment.IsZero() {
		return nil, nil
	}
	starts := coverage.Starts(c.facts, at)
	scan := Scan{Filter: c.Source.Log().Filter(c.query.object()), From: moment.Sequence, StoredSince: when.From, HeadersOnly: true}
	for r, err := range c.Records(ctx, scan) {
		if err != nil || !r.Time.Before(when.To) {
			return nil, err
		}
		object := r.Address.Object
		// An object existed unlisted if its first record since the start is not its creation.
		first := r.Previous == 0 || r.Previous < starts[object.Namespace]
		unlisted := first && r.Type != record.Created && object.Kind != subjects.NamespaceObject("").Kind
		if c.query.covers(&r) && !moment.includes(&r) && (r.Inferred || unlisted) {
			text := fmt.Sprintf("objects were still being listed at that moment: %s was found only at %s",
				object, Moment{Sequence: r.Sequence})
			return []Warning{{Cause: NotRecorded, Namespace: object.Namespace, From: at, To: r.Time, Text: text}}, nil
		}
	}
	return nil, nil
}

// leftOver warns of objects that seem to outlive their namespace. Earlier releases inferred no deletes for them.
func (c *checker) leftOver(ctx context.Context, namespaces []string, moment Moment) ([]Warning, error) {
	if len(namespaces) == 0 {
		return nil, nil
	}
	records, err := c.stateRecords(ctx, c.query.addresses(), moment)
	var warnings []Warning
	for _, name := range namespaces {
		if i := slices.IndexFunc(records, func(r record.Record) bool { return r.Address.Object.Namespace == name }); i >= 0 {
			text := fmt.Sprintf("namespace %s was deleted during a gap, and the log lacks the deletion of %s",
				name, records[i].Address.Object)
			warnings = append(warnings, Warning{Cause: Gap, Namespace: name, Text: text})
		}
	}
	return warnings, err
}

func warningsOf(holes []coverage.Hole) (warnings []Warning) {
	causes := map[coverage.Reason]Cause{
		coverage.Expired: Expired, coverage.Unrecorded: NotRecorded,
		coverage.Gap: Gap, coverage.ShortLivedGap: Gap, coverage.Delay: Delay,
		coverage.Unconfirmed: Silent, coverage.Stopped: Silent, coverage.Silent: Silent,
		coverage.WrongClock: WrongClock, coverage.Hidden: Hidden,
	}
	for _, h := range holes {
		cause := cmp.Or(causes[h.Reason], NotCovered)
		warnings = append(warnings, Warning{
			Cause: cause, Namespace: h.Namespace, Kinds: h.AllKinds(), From: h.From, To: h.To, Text: h.Text(),
		})
	}
	return warnings
}
