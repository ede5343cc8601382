package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// evidence is what the log holds about who changed some objects. It reads each
// section only when it is needed, and then only what is new.
type evidence struct {
	log     *Log
	pattern subjects.Object
	// since leaves out what was stored earlier, and through what is stored later.
	since   time.Time
	through uint64
	// read is how far each filter has been read.
	read map[string]uint64
	// only has, for some filters, the sorted subjects that matter.
	only map[string]*[]string

	// These are by the subject of the actor records, of the manifests, and of the manifests again.
	writes   map[string]*writes
	changes  map[string][]change
	verdicts map[string][]verdict
	// ids finds repeats, such as a batch that the API server sent twice.
	ids    map[string]bool
	delays []record.Interval
	// fromWebhook is true if the audit webhook stored any of the actors.
	fromWebhook bool
	// earlierActors is nil until it has been asked for.
	earlierActors *bool
}

func newEvidence(log *Log, pattern subjects.Object, since time.Time, through uint64) *evidence {
	return &evidence{
		log: log, pattern: pattern, since: since, through: through, read: map[string]uint64{},
		writes: map[string]*writes{}, changes: map[string][]change{}, verdicts: map[string][]verdict{}, ids: map[string]bool{},
	}
}

// limitTo leaves out the records and the actors of all but some objects, unless there are none.
func (e *evidence) limitTo(objects []subjects.Object) {
	if len(objects) == 0 {
		return
	}
	log := e.log.Source.Log()
	var manifests, actors []string
	for _, object := range objects {
		manifests, actors = append(manifests, log.Object(object)), append(actors, log.Actor(object), log.Actor(unnamedOf(object)))
	}
	slices.Sort(manifests)
	slices.Sort(actors)
	e.only = map[string]*[]string{log.Filter(e.pattern): &manifests, log.Actor(e.pattern): new(slices.Compact(actors))}
}

// advance lets later reads go as far as a sequence.
func (e *evidence) advance(through uint64) {
	if through > e.through {
		e.through = through
		clear(e.verdicts)
	}
}

// scan passes on what is new under a filter. What the reader may not see counts as empty.
func (e *evidence) scan(ctx context.Context, filter string, headersOnly bool, take func(*record.Record)) error {
	if e.read[filter] >= e.through {
		return nil
	}
	scan := Scan{Filter: filter, From: e.read[filter] + 1, To: e.through, StoredSince: e.since, HeadersOnly: headersOnly, only: e.only[filter]}
	for message, err := range e.log.scanToDecode(ctx, scan) {
		if errors.Is(err, ErrDenied) {
			e.read[filter] = ^uint64(0)
			return nil
		}
		if err != nil {
			return err
		}
		if e.read[filter] = message.Sequence; !scan.wants(message.Subject) {
			continue
		}
		if r, err := record.Decode(message.Subject, message.Sequence, message.Header, message.Data); err == nil {
			take(&r)
		}
	}
	e.read[filter] = e.through
	return nil
}

func (e *evidence) readActors(ctx context.Context) error {
	take := func(r *record.Record) {
		actor, err := record.Note[record.Actor](*r)
		if err != nil || r.Type != record.ActorNote || actor.User == "" || e.ids[r.ID] {
			return
		}
		e.ids[r.ID] = true
		e.fromWebhook = e.fromWebhook || actor.Source == record.FromAudit
		own := e.writes[r.Subject]
		if own == nil {
			own = &writes{}
			e.writes[r.Subject] = own
		}
		own.add(&write{Actor: actor, sequence: r.Sequence, unnamed: r.Address.Object.Name == subjects.Unnamed})
	}
	err := e.scan(ctx, e.log.Source.Log().Actor(e.pattern), false, take)
	if err == nil && e.pattern.Name != "" {
		err = e.scan(ctx, e.log.Source.Log().Actor(unnamedOf(e.pattern)), false, take)
	}
	return err
}

// findsEarlierActors looks, once, for any actor of the pattern's kinds. It spares
// a log without actors the search through each deleted object's whole life.
func (e *evidence) findsEarlierActors(ctx context.Context) (bool, error) {
	if e.earlierActors == nil {
		kinds, found := subjects.Object{Namespace: e.pattern.Namespace, Kind: e.pattern.Kind}, false
		for _, err := range e.log.Source.Scan(ctx, Scan{Filter: e.log.Source.Log().Actor(kinds), HeadersOnly: true}) {
			if found = err == nil; !found && !errors.Is(err, ErrDenied) {
				return false, err
			}
			break
		}
		e.earlierActors = &found
	}
	return *e.earlierActors, nil
}

func (e *evidence) readDelays(ctx context.Context) error {
	return e.scan(ctx, e.log.Source.Log().Section(subjects.Gaps), false, func(r *record.Record) {
		if interval, err := record.Note[record.Interval](*r); err == nil && r.Type == record.Delayed {
			e.delays = append(e.delays, interval)
		}
	})
}

func unnamedOf(object subjects.Object) subjects.Object {
	object.Name = subjects.Unnamed
	return object
}

func (e *evidence) writesTo(object subjects.Object) *writes {
	if found := e.writes[e.log.Source.Log().Actor(object)]; found != nil {
		return found
	}
	return &writes{}
}

func (e *evidence) changeOf(r *record.Record) change {
	c := change{
		sequence: r.Sequence, previous: r.Previous, kind: r.Type, uid: r.UID, version: r.ResourceVersion,
		inferred: r.Inferred, earliest: r.Time.Add(-watchLag), seen: r.Time,
		pod: r.Address.Object.Kind == subjects.Kind{Resource: "pods"},
	}
	for _, delay := range e.delays {
		// Catching up goes on for a while after the watch has resumed.
		if delay.Kind == r.Address.Object.Kind && delay.From.Before(c.earliest) && r.Time.Before(delay.To.Add(watchLag)) {
			c.earliest = delay.From.Add(-watchLag)
		}
	}
	return c
}

// verdict judges r among its object's other changes. It reports whether the one before r was among them.
func (e *evidence) verdict(ctx context.Context, r *record.Record) (v verdict, inContext bool, err error) {
	if err := errors.Join(e.readActors(ctx), e.readDelays(ctx)); err != nil {
		return v, false, err
	}
	err = e.scan(ctx, e.log.Source.Log().Filter(e.pattern), true, func(r *record.Record) {
		e.changes[r.Subject] = append(e.changes[r.Subject], e.changeOf(r))
	})
	changes := e.changes[r.Subject]
	at, found := slices.BinarySearchFunc(changes, r.Sequence, func(c change, sequence uint64) int { return cmp.Compare(c.sequence, sequence) })
	if err != nil || !found {
		return v, false, err
	}
	if e.verdicts[r.Subject] == nil {
		e.verdicts[r.Subject] = judge(changes, e.writesTo(r.Address.Object), e.writesTo(unnamedOf(r.Address.Object)))
	}
	born := slices.ContainsFunc(changes[:at+1], func(c change) bool { return c.uid == r.UID && (c.kind == record.Created || c.previous == 0) })
	// A deletion may have been asked for at any time in the object's life.
	return e.verdicts[r.Subject][at], born || at > 0 && r.Type != record.Deleted, nil
}
