package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/decklog/decklog/record"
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

// stateRecords returns the records that make up a state, in the log's order.
func (l *Log) stateRecords(ctx context.Context, q Query, at Moment) ([]record.Record, error) {
	fold := stateFold{query: q, at: at, last: map[string]record.Record{}}
	filter := l.Source.Log().Filter(q.object())
	unsettled, ok, err := l.foldLatest(ctx, &fold, filter)
	if err != nil {
		return nil, err
	}
	if !ok {
		clear(fold.last)
		unsettled = []string{filter}
	}
	for _, filter := range unsettled {
		delete(fold.last, filter)
		for r, err := range l.Records(ctx, Scan{Filter: filter, To: at.Sequence}) {
			if err != nil {
				return nil, err
			}
			fold.add(&r)
		}
	}
	return slices.SortedFunc(maps.Values(fold.last), func(a, b record.Record) int { return cmp.Compare(a.Sequence, b.Sequence) }), nil
}

// foldLatest settles each object whose last record is enough, and returns the
// other subjects. It gives up when reading everything is cheaper.
func (l *Log) foldLatest(ctx context.Context, fold *stateFold, filter string) (unsettled []string, ok bool, err error) {
	const fewSubjects = 32
	for message, err := range l.Source.Scan(ctx, Scan{Filter: filter, Latest: true}) {
		if err != nil {
			return nil, false, err
		}
		r, err := record.Decode(message.Subject, message.Sequence, message.Header, message.Data)
		if err != nil && !errors.Is(err, record.ErrForeign) {
			return nil, false, err
		}
		// A stopped record does not say whether its namespace was deleted.
		if err == nil && (!fold.query.covers(&r) || fold.at.includes(&r) && r.Type != record.Stopped) {
			fold.add(&r)
		} else if !slices.Contains(unsettled, message.Subject) {
			if unsettled = append(unsettled, message.Subject); len(unsettled) > fewSubjects {
				return nil, false, nil
			}
		}
	}
	return unsettled, true, nil
}

// stateFold keeps the last record of each object, and forgets deleted ones.
type stateFold struct {
	query Query
	at    Moment
	last  map[string]record.Record
}

func (f *stateFold) add(r *record.Record) {
	if !f.query.covers(r) || !f.at.includes(r) {
		return
	}
	switch r.Type {
	case record.Stopped:
		if last, known := f.last[r.Subject]; !known || last.Type == record.Deleted {
			return
		}
	case record.Deleted:
		if !f.query.Deleted {
			delete(f.last, r.Subject)
			return
		}
	}
	f.last[r.Subject] = *r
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
