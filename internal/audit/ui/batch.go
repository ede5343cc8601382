package ui

import (
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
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
	Credits []int64 `json:"credits,omitempty"`
	// Recredited is true when stored changes have been attributed again, as after an import.
	Recredited bool `json:"recredited,omitempty"`
	// Traits has three for each record whose manifest has been read: sequence, a digest of all but the
	// status or 0 if that is unknown, and the place of a Pod's trouble among all Troubles sent, or -1.
	Traits   []int64           `json:"traits,omitempty"`
	Troubles []trouble         `json:"troubles,omitempty"`
	Gaps     []gap             `json:"gaps,omitempty"`
	Switches []recordingSwitch `json:"switches,omitempty"`
	// Reset voids what earlier connections sent, because it is no longer in the log.
	Reset bool `json:"reset,omitempty"`
	// Current is true once every record that was stored at the start has been sent, with its user.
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

// trouble is a [diff.Trouble], with each list of reasons as one text.
type trouble struct {
	Now      string `json:"now,omitempty"`
	Earlier  string `json:"earlier,omitempty"`
	Restarts int    `json:"restarts"`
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
	if interval.ShortLivedOnly {
		interval.Reason = "only objects that were both created and deleted in this time may be missing: " + interval.Reason
	}
	return gap{
		Sequence: sequence, Type: t, Resource: interval.String(), Reason: sentence(interval.Reason),
		From: max(0, interval.From.UnixMilli()), To: interval.To.UnixMilli(),
	}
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
	lanes    map[string]sentLane
	authors  map[author]int
	troubles map[trouble]int
}

type sentLane struct {
	place int
	owner *object
}

func newBatcher() *batcher {
	return &batcher{lanes: map[string]sentLane{}, authors: map[author]int{}, troubles: map[trouble]int{}}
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
	return placeOf(authorOf(e), b.authors, &b.next.Authors)
}

// describe adds the traits of a record that has its body. Each stands alone, and the page compares it with the one before.
func (b *batcher) describe(r *record.Record) {
	if r.ManifestRef != nil || r.Omitted != "" {
		return
	}
	// A browser's numbers are exact up to 53 bits.
	digest, place := int64(manifest.DigestWithoutStatus(r.Data)>>11), int64(-1)
	if r.Address.Object.Kind == (subjects.Kind{Resource: "pods"}) {
		found := diff.TroubleOf(r.Data)
		if t := (trouble{strings.Join(found.Now, ", "), strings.Join(found.Earlier, ", "), found.Restarts}); t != (trouble{}) {
			place = placeOf(t, b.troubles, &b.next.Troubles)
		}
	}
	b.next.Traits = append(b.next.Traits, int64(r.Sequence), digest, place)
}

// placeOf returns the number by which a connection knows a value, and adds a new value to those that are yet to be sent.
func placeOf[T comparable](value T, places map[T]int, unsent *[]T) int64 {
	place, known := places[value]
	if !known {
		place = len(places)
		places[value] = place
		*unsent = append(*unsent, value)
	}
	return int64(place)
}

// size counts the numbers and intervals that have been added.
func (b *batcher) size() int {
	return len(b.next.Changes) + len(b.next.Credits) + len(b.next.Traits) + len(b.next.Gaps) + len(b.next.Switches)
}
