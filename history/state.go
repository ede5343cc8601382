package history

import (
	"bytes"
	"cmp"
	"context"
	"slices"
)

// State returns the last record, at the moment at, of each object that then
// existed, sorted by namespace, kind and name. The zero moment is now. In a
// namespace whose recording had stopped, these are the last states seen.
func (l *Log) State(ctx context.Context, q Query, at Moment) ([]Entry, error) {
	records, err := l.stateRecords(ctx, q, at)
	if err != nil {
		return nil, err
	}
	entries, err := Collect(l.entries(ctx, q.objectsOnly(), l.joiner(q, false), each(records)))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b Entry) int { return compareObjects(&a, &b) })
	return entries, nil
}

func (q *Query) objectsOnly() Query {
	return Query{Namespace: q.Namespace, Kinds: q.Kinds, Name: q.Name, Labels: q.Labels, WithBefore: q.WithBefore}
}

func compareObjects(a, b *Entry) int {
	x, y := &a.Address.Object, &b.Address.Object
	return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind.Resource, y.Kind.Resource), cmp.Compare(x.Kind.Group, y.Kind.Group), cmp.Compare(x.Name, y.Name))
}

// Difference is one object at two moments. Before or After is nil if it did not exist then.
type Difference struct{ Before, After *Entry }

// Compare returns the objects that differ between the states at q.Since and
// q.Until, sorted as by [Log.State]. A zero q.Since is before the log began.
func (l *Log) Compare(ctx context.Context, q Query) ([]Difference, error) {
	// An object that only gains or loses a label was neither created nor deleted.
	all := Query{Namespace: q.Namespace, Kinds: q.Kinds, Name: q.Name}
	after, err := l.State(ctx, all, q.Until)
	var before []Entry
	if err == nil && !q.Since.IsZero() {
		before, err = l.State(ctx, all, q.Since)
	}
	if err != nil {
		return nil, err
	}
	var differences []Difference
	for len(before) > 0 || len(after) > 0 {
		var d Difference
		order := cmp.Compare(len(after), len(before))
		if len(before) > 0 && len(after) > 0 {
			order = compareObjects(&before[0], &after[0])
		}
		if order <= 0 {
			d.Before, before = &before[0], before[1:]
		}
		if order >= 0 {
			d.After, after = &after[0], after[1:]
		}
		same := order == 0 && bytes.Equal(d.Before.Data, d.After.Data)
		if !same && (d.Before != nil && q.hasLabels(d.Before) || d.After != nil && q.hasLabels(d.After)) {
			differences = append(differences, d)
		}
	}
	return differences, nil
}
