package ui

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
)

// batch is one line of a timeline. It holds no manifests. Objects and authors
// are sent once, and are known afterwards by their place among all those sent.
type batch struct {
	Objects []object    `json:"objects,omitempty"`
	Authors []author    `json:"authors,omitempty"`
	Owners  []ownership `json:"owners,omitempty"`
	// Changes has six numbers for each record: sequence, time, object, type,
	// author, and 1 if inferred. A record is sent again when its user becomes known.
	Changes  []int64           `json:"changes,omitempty"`
	Gaps     []gap             `json:"gaps,omitempty"`
	Switches []recordingSwitch `json:"switches,omitempty"`
	// Current is true once everything that was stored at the start has been sent.
	Current bool `json:"current,omitempty"`
	// Resume is what a new connection gives as "after".
	Resume string `json:"resume,omitempty"`
	// Now lets the page allow for a browser's clock being wrong. Times are in milliseconds since 1970.
	Now   int64  `json:"now"`
	Error string `json:"error,omitempty"`
}

// object names a lane. Group, Kind and Name are what an owner reference gives.
type object struct {
	Group    string `json:"group"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Resource string `json:"resource,omitempty"`
}

func objectOf(r *record.Record) object {
	o := r.Address.Object
	return object{Group: o.Kind.Group, Kind: r.Kind, Name: o.Name, Resource: o.Kind.String()}
}

type author struct {
	User        string              `json:"user,omitempty"`
	Attribution history.Attribution `json:"attribution,omitempty"`
	Manager     string              `json:"manager,omitempty"`
}

func authorOf(e *history.Entry) author {
	who := author{User: e.User, Attribution: e.Attribution}
	// The last writer of an object that was deleted, or only found, is not the author of that.
	if e.Type == record.Created || e.Type == record.Updated {
		who.Manager = e.Manager
	}
	return who
}

type ownership struct {
	Object int     `json:"object"`
	Owner  *object `json:"owner"`
}

// gap is a gap or a delay.
type gap struct {
	Sequence uint64      `json:"sequence"`
	Type     record.Type `json:"type"`
	Resource string      `json:"resource"`
	From     int64       `json:"from"`
	To       int64       `json:"to"`
	Reason   string      `json:"reason"`
}

func gapOf(sequence uint64, t record.Type, interval record.Interval) gap {
	return gap{Sequence: sequence, Type: t, Resource: interval.Kind.String(), From: max(0, interval.From.UnixMilli()), To: interval.To.UnixMilli(), Reason: sentence(interval.Reason)}
}

// recordingSwitch is a start or stop of the recording. It is sent even to a viewer who may not see the Namespace object.
type recordingSwitch struct {
	Sequence uint64 `json:"sequence"`
	Time     int64  `json:"time"`
	On       bool   `json:"on"`
}

// batcher turns entries into batches, and remembers what a connection has been told.
type batcher struct {
	next    batch
	lanes   map[string]*lane
	authors map[author]int
	seed    maphash.Seed
}

type lane struct {
	index int
	// owners is a hash of the owner references last sent.
	owners uint64
}

func newBatcher() *batcher {
	return &batcher{lanes: map[string]*lane{}, authors: map[author]int{}, seed: maphash.MakeSeed()}
}

func (b *batcher) add(e *history.Entry) {
	// In the order of types in lanes.js.
	typeIndex := slices.Index([]record.Type{record.Snapshot, record.Created, record.Updated, record.Deleted, record.Started, record.Stopped}, e.Type)
	if typeIndex < 0 {
		return
	}
	l := b.lanes[e.Subject]
	if l == nil {
		l = &lane{index: len(b.lanes)}
		b.lanes[e.Subject] = l
		b.next.Objects = append(b.next.Objects, objectOf(&e.Record))
	}
	// Parsing every manifest would take longer than reading the log.
	if hash := b.hashOwners(e.Data); hash != l.owners && e.Omitted == "" {
		l.owners = hash
		b.next.Owners = append(b.next.Owners, ownership{Object: l.index, Owner: ownerOf(e.Data)})
	}
	who := authorOf(e)
	authorIndex, known := b.authors[who]
	if !known {
		authorIndex = len(b.authors)
		b.authors[who] = authorIndex
		b.next.Authors = append(b.next.Authors, who)
	}
	var inferred int64
	if e.Inferred {
		inferred = 1
	}
	b.next.Changes = append(b.next.Changes, int64(e.Sequence), e.Time.UnixMilli(), int64(l.index), int64(typeIndex), int64(authorIndex), inferred)
}

// take returns what has been added since the last call.
func (b *batcher) take() batch {
	taken := b.next
	b.next = batch{}
	return taken
}

func (b *batcher) hashOwners(manifest []byte) uint64 {
	_, rest, found := bytes.Cut(manifest, []byte(`ownerReferences"`))
	if !found {
		return 0
	}
	references, _, _ := bytes.Cut(rest, []byte("]"))
	return maphash.Bytes(b.seed, references)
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
