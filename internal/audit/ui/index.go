package ui

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// longRead is how many messages an index must be behind for reading headers, and then each object's last manifest, to pay.
const longRead = 20_000

// index is what a timeline shows of a namespace's records, without their
// manifests. It grows in two steps, so that the slow one holds nothing up:
// [index.extend] adds records, and [index.join] finds their users.
type index struct {
	history   *history.Log
	namespace string
	// marks has one for each record up to the sequence through, in order.
	marks   []mark
	through uint64
	// read is when the log ended at through.
	read time.Time
	// joined and joinedAt are through and read as of the last join.
	joined    uint64
	joinedAt  time.Time
	hasActors bool

	lanes    []lane
	laneOf   map[string]int32
	authors  []author
	authorOf map[author]int32
	seed     maphash.Seed
}

// mark is one record. Its lane and author are places in the index.
type mark struct {
	sequence     uint64
	time         int64
	lane, author int32
	// change is a place in [changeTypes].
	change   int8
	inferred bool
}

// changeTypes is in the order of types in lanes.js.
var changeTypes = []record.Type{record.Snapshot, record.Created, record.Updated, record.Deleted, record.Started, record.Stopped}

type lane struct {
	object
	kind  subjects.Kind
	owner *object
	// references is a hash of the owner references that owner came from.
	references uint64
}

// newIndex returns an empty index that goes on after a sequence.
func newIndex(log *history.Log, namespace string, after uint64) *index {
	return &index{history: log, namespace: namespace, through: after, laneOf: map[string]int32{}, authorOf: map[author]int32{}, seed: maphash.MakeSeed()}
}

// clone returns an index that can be extended without changing this one.
func (x *index) clone() *index {
	c := *x
	c.marks, c.authors, c.lanes = slices.Clip(x.marks), slices.Clip(x.authors), slices.Clone(x.lanes)
	c.laneOf, c.authorOf = maps.Clone(x.laneOf), maps.Clone(x.authorOf)
	return &c
}

// weight is the memory that an index takes, in marks.
func (x *index) weight() int { return len(x.marks) + 10*len(x.lanes) }

// records reads the namespace's manifests.
func (x *index) records(ctx context.Context, scan history.Scan) iter.Seq2[record.Record, error] {
	scan.Filter = x.history.Source.Log().Namespace(x.namespace)
	return x.history.Records(ctx, scan)
}

// logHolds reports whether a mark's record is still there. Its sequence passes
// to another when NATS loses its last writes, or the log is restored or made anew.
func (x *index) logHolds(ctx context.Context, m mark) (bool, error) {
	found, err := history.Collect(x.records(ctx, history.Scan{From: m.sequence, To: m.sequence, HeadersOnly: true}))
	return len(found) == 1 && found[0].Time.UnixMilli() == m.time, err
}

// extend reads up to the sequence last, and calls each with every new mark.
func (x *index) extend(ctx context.Context, last uint64, each func(mark) error) error {
	scan := history.Scan{From: x.through + 1, To: last, HeadersOnly: x.through == 0 || last > x.through+longRead}
	// What followed the last mark may have been lost and written over.
	if len(x.marks) > 0 {
		scan.From = x.marks[len(x.marks)-1].sequence + 1
	}
	if x.through, x.read = last, time.Now(); scan.From > last {
		return nil
	}
	if scan.HeadersOnly {
		if err := x.take(ctx, history.Scan{Latest: true}, func(mark) error { return nil }); err != nil {
			return err
		}
	}
	return x.take(ctx, scan, func(m mark) error {
		// Past this weight the index will not be kept.
		if x.weight() <= maxKeptWeight {
			x.marks = append(x.marks, m)
		}
		return each(m)
	})
}

func (x *index) take(ctx context.Context, scan history.Scan, each func(mark) error) error {
	for r, err := range x.records(ctx, scan) {
		if err == nil {
			err = x.note(ctx, &r, each)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// note takes in a record's object and, if it has a body, its owner, and calls each with its mark.
func (x *index) note(ctx context.Context, r *record.Record, each func(mark) error) error {
	e := history.Entry{Record: *r}
	if _, met := x.laneOf[r.Subject]; met && r.ManifestRef != nil {
		e.Data = nil
	} else if r.ManifestRef != nil {
		// The body of an oversized record lacks its owner. The pieces are read once for each object.
		whole, err := history.Collect(x.history.Replay(ctx, queryFor(r)))
		if err != nil {
			return err
		}
		if len(whole) > 0 {
			e.Record = whole[0].Record
		}
	}
	m, known := x.markOf(&e)
	if !known {
		return nil
	}
	// Parsing every manifest would take longer than reading the log.
	references := manifest.Field(e.Data, "metadata", "ownerReferences")
	if l, hash := &x.lanes[m.lane], maphash.Bytes(x.seed, references); hash != l.references && len(e.Data) > 0 && e.Omitted == "" {
		l.owner, l.references = ownerOf(references), hash
	}
	return each(m)
}

// markOf numbers an entry's object and author. It returns false for a type that a later release added.
func (x *index) markOf(e *history.Entry) (mark, bool) {
	m := mark{sequence: e.Sequence, time: e.Time.UnixMilli(), change: int8(slices.Index(changeTypes, e.Type)), inferred: e.Inferred}
	if m.change < 0 {
		return m, false
	}
	var known bool
	if m.lane, known = x.laneOf[e.Subject]; !known {
		m.lane = int32(len(x.lanes))
		x.laneOf[e.Subject], x.lanes = m.lane, append(x.lanes, lane{object: objectOf(&e.Record), kind: e.Address.Object.Kind})
	}
	who := authorOf(e)
	if m.author, known = x.authorOf[who]; !known {
		m.author = int32(len(x.authors))
		x.authorOf[who], x.authors = m.author, append(x.authors, who)
	}
	return m, true
}

// ownerOf returns an object's controller, or else its first owner, or nil.
func ownerOf(references []byte) *object {
	var owners []metav1.OwnerReference
	if json.Unmarshal(references, &owners) != nil || len(owners) == 0 {
		return nil
	}
	owner := owners[max(0, slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }))]
	return &object{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Name: owner.Name}
}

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
