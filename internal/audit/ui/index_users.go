package ui

import (
	"context"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

// unsettled is how long before new evidence a change's user may be affected by it.
// It covers requests in flight and clocks that differ.
const unsettled = 5 * time.Minute

// join finds the users of the marks that are in doubt, and calls each with those whose author changed.
func (x *index) join(ctx context.Context, each func(mark) error) error {
	at, err := x.firstInDoubt(ctx)
	if err != nil {
		return err
	}
	if at >= 0 {
		// The shelf shares the old ones.
		x.marks = slices.Clone(x.marks)
		records := x.records(ctx, history.Scan{From: x.marks[at].sequence, To: x.through, HeadersOnly: true})
		for e, err := range x.history.Attribute(ctx, history.Query{Namespace: x.namespace}, records) {
			if err != nil {
				return err
			}
			for at < len(x.marks) && x.marks[at].sequence < e.Sequence {
				at++
			}
			m, known := x.markOf(&e)
			// An index that is too large to keep lacks its last marks.
			changed := e.User != ""
			if at < len(x.marks) && x.marks[at].sequence == e.Sequence {
				changed, x.marks[at] = x.marks[at] != m, m
			}
			if known && changed {
				if err := each(m); err != nil {
					return err
				}
			}
		}
	}
	x.joined, x.joinedAt = x.through, x.read
	return nil
}

// firstInDoubt returns the place of the first mark that is new, recent, or later
// than an actor that has arrived since the last join, as by an import; or -1.
func (x *index) firstInDoubt(ctx context.Context) (int, error) {
	earliest := x.joinedAt
	actors := history.Scan{Filter: x.history.Source.Log().NamespaceSection(subjects.Actors, x.namespace), From: x.joined + 1, HeadersOnly: true}
	for r, err := range x.history.Records(ctx, actors) {
		if err != nil {
			return 0, err
		}
		if x.hasActors = true; x.joined == 0 {
			break
		}
		if r.Time.Before(earliest) {
			earliest = r.Time
		}
	}
	cut := earliest.Add(-unsettled).UnixMilli()
	if !x.hasActors {
		return -1, nil
	}
	return slices.IndexFunc(x.marks, func(m mark) bool { return m.sequence > x.joined || m.time >= cut }), nil
}
