package ui

import (
	"slices"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
)

// batch is one line of a timeline. It holds no manifests. Objects and authors
// are sent once, and are known afterwards by their place among all those sent.
type batch struct {
	Objects []object    `json:"objects,omitempty"`
	Authors []author    `json:"authors,omitempty"`
	Owners  []ownership `json:"owners,omitempty"`
	// Changes has six numbers for each record: sequence, time, object, type, author, and 1 if inferred.
	Changes []int64 `json:"changes,omitempty"`
	// Credits has two for each record that was sent with another author: sequence and author.
	Credits  []int64           `json:"credits,omitempty"`
	Gaps     []gap             `json:"gaps,omitempty"`
	Switches []recordingSwitch `json:"switches,omitempty"`
	// Reset voids what earlier connections sent, because it is no longer in the log.
	Reset bool `json:"reset,omitempty"`
	// Current is true once every record that was stored at the start has been sent, with its user. Joined is the same.
	Current bool `json:"current,omitempty"`
	Joined  bool `json:"joined,omitempty"`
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
	User         string              `json:"user,omitempty"`
	Impersonator string              `json:"impersonator,omitempty"`
	Attribution  history.Attribution `json:"attribution,omitempty"`
	Manager      string              `json:"manager,omitempty"`
}

func authorOf(e *history.Entry) author {
	var who author
	// The last writer of an object that was deleted, or only found, is not the author of that.
	if e.Manager != "" && (e.Type == record.Created || e.Type == record.Updated) {
		who.Manager, who.Attribution = e.Manager, history.ManagerOnly
	}
	if e.Actor != nil {
		who.User, who.Impersonator, who.Attribution = e.User, e.Actor.Impersonator, e.Attribution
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
	return gap{Sequence: sequence, Type: t, Resource: interval.String(), From: max(0, interval.From.UnixMilli()), To: interval.To.UnixMilli(), Reason: sentence(interval.Reason)}
}

// recordingSwitch is a start or stop of the recording. It is sent even to a viewer who may not see the Namespace object.
type recordingSwitch struct {
	Sequence uint64 `json:"sequence"`
	Time     int64  `json:"time"`
	On       bool   `json:"on"`
}

// changeTypes is in the order of types in lanes.js.
var changeTypes = []record.Type{record.Snapshot, record.Created, record.Updated, record.Deleted, record.Started, record.Stopped}

// batcher turns entries into batches, and remembers what one connection has been told.
type batcher struct {
	next batch
	// lanes is keyed by subject.
	lanes   map[string]sentLane
	authors map[author]int
}

type sentLane struct {
	place int
	owner *object
}

func newBatcher() *batcher {
	return &batcher{lanes: map[string]sentLane{}, authors: map[author]int{}}
}

func (b *batcher) add(e *history.Entry, owner *object) {
	sent, known := b.lanes[e.Subject]
	if !known {
		sent.place = len(b.lanes)
		b.lanes[e.Subject] = sent
		b.next.Objects = append(b.next.Objects, objectOf(&e.Record))
	}
	if sent.owner != owner {
		b.lanes[e.Subject] = sentLane{place: sent.place, owner: owner}
		b.next.Owners = append(b.next.Owners, ownership{Object: sent.place, Owner: owner})
	}
	var inferred int64
	if e.Inferred {
		inferred = 1
	}
	change := int64(slices.Index(changeTypes, e.Type))
	b.next.Changes = append(b.next.Changes, int64(e.Sequence), e.Time.UnixMilli(), int64(sent.place), change, b.author(e), inferred)
}

func (b *batcher) credit(e *history.Entry) {
	b.next.Credits = append(b.next.Credits, int64(e.Sequence), b.author(e))
}

func (b *batcher) author(e *history.Entry) int64 {
	who := authorOf(e)
	place, known := b.authors[who]
	if !known {
		place = len(b.authors)
		b.authors[who] = place
		b.next.Authors = append(b.next.Authors, who)
	}
	return int64(place)
}

// size counts the numbers and intervals that have been added.
func (b *batcher) size() int {
	return len(b.next.Changes) + len(b.next.Credits) + len(b.next.Gaps) + len(b.next.Switches)
}
