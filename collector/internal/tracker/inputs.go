package tracker

import (
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/internal/core/manifest"
)

// Input is something that happened.
type Input interface{ applyTo(*Tracker) }

// Tick says only that time has passed.
type Tick struct{}

func (Tick) applyTo(*Tracker) {}

// Stop asks the tracker to store its cursor and answer with [Done].
type Stop struct {
	// Release gives up the cursor, because the kind is now another collector's or nobody's.
	Release bool
}

// Confirm asks the tracker to find out, and to [Vouch], that the kind is current now.
type Confirm struct {
	// Save also stores the cursor, as when another collector has put its name in it.
	Save bool
}

// Definition is what discovery says about the kind. As an input, it means that something in it has changed.
type Definition struct {
	// Custom is true for a kind that a CRD defines.
	Custom bool
	// Created is a moment before which the kind did not exist, if one is known.
	Created time.Time
	// Gone is true if discovery no longer lists the kind.
	Gone bool
}

// Restored says that another kind's versions ran backwards. This kind may be unable to tell from its own.
type Restored struct {
	// Since is a moment before the restore.
	Since time.Time
}

// Present answers [AskVersion]. Every change made before the question has this version or an earlier one.
type Present struct{ Version string }

// Event is a change that the watch delivered.
type Event struct {
	Origin   journal.Origin
	Identity manifest.Identity
	// Manifest is only handed back, in [Write]. A healed event may lack it, and the caller then fetches it.
	Manifest []byte
	// Time is when it arrived, which matters if it is held. AfterPause is true if the process had just been standing still.
	Time       time.Time
	AfterPause bool
	// Intent is needed only if [Tracker.Records] is false for the namespace.
	Intent Intent
}

// Bookmark says that the watch has delivered every change up to a version.
type Bookmark struct{ Version string }

// WatchEnded says that the API server closed the watch without an error.
type WatchEnded struct{}

// Listed answers [List], once the list is complete.
type Listed struct {
	// Absent has the subjects that are live in the log but not in the list, each with the list's version.
	Absent map[string]string
}

// Healed answers [Heal] with the changes, oldest first.
type Healed struct {
	From, To   string
	Events     []Event
	ShortLived ShortLived
	// Partial is true if To is earlier than was asked for, so that the rest takes another request.
	Partial bool
	// Skipped has unrecorded namespaces whose changes are not among the events.
	Skipped []string
}

// ShortLived says what is known about objects that were both created and deleted while no watch was open.
type ShortLived int

// The outcomes of the search for them.
const (
	// Found means that they are among the events, if there were any.
	Found ShortLived = iota
	NotFound
	// StillSearching promises a [Searched].
	StillSearching
)

// Searched ends the search that a [Healed] with the same To announced.
type Searched struct {
	To       string
	Events   []Event
	Complete bool
}

// Unhealed answers [Heal] if the changes cannot be recovered, except perhaps those after Oldest.
type Unhealed struct {
	Oldest string
	Err    error
}

// Flushed answers [Flush], at any later step.
type Flushed struct {
	journal.Outcome
	// Lost is true if the stream no longer has everything that it acknowledged.
	Lost bool
}

// Failed says that a request or the watch failed.
type Failed struct {
	Cause Cause
	Err   error
	// CacheStart is the oldest version from which the watch could resume, if an [Expired] answer names it.
	CacheStart string
}

// Cause sorts failures by what to do about them.
type Cause int

// The causes of a failure.
const (
	// Other is worth trying again.
	Other Cause = iota
	// Unreachable concerns the whole API server, not this kind.
	Unreachable
	Forbidden
	// Missing is a 404 for a kind that may yet come back.
	Missing
	// Expired is a watch's 410: the server no longer has the history after its version.
	Expired
	// Silent is a watch that stayed open and said nothing for too long.
	Silent
	// Removed means that the API server confirms that it no longer serves the kind.
	Removed
)
