package ui

import (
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
	// Current is true once every record that was stored at the start has been sent, and Joined once their users have.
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

// batcher turns an index's marks into batches, and remembers what one connection has been told.
type batcher struct {
	next batch
	// lanes and authors are keyed by their places in the index.
	lanes   map[int32]sentLane
	authors map[int32]int
}

type sentLane struct {
	place int
	owner *object
}

func newBatcher() *batcher {
	return &batcher{lanes: map[int32]sentLane{}, authors: map[int32]int{}}
}

func (b *batcher) add(x *index, m mark) {
	lane := &x.lanes[m.lane]
	sent, known := b.lanes[m.lane]
	if !known {
		sent.place = len(b.lanes)
		b.lanes[m.lane] = sent
		b.next.Objects = append(b.next.Objects, lane.object)
	}
	if sent.owner != lane.owner {
		b.lanes[m.lane] = sentLane{place: sent.place, owner: lane.owner}
		b.next.Owners = append(b.next.Owners, ownership{Object: sent.place, Owner: lane.owner})
	}
	var inferred int64
	if m.inferred {
		inferred = 1
	}
	b.next.Changes = append(b.next.Changes, int64(m.sequence), m.time, int64(sent.place), int64(m.change), b.author(x, m), inferred)
}

func (b *batcher) credit(x *index, m mark) {
	b.next.Credits = append(b.next.Credits, int64(m.sequence), b.author(x, m))
}

func (b *batcher) author(x *index, m mark) int64 {
	place, known := b.authors[m.author]
	if !known {
		place = len(b.authors)
		b.authors[m.author] = place
		b.next.Authors = append(b.next.Authors, x.authors[m.author])
	}
	return int64(place)
}

// size counts the numbers and intervals that have been added.
func (b *batcher) size() int {
	return len(b.next.Changes) + len(b.next.Credits) + len(b.next.Gaps) + len(b.next.Switches)
}
