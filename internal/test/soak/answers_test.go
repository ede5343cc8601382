package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// These are the margins that docs/guarantees.md states.
const (
	gapMargin  = 150 * time.Second
	lateMargin = 75 * time.Second
)

// answer is what a reader was told about a namespace, without a warning, while the faults went on.
type answer struct {
	namespace    string
	since, until time.Time
	// changes has the records from since on, and state the objects at until.
	changes []record.Record
	state   map[subjects.Object]string
}

// ask reports false if the reader was warned, or could not read.
func (s *system) ask(ctx context.Context, namespace string, ago time.Duration) (answer, bool) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	until := time.Now().Add(-ago)
	a := answer{namespace: namespace, since: until.Add(-5 * time.Second), until: until, state: map[subjects.Object]string{}}
	reader := history.Log{Source: history.Stream{JetStream: s.js, Cluster: string(log)}}
	query := history.Query{Namespace: namespace, Kinds: kinds, Since: history.Moment{Time: a.since}, Until: history.Moment{Time: until}}
	if warnings, err := reader.Check(ctx, query); err != nil || len(warnings) > 0 {
		return a, false
	}
	if warnings, err := reader.CheckState(ctx, query, query.Until); err != nil || len(warnings) > 0 {
		return a, false
	}
	entries, err := reader.State(ctx, history.Query{Namespace: namespace, Kinds: kinds}, query.Until)
	if err != nil {
		return a, false
	}
	for _, entry := range entries {
		a.state[entry.Address.Object] = entry.ResourceVersion
	}
	// A change at the window's end may bear a slightly later time.
	query.Until = history.Moment{}
	for entry, err := range reader.Replay(ctx, query) {
		if err != nil {
			return a, false
		}
		a.changes = append(a.changes, entry.Record)
	}
	return a, true
}

// check compares the answer with what the writers were acknowledged.
func (a answer) check(writes []write) (faults error) {
	fault := func(w write, text string) {
		faults = errors.Join(faults, fmt.Errorf("the answer up to %s %s %s at version %q, and has no warning",
			a.until.Format(time.StampMilli), text, w.object, w.version))
	}
	for _, w := range writes {
		shown, live := a.state[w.object]
		switch {
		case w.object.Namespace != a.namespace:
		case w.began.After(a.since) && w.ended.Before(a.until) && !slices.ContainsFunc(a.changes, w.shownBy):
			fault(w, "lacks the change to")
		case live && shown == w.version && w.began.After(a.until):
			fault(w, "already has")
		case live && number(shown) < number(w.version) && w.ended.Before(a.until.Add(-lateMargin)):
			fault(w, "is older than")
		}
	}
	return faults
}

type outage struct{ from, to time.Time }

// checkGapWidths demands that every moment of a gap is near an outage. Those are in the order of their starts.
func checkGapWidths(gaps []record.Interval, outages []outage) (faults error) {
	for _, gap := range gaps {
		reached := gap.From
		for _, o := range outages {
			if end := o.to.Add(gapMargin); !o.from.Add(-gapMargin).After(reached) && end.After(reached) {
				reached = end
			}
		}
		if reached.Before(gap.To) {
			faults = errors.Join(faults, fmt.Errorf("the gap %s is wider than its outage", describe(gap)))
		}
	}
	return faults
}
