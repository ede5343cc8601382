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
type Stop struct{}

// Definition is what discovery says about the kind. As an input, it means that something in it has changed.
type Definition struct {
	// Custom is true for a kind that a CRD defines, and Created is when that was made, if it is known.
	Custom  bool
	Created time.Time
}

// Restored says that another kind's versions ran backwards. This kind may be unable to tell from its own.
type Restored struct{}

// Present answers [AskVersion]. Every change made before the question has this version or an earlier one.
type Present struct{ Version string }

// Event is a change that the watch delivered. The caller keeps the manifest.
type Event struct {
	Origin   journal.Origin
	Identity manifest.Identity
	// Time is when it arrived, which matters if it is held.
	Time time.Time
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
	// Expired is a watch's 410: the server no longer has the history after its version.
	Expired
	// Silent is a watch that stayed open and said nothing for too long.
	Silent
	// Removed means that the API server confirms that it no longer serves the kind.
	Removed
)
