// Package journal writes one kind's changes to the log, each exactly once.
//
// Every record is published on condition that its subject's last record is
// the one that the writer knows: the head. If that fails, or the outcome is
// unknown, the head is read from the stream's leader and the change is decided
// afresh. So retries, replays and a second writer are all harmless.
//
// Records of one object are ordered by position: epoch, resourceVersion, rank.
// At one version, the inferred end of a replaced object comes first, then the
// end and the start of a namespace's recording, then the change itself, and
// then repeated snapshots.
package journal

import (
	"cmp"
	"hash/fnv"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// Origin says how a change came to be known.
type Origin int

// The first three come from a watch, the others from comparing with a list.
const (
	Added Origin = iota
	Modified
	Deleted
	Found
	Absent
)

// Change is one observation of one object.
type Change struct {
	Origin  Origin
	Subject string
	Epoch   uint64
	// AsOf is the resourceVersion at which the observation was true. In a watch event it is the object's own.
	AsOf string
	// Time is when it was seen. A watch event is known to have happened after MadeAfter.
	Time, MadeAfter time.Time

	// These describe the object, unless it is Absent.
	Identity         manifest.Identity
	APIVersion, Kind string
	LastWrite        manifest.LastWrite
	Body             []byte
	// Omitted says why Body holds only the identity.
	Omitted string

	// Inferred makes a Found object that differs from its head a change, not a snapshot.
	Inferred bool
	// A Found object that equals its head is written again if the head is before either of these.
	FreshSequence uint64
	FreshTime     time.Time
	// Wanted says whether a Namespace is opted in.
	Wanted bool
	// Late marks a watch event that was seen long after it happened.
	Late bool
	// MustBeNew marks a change that was recovered out of turn. If its subject has moved on, it is lost, and not just a replay.
	MustBeNew bool
	// NoInference refuses an inferred change, because no gap has been declared that would explain it.
	NoInference bool

	contentHash uint64
}

func (c *Change) watched() bool { return c.Origin < Found }

// promisedFrom returns the moment from which a recording that this change starts owes every change.
// A namespace that is created opted in is owed them from its creation.
func (c *Change) promisedFrom() time.Time {
	created, err := time.Parse(time.RFC3339, manifest.Text(c.Body, "metadata", "creationTimestamp"))
	switch {
	case err != nil || c.Origin != Added || created.After(c.Time):
		return c.Time
	case created.Before(c.MadeAfter): // A creationTimestamp has only whole seconds.
		return c.MadeAfter
	}
	return created
}

// head is what is remembered of a subject's last record. The zero value stands for none.
type head struct {
	sequence uint64
	position record.Position
	unixTime int64
	// uid and version are fingerprints, which take a fifth of the room.
	uid, version, contentHash uint64
	writes                    writeMarks
	state                     state
}

type state uint8

const (
	unwritten state = iota
	live
	deleted
	stopped
)

func headOf(r *record.Record) head {
	h := head{
		sequence: r.Sequence, position: r.Position, unixTime: r.Time.UnixNano(),
		uid: fingerprint(r.UID), version: fingerprint(r.ResourceVersion), state: live,
	}
	switch r.Type {
	case "":
		h.state = unwritten
	case record.Deleted:
		h.state = deleted
	case record.Stopped:
		h.state = stopped
	}
	return h
}

func fingerprint(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}

const (
	rankReplaced = 0
	rankStarted  = 2
	rankChange   = 3
)

// step is the next record to write. The zero value means that nothing is left to write.
type step struct {
	recordType record.Type
	position   record.Position
	inferred   bool
	// aboutHead makes the record describe the head's object, not the change's.
	aboutHead bool
}

func (h head) inEpoch(epoch uint64) bool { return h.state != unwritten && h.position.Epoch == epoch }

// ahead reports whether the head is later than the observation.
func (h head) ahead(epoch uint64, c *Change) bool {
	return h.inEpoch(epoch) && versions.After(h.position.Version, c.AsOf)
}

// replacedBy reports whether c is about another object of the same name. A head without a uid cannot tell.
func (h head) replacedBy(c *Change) bool {
	return h.uid != fingerprint(c.Identity.UID) && h.uid != fingerprint("")
}

// place returns the position asked for, or the first one after the head if that is not.
func (h head) place(epoch uint64, version string, rank uint64) record.Position {
	if h.inEpoch(epoch) && (versions.After(h.position.Version, version) || h.position.Version == version && h.position.Rank >= rank) {
		version, rank = h.position.Version, h.position.Rank+1
	}
	return record.Position{Epoch: epoch, Version: version, Rank: rank}
}

// decide returns the next record that c calls for. The caller writes it and
// asks again with the new head, until nothing is left.
func decide(epoch uint64, h head, c *Change) step {
	version := c.Identity.ResourceVersion
	switch {
	case h.ahead(epoch, c):
		return step{}
	case c.Origin == Absent && h.state == live:
		return step{record.Deleted, h.place(epoch, c.AsOf, rankChange), true, true}
	case c.Origin == Absent:
		return step{}
	case c.watched() && h.inEpoch(epoch) && h.position.Version == version && h.position.Rank >= rankChange:
		return step{}
	case h.state == live && h.replacedBy(c):
		return step{record.Deleted, h.place(epoch, version, rankReplaced), true, true}
	}
	next := step{position: h.place(epoch, version, rankChange)}
	sameContent := h.state == live && c.contentHash != 0 && c.contentHash == h.contentHash
	switch {
	case c.Origin == Added:
		next.recordType = record.Created
	case c.Origin == Deleted:
		next.recordType = record.Deleted
	case c.Origin == Modified && sameContent:
		return step{}
	case c.Origin == Modified:
		next.recordType = record.Updated
	case sameContent || h.state == live && h.version == fingerprint(version):
		if h.inEpoch(epoch) && h.sequence >= c.FreshSequence && !time.Unix(0, h.unixTime).Before(c.FreshTime) {
			return step{}
		}
		next.recordType = record.Snapshot
	case !c.Inferred:
		next.recordType = record.Snapshot
	case h.state == live:
		next.recordType, next.inferred = record.Updated, true
	default:
		next.recordType, next.inferred = record.Created, true
	}
	return next
}

// decideNamespace is [decide] for a Namespace, whose records also start and stop its recording.
func decideNamespace(epoch uint64, h head, c *Change) step {
	version := c.Identity.ResourceVersion
	exists := c.Origin != Deleted && c.Origin != Absent
	switch {
	case h.ahead(epoch, c):
		return step{}
	case h.state == deleted && !h.inEpoch(epoch):
		// The head's version is from before a restore, and would hide every change until the cluster passed it again.
		return step{record.Stopped, h.place(epoch, cmp.Or(version, c.AsOf), rankReplaced), false, true}
	case h.state == deleted:
		return step{record.Stopped, h.place(epoch, h.position.Version, rankReplaced), false, true}
	case h.state == live && exists && !c.Wanted && !h.replacedBy(c):
		return step{recordType: record.Stopped, position: h.place(epoch, version, rankChange)}
	case h.state == live:
		return decide(epoch, h, c)
	case !exists || !c.Wanted:
		return step{}
	case c.Origin == Added:
		return step{recordType: record.Started, position: h.place(epoch, version, rankStarted)}
	}
	return step{recordType: record.Started, position: h.place(epoch, version, rankChange)}
}
