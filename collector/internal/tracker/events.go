package tracker

import (
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
)

// Intent is what the cluster says about a namespace, which the log's notes follow a moment later.
type Intent struct {
	// Wanted is true if the namespace is opted in.
	Wanted bool
	// AwaitedUntil is until when its recording may be about to start.
	AwaitedUntil time.Time
}

// Records reports whether the changes in a namespace are being written.
func (t *Tracker) Records(namespace string) bool {
	return t.config.Watch.OfNamespaces() || t.records(t.recordings.Notes[namespace])
}

func (t *Tracker) records(note record.Recording) bool {
	return note.State == record.RecordingOn || note.State == record.RecordingDraining && note.Drained > t.cursor.Recordings
}

func (e Event) applyTo(t *Tracker) {
	t.watchWorks()
	if !t.take(e) {
		t.watch.heldUntil = e.Intent.AwaitedUntil
		t.do(Hold{})
	}
}

// take writes or drops a change. It reports false if the change must wait.
func (t *Tracker) take(e Event) bool {
	version, note := e.Identity.ResourceVersion, t.recordings.Notes[e.Identity.Namespace]
	recorded := t.config.Watch.OfNamespaces() || t.records(note)
	// Kinds have no order among themselves, so a change can arrive before the opt-in that came first.
	if !recorded && (e.Intent.Wanted || note.State == "") && !t.due(e.Intent.AwaitedUntil) {
		return false
	}
	t.watch.heldUntil, t.watch.lastChange = time.Time{}, t.now
	t.passTargets(func(goal target) bool { return versions.After(version, goal.version) })
	madeAfter, late := t.dateChange(e)
	if t.config.Watch.OfNamespaces() || note.State != "" {
		t.declareIfUnexpected(version)
	}
	if recorded {
		t.write(e, madeAfter, late)
	} else {
		t.drop(e, note, madeAfter)
	}
	t.unsavedEvents++
	t.advanceTo(version)
	return true
}

// dateChange returns a moment before the change was made, and whether the change is known to have arrived late.
func (t *Tracker) dateChange(e Event) (madeAfter time.Time, late bool) {
	version := e.Identity.ResourceVersion
	if presumed := t.expected(record.Delayed); presumed.concerns(version) {
		return presumed.From, true
	}
	return t.cursor.Seen, e.AfterPause || t.healedTo != "" || slices.ContainsFunc(t.targets, func(goal target) bool {
		return versions.Reached(goal.version, version) && !e.Time.Before(goal.lateAt)
	})
}

func (t *Tracker) write(e Event, madeAfter time.Time, late bool) *journal.Change {
	t.saveSearches()
	if late {
		t.lateSince = earliest(t.lateSince, madeAfter)
	}
	change := &journal.Change{
		Origin: e.Origin, Identity: e.Identity, Epoch: t.cursor.Epoch, AsOf: e.Identity.ResourceVersion,
		Time: e.Time, MadeAfter: madeAfter, Late: late,
	}
	t.unflushed = true
	t.do(Write{change, e.Manifest})
	return change
}

// drop leaves out a change. That is a gap if its namespace's recording has not started in time, or has stopped without waiting.
func (t *Tracker) drop(e Event, note record.Recording, madeAfter time.Time) {
	if e.Intent.Wanted || note.Drained > t.cursor.Recordings {
		t.addPending(Pending{Type: record.Gap, From: madeAfter, Reason: reasonRecordingMissed})
	}
	t.noteDropped(e.Identity.Namespace)
}

func (t *Tracker) noteDropped(namespace string) {
	t.dropped[namespace], t.cursor.Dropped = t.now, t.now
}
