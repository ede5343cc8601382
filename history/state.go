package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// State returns the last record, at the moment at, of each object that then
// existed, sorted by namespace, kind and name. The zero moment is now. In a
// namespace whose recording had stopped, these are the last states seen.
func (l *Log) State(ctx context.Context, q Query, at Moment) ([]Entry, error) {
	records, err := l.stateRecords(ctx, q, at)
	if err != nil {
		return nil, err
	}
	entries, err := Collect(l.entries(ctx, q.objectsOnly(), l.stateJoiner(q, records), each(records)))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b Entry) int { return compareObjects(&a, &b) })
	return entries, nil
}

func compareObjects(a, b *Entry) int {
	x, y := &a.Address.Object, &b.Address.Object
	return cmp.Or(
		cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind.Resource, y.Kind.Resource),
		cmp.Compare(x.Kind.Group, y.Kind.Group), cmp.Compare(x.Name, y.Name),
	)
}

// Difference is one object at two moments. Before or After is nil if it did not exist then.
type Difference struct{ Before, After *Entry }

// Compare returns the objects that differ between the states at q.Since and
// q.Until, sorted as by [Log.State]. A zero q.Since is before the log began.
// The query judges each difference as one change, and its users are all who changed the object in between.
func (l *Log) Compare(ctx context.Context, q Query) ([]Difference, error) {
	// An object that only gains or loses a label was neither created nor deleted.
	all := q.addresses()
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
		if order != 0 || !bytes.Equal(d.Before.Data, d.After.Data) {
			differences = append(differences, d)
		}
	}
	return l.selectDifferences(ctx, q, differences)
}

const (
	// fewSubjects is how many subjects are worth a scan each.
	fewSubjects = 32
	// nearby is roughly how many records the server loads from disk to read one.
	nearby = 8000
)

// rebuild finds the last record of each object at a moment.
//
// Replaying from the start always works, but a recent moment in a long log has
// a shorter way. An object that has not changed since is its last record. For
// any other, its first record after the moment names the one before it.
// Whatever does not fit that is in doubt, and is replayed from the start.
type rebuild struct {
	*Log
	query  Query
	at     Moment
	filter string

	last map[string]record.Record
	// later is the lowest sequence among the last records that are after the moment, or 0.
	later uint64
	// wanted has the subjects of the records still to be fetched, by sequence.
	wanted map[uint64]string
	// doubts has subjects. Those of stopped namespaces are kept apart, as one scan reads them all.
	doubts, stopped map[string]bool
}

// stateRecords returns the records that make up a state, in the log's order.
func (l *Log) stateRecords(ctx context.Context, q Query, at Moment) ([]record.Record, error) {
	b := rebuild{
		Log: l, query: q, at: at, filter: l.Source.Log().Filter(q.object()),
		last: map[string]record.Record{}, wanted: map[uint64]string{}, doubts: map[string]bool{}, stopped: map[string]bool{},
	}
	if err := b.run(ctx); err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(b.last), func(a, b record.Record) int { return cmp.Compare(a.Sequence, b.Sequence) }), nil
}

func (b *rebuild) run(ctx context.Context) error {
	if b.askIndex(ctx) {
		return nil
	}
	if b.at.Sequence != 0 {
		info, err := b.Source.Info(ctx)
		if err != nil {
			return err
		}
		if b.at.Sequence < (info.First+info.Last)/2 {
			return b.replay(ctx, b.filter, nil)
		}
	}
	for _, step := range []func(context.Context) error{b.readLatest, b.readLater, b.readWanted} {
		if err := step(ctx); err != nil {
			return err
		}
		if b.hopeless() {
			clear(b.last)
			return b.replay(ctx, b.filter, nil)
		}
	}
	for subject := range b.doubts {
		if err := b.replay(ctx, subject, b.doubts); err != nil {
			return err
		}
	}
	if len(b.stopped) == 0 {
		return nil
	}
	return b.replay(ctx, b.Source.Log().Filter(subjects.NamespaceObject(b.query.Namespace)), b.stopped)
}

// askIndex replays only the records that the index picks, and what it has not read yet.
func (b *rebuild) askIndex(ctx context.Context) (answered bool) {
	stream, ok := streamOf(b.Source)
	if !ok {
		return false
	}
	request := indexapi.Request{Form: indexapi.State, To: b.at.Sequence, At: b.at.Time, Deleted: b.query.Deleted}
	messages, err := stream.gather(ctx, b.filter, request)
	if err != nil {
		return false
	}
	for message := range messages.all() {
		r, err := record.Decode(message.Subject, message.Sequence, message.Header, message.Data)
		// Whether such a message is reported depends on the way that the other steps take.
		if err != nil {
			clear(b.last)
			return false
		}
		if b.query.covers(&r) && b.at.includes(&r) {
			b.add(&r)
		}
	}
	return true
}

func (b *rebuild) hopeless() bool { return len(b.doubts) > fewSubjects }

func (b *rebuild) readLatest(ctx context.Context) error {
	for message, err := range b.Source.Scan(ctx, Scan{Filter: b.filter, Latest: true}) {
		if err != nil || b.hopeless() {
			return err
		}
		switch r, err := record.Decode(message.Subject, message.Sequence, message.Header, message.Data); {
		case errors.Is(err, record.ErrForeign):
			b.doubts[message.Subject] = true
		case err != nil:
			return err
		case !b.query.covers(&r):
		case b.at.includes(&r):
			b.take(&r)
		case b.later == 0:
			b.later = r.Sequence
		}
	}
	return nil
}

// readLater reads from about the moment to the end of the log.
func (b *rebuild) readLater(ctx context.Context) error {
	if b.later == 0 {
		return nil
	}
	start := b.at.Sequence + 1
	if !b.at.Time.IsZero() {
		start = b.later
		// The allowance for clocks only saves time: a wrong guess ends in doubts.
		for message, err := range b.Source.Scan(ctx, Scan{Filter: b.filter, StoredSince: b.at.Time.Add(-2 * time.Second), HeadersOnly: true}) {
			if err != nil {
				return err
			}
			start = min(start, message.Sequence)
			break
		}
	}
	for r, err := range b.Records(ctx, Scan{Filter: b.filter, From: start}) {
		switch {
		case err != nil || b.hopeless():
			return err
		case !b.query.covers(&r):
		case b.at.includes(&r):
			b.take(&r)
		case r.Previous >= start, r.Previous == 0 && r.Type == record.Created:
		case r.Previous != 0:
			b.wanted[r.Previous] = r.Subject
		default:
			b.doubts[r.Subject] = true
		}
	}
	return nil
}

func (b *rebuild) readWanted(ctx context.Context) error {
	for sequences := slices.Sorted(maps.Keys(b.wanted)); len(sequences) > 0; {
		count := 1
		for count < len(sequences) && sequences[count]-sequences[count-1] < nearby {
			count++
		}
		scan := Scan{Filter: b.filter, From: sequences[0], To: sequences[count-1]}
		if sequences = sequences[count:]; count == 1 {
			scan.Filter = b.wanted[scan.From]
		}
		for r, err := range b.Records(ctx, scan) {
			if err != nil {
				return err
			}
			if b.wanted[r.Sequence] == r.Subject && b.at.includes(&r) {
				delete(b.wanted, r.Sequence)
				b.take(&r)
			}
		}
	}
	for _, subject := range b.wanted {
		b.doubts[subject] = true
	}
	return nil
}

// take adds a record without knowing those before it.
func (b *rebuild) take(r *record.Record) {
	// A stopped record does not say whether its namespace was deleted.
	if r.Type == record.Stopped {
		b.stopped[r.Subject] = true
	}
	b.add(r)
}

// replay reads a filter from the start. If only is set, it takes just those subjects.
func (b *rebuild) replay(ctx context.Context, filter string, only map[string]bool) error {
	restarted := map[string]bool{}
	for r, err := range b.Records(ctx, Scan{Filter: filter, To: b.at.Sequence}) {
		if err != nil {
			return err
		}
		if only[r.Subject] && !restarted[r.Subject] {
			restarted[r.Subject] = true
			delete(b.last, r.Subject)
		}
		if (only == nil || only[r.Subject]) && b.query.covers(&r) && b.at.includes(&r) {
			b.add(&r)
		}
	}
	return nil
}

// add keeps the last record of each object, and forgets deleted ones.
func (b *rebuild) add(r *record.Record) {
	switch r.Type {
	case record.Stopped:
		if last, known := b.last[r.Subject]; !known || last.Type == record.Deleted {
			return
		}
	case record.Deleted:
		if !b.query.Deleted {
			delete(b.last, r.Subject)
			return
		}
	}
	b.last[r.Subject] = *r
}
