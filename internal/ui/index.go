package ui

import (
	"bytes"
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// unsettled is how far back a kept index is read again. It covers requests in
// flight, clocks that differ, and the writes that NATS can lose in a power cut.
const unsettled = 5 * time.Minute

// index is what a timeline shows of a namespace's records, without their manifests.
type index struct {
	namespace string
	// marks has one for each record up to the sequence through, in order.
	marks   []mark
	through uint64
	// log is as it was, at the time read, when the index was last extended.
	log  history.Info
	read time.Time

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
func changeTypes() [6]record.Type {
	return [...]record.Type{record.Snapshot, record.Created, record.Updated, record.Deleted, record.Started, record.Stopped}
}

type lane struct {
	object
	kind  subjects.Kind
	owner *object
	// references is a hash of the owner references that owner came from.
	references uint64
}

// newIndex returns an empty index that goes on after a sequence.
func newIndex(namespace string, after uint64) *index {
	return &index{namespace: namespace, through: after, laneOf: map[string]int32{}, authorOf: map[author]int32{}, seed: maphash.MakeSeed()}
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

// rewind drops the marks that have expired, and those whose authors may have changed since they were read.
func (x *index) rewind(ctx context.Context, log *history.Log, now history.Info) error {
	replaced := now.Last < x.log.Last || now.First < x.log.First || now.First == x.log.First && !now.FirstStored.Equal(x.log.FirstStored)
	if replaced {
		*x = *newIndex(x.namespace, 0)
		return nil
	}
	earliest := x.read
	for r, err := range log.Records(ctx, history.Scan{Filter: log.Source.Log().NamespaceSection(subjects.Actors, x.namespace), From: x.log.Last + 1}) {
		if err != nil {
			return err
		}
		if actor, err := record.Note[record.Actor](r); err == nil && actor.Began.Before(earliest) {
			earliest = actor.Began
		}
	}
	cut := earliest.Add(-unsettled).UnixMilli()
	if i := slices.IndexFunc(x.marks, func(m mark) bool { return m.time >= cut }); i >= 0 {
		x.marks, x.through = x.marks[:i:i], x.marks[i].sequence-1
	}
	for len(x.marks) > 0 && x.marks[0].sequence < now.First {
		x.marks = x.marks[1:]
	}
	return nil
}

// extend reads up to the end of the log, and calls each with every new mark.
func (x *index) extend(ctx context.Context, log *history.Log, now history.Info, each func(mark) error) error {
	x.log, x.read = now, time.Now()
	query := history.Query{Namespace: x.namespace, Since: history.Moment{Sequence: x.through + 1}, Until: history.Moment{Sequence: now.Last}}
	for e, err := range log.Replay(ctx, query) {
		if err != nil {
			return err
		}
		m, known := x.markOf(&e)
		if !known {
			continue
		}
		// Past this weight the index will not be kept.
		if x.weight() <= maxKeptWeight {
			x.marks = append(x.marks, m)
		}
		if err := each(m); err != nil {
			return err
		}
	}
	x.through = now.Last
	return nil
}

// markOf notes an entry's object, owner and author. It returns false for a type that a later release added.
func (x *index) markOf(e *history.Entry) (mark, bool) {
	types := changeTypes()
	m := mark{sequence: e.Sequence, time: e.Time.UnixMilli(), change: int8(slices.Index(types[:], e.Type)), inferred: e.Inferred}
	if m.change < 0 {
		return m, false
	}
	var known bool
	if m.lane, known = x.laneOf[e.Subject]; !known {
		m.lane = int32(len(x.lanes))
		x.laneOf[e.Subject], x.lanes = m.lane, append(x.lanes, lane{object: objectOf(&e.Record), kind: e.Address.Object.Kind})
	}
	// Parsing every manifest would take longer than reading the log.
	if l, hash := &x.lanes[m.lane], x.hashOwners(e.Data); hash != l.references && e.Omitted == "" {
		l.owner, l.references = ownerOf(e.Data), hash
	}
	who := authorOf(e)
	if m.author, known = x.authorOf[who]; !known {
		m.author = int32(len(x.authors))
		x.authorOf[who], x.authors = m.author, append(x.authors, who)
	}
	return m, true
}

func (x *index) hashOwners(manifest []byte) uint64 {
	_, rest, found := bytes.Cut(manifest, []byte(`ownerReferences"`))
	if !found {
		return 0
	}
	references, _, _ := bytes.Cut(rest, []byte("]"))
	return maphash.Bytes(x.seed, references)
}

// ownerOf returns an object's controller, or else its first owner, or nil.
func ownerOf(manifest []byte) *object {
	var parsed struct {
		Metadata struct {
			Owners []metav1.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
	}
	if json.Unmarshal(manifest, &parsed) != nil || len(parsed.Metadata.Owners) == 0 {
		return nil
	}
	owners := parsed.Metadata.Owners
	owner := owners[max(0, slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller }))]
	return &object{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Name: owner.Name}
}
