// Package tracker makes every decision about recording one kind: where its watch
// resumes, when to list, which changes belong to a recorded namespace, when to
// declare a gap, and when its cursor may move.
//
// It has no I/O, clock, lock or goroutine. [Tracker.Step] takes an [Input] and
// the time, and returns actions for the caller to carry out. So tests can put
// inputs in any order; the scripts in testdata show the hard ones.
//
// Four rules keep each change in the log once, or inside a gap:
//   - A gap is stored before anything beyond it is written.
//   - A cursor is stored only after every record before it is acknowledged.
//   - A list supplies only the versions that the watch has passed, and an object
//     that it lacks counts as deleted only once the watch has caught up with it.
//   - A cursor lets a namespace go only once the watch has caught up with its opt-out.
package tracker

import (
	"time"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Watch identifies one watch: a kind in one namespace or, if that is empty, in all.
// A kind without namespaces is in [subjects.ClusterScope], which has a recording as a namespace does.
type Watch struct {
	Kind      subjects.Kind
	Namespace string
}

// OfNamespaces reports whether the watch is of Namespace objects, whose records start and stop the recordings.
func (w Watch) OfNamespaces() bool { return w.Kind == subjects.NamespaceObject("").Kind }

// Sees reports whether the watch delivers objects in a namespace.
func (w Watch) Sees(namespace string) bool {
	return w.Namespace == namespace || w.Namespace == "" && namespace != subjects.ClusterScope
}

// Polled reports whether the watch is of one named Namespace. Watching that
// would take cluster-wide rights, so it is read at intervals instead.
func (w Watch) Polled() bool { return w.OfNamespaces() && w.Namespace != "" }

// Config is what a [Tracker] starts from. All of it is read from the log and from discovery.
type Config struct {
	Watch Watch
	// Owner is the name under which this collector stores cursors and progress notes.
	Owner string
	// Healing is false if forgotten changes are not to be recovered.
	Healing bool
	// Cursor is the stored one, and CursorTime is when it was written, or zero if there is none.
	Cursor     Cursor
	CursorTime time.Time
	// Newest is the position of the kind's last record, which may be later than the cursor.
	Newest     record.Position
	Recordings *Recordings
	Definition Definition
	Retention  store.Retention
	// Failing is true if the kind was in trouble before, so that it must be seen to work before it counts as covered.
	Failing bool
	// Watches is how many there are on all collectors.
	Watches int
	// Jitter, from 0 to 1, keeps the kinds from all retrying at the same moment.
	Jitter float64
}

type phase int

const (
	// disconnected waits until retryAt, and then asks for the kind's present version.
	disconnected phase = iota
	// watching has a watch open, and lists whenever the recorded namespaces call for it.
	watching
	// removed does nothing until discovery shows the kind again.
	removed
	// stopping stores the cursor one last time.
	stopping
)

// Tracker is the state of one watch, from reading its cursor until a write to the log fails.
type Tracker struct {
	config     Config
	phase      phase
	recordings *Recordings
	// cursor is how far the kind has been read. The log may be behind it.
	cursor Cursor

	connection
	catchingUp
	healing
	listing
	checkpoints
	// dropped has the time of the last change that was left out, for each unrecorded namespace.
	dropped map[string]time.Time
	// droppedBefore is the same for any namespace, from before this tracker kept count.
	droppedBefore time.Time

	// These belong to the present step.
	now, wakeAt time.Time
	actions     []Action
	requested   bool
}

// New returns a tracker. Its first step should be a [Tick].
func New(config Config, now time.Time) *Tracker {
	t := &Tracker{config: config, recordings: config.Recordings, cursor: config.Cursor, dropped: map[string]time.Time{}, now: now}
	t.cursor.Kind, t.cursor.Namespace = config.Watch.Kind, config.Watch.Namespace
	t.cursor.Owner, t.mustSave = config.Owner, config.Cursor.Owner != config.Owner
	t.flushed, t.flushedAt, t.savedAt, t.droppedBefore = t.cursor, now, config.CursorTime, t.cursor.Dropped
	t.interrupted, t.failing, t.troubled, t.newest = true, config.Failing, config.Failing, config.Newest
	if owed := t.cursor.Owed; !owed.IsZero() {
		t.cursor.Owed = time.Time{}
		t.addPending(Pending{Type: record.Gap, From: owed, Reason: reasonRecordingMissed})
	}
	if config.Watch.OfNamespaces() {
		// Flags can opt a namespace in or out without any event.
		t.relist = toVerify
	}
	if owed := t.cursor.ListOwed; !owed.IsZero() {
		t.cursor.ListOwed = time.Time{}
		t.oweList(owed)
	}
	// Whoever began these searches has gone.
	t.abandoned = t.takePending(Pending.isSearch)
	for _, search := range t.abandoned {
		t.oweList(search.Search.Began)
	}
	switch {
	case config.Newest.Epoch > t.cursor.Epoch:
		t.cursor.Epoch, t.cursor.Version, t.gapReason = config.Newest.Epoch, "", reasonRestored
	case t.cursor.Version == "":
		t.gapReason = reasonUnwatched
	case !versions.Ordered(t.cursor.Version):
		t.gapReason = reasonUnordered
	case config.Retention > 0 && now.Sub(config.CursorTime) > time.Duration(config.Retention)/2:
		t.gapReason = reasonLongAbsence
	}
	return t
}

// Step applies one input. The caller carries out the actions in order. If one is
// a request, its answer must be the next input. If a write to the log fails, the
// caller drops the tracker and makes a new one from the stored cursor.
func (t *Tracker) Step(input Input, now time.Time) []Action {
	t.now, t.wakeAt, t.actions, t.requested = now, time.Time{}, nil, false
	input.applyTo(t)
	if !t.requested {
		t.plan()
	}
	return t.actions
}

// WakeAt returns when the tracker needs a [Tick] if nothing else happens, or the zero time.
func (t *Tracker) WakeAt() time.Time { return t.wakeAt }

// plan does whatever has become due. It makes at most one request.
func (t *Tracker) plan() {
	replayed := t.replayHealed()
	if t.phase == watching {
		t.finishRoundIfCaughtUp()
	}
	t.checkpointIfDue()
	switch {
	case t.phase == disconnected && t.due(t.retryAt):
		t.askVersion()
	case t.phase == watching && replayed:
		t.keepWatchOpen()
		if !t.startRoundIfDue() {
			t.askVersionIfDue()
		}
	}
}

func (t *Tracker) do(action Action) { t.actions = append(t.actions, action) }

// due reports whether a moment has come. If not, the tracker will be woken then.
func (t *Tracker) due(at time.Time) bool {
	if t.now.Before(at) {
		t.wakeAt = earliest(t.wakeAt, at)
		return false
	}
	return true
}

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
