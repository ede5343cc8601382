package tracker

import (
	"cmp"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
)

const (
	firstRetry = 50 * time.Millisecond
	// tolerableFailures in a row are part of any restart of the API server.
	tolerableFailures = 4
	// recheckAfter is how long after a gap the log is compared with a list again,
	// to find what a collector that had lost its lease wrote late.
	recheckAfter = time.Minute
)

// connection is the state of getting a watch going, and of the failures on the way.
type connection struct {
	retryAt  time.Time
	failures int
	// failing is true from when the kind's trouble is reported until its backlog is in the log.
	failing bool
	// interrupted is true if changes may have been waiting unseen.
	interrupted bool
	connectedAt time.Time
	// newest is a position in the log that the cluster must have reached. It may have hidden changes since newestSince.
	newest      record.Position
	newestSince time.Time
	// gapReason, if set, says why the watch cannot be resumed.
	gapReason string
}

func (p Present) applyTo(t *Tracker) {
	if t.ranBackwards(p.Version) {
		t.startEpoch()
	}
	if t.phase == disconnected {
		t.phase, t.connectedAt, t.mustFlush = watching, t.askedAt, true
	}
	switch {
	case t.config.Watch.Polled():
	case t.gapReason != "":
		t.skipTo(p.Version)
	default:
		t.addTarget(p.Version)
	}
	t.interrupted, t.newestSince = false, time.Time{}
}

// ranBackwards reports whether the log is ahead of the cluster, as after an etcd restore.
func (t *Tracker) ranBackwards(present string) bool {
	if t.newest.Epoch == t.cursor.Epoch && versions.After(t.newest.Version, present) {
		return true
	}
	return versions.After(t.cursor.Version, present) || versions.After(t.cursor.QuietUpTo, present)
}

// startEpoch lets lower versions follow higher ones in the log.
func (t *Tracker) startEpoch() {
	t.cursor.Epoch++
	t.cursor.Seen = earliest(t.cursor.Seen, t.newestSince)
	t.cursor.Version, t.gapReason = "", reasonRestored
	// The epoch is stored first, so that no record is ever of a later epoch than its cursor.
	claim := t.flushed
	claim.Epoch, claim.Version, claim.QuietUpTo, claim.Pending = t.cursor.Epoch, "", "", nil
	claim.Seen = earliest(claim.Seen, t.unseenSince())
	t.save(claim)
	// Only the core group is surely kept in etcd. An aggregated API may simply have restarted.
	if t.config.Watch.Kind.Group == "" {
		t.do(AnnounceRestore{})
	}
}

func (Restored) applyTo(t *Tracker) {
	// A kind that has just declared a gap has most likely seen the same restore.
	if (t.phase == watching || t.phase == disconnected) && !t.now.Before(t.recheckAt) {
		t.gapReason = reasonRestored
		t.disconnect(t.now)
	}
}

// skipTo gives up on the changes up to a version: it declares them a gap, and has a list make up for them.
func (t *Tracker) skipTo(version string) {
	t.closeWatch()
	gap := record.Interval{From: t.unseenSince(), FromVersion: t.cursor.Version, ToVersion: version, Reason: t.gapReason}
	if t.gapReason == reasonRestored {
		gap.FromVersion, gap.ToVersion = "", "" // Versions from before and after a restore do not bound anything.
	}
	if t.cursor.Seen.IsZero() {
		// A recording that is not known yet may turn out to have begun before now.
		t.cursor.Dropped, t.droppedBefore, t.checkedStarts = t.now, t.now, t.recordings.Sequence
	}
	// On a first start nothing was promised yet, so nothing is missing.
	if !gap.From.IsZero() {
		t.declare(record.Gap, gap)
		t.recheckAt = t.now.Add(recheckAfter)
	}
	t.cursor.Version, t.cursor.Seen, t.cursor.Compared = version, t.askedAt, t.askedAt
	t.gapReason, t.targets, t.round, t.cursor.QuietUpTo = "", nil, nil, ""
	t.relist, t.gapRecordings = toRepair, t.recordings.Sequence
	t.dropExpectations()
}

// unseenSince returns when changes that were promised may have begun to go unseen, or the zero time if none were promised.
func (t *Tracker) unseenSince() time.Time {
	since := t.cursor.Seen
	for _, pending := range t.cursor.Pending {
		since = earliest(since, pending.From)
	}
	if since.IsZero() {
		for note := range t.notes {
			since = earliest(since, note.From)
		}
	}
	// Nothing can have happened to a kind before it was defined, unless it replaced one that was being watched.
	if created := t.config.Definition.Created; t.cursor.Version == "" && !since.IsZero() && created.After(since) && created.Before(t.now) {
		return created
	}
	return since
}

func (d Definition) applyTo(t *Tracker) {
	t.config.Definition = d
	if t.phase != stopping {
		t.disconnect(t.now)
	}
}

// applyTo is the one place that turns a failure into a report and a pause.
func (f Failed) applyTo(t *Tracker) {
	if f.Cause == Expired && t.skipQuiet() {
		return
	}
	t.interrupted = true
	if f.Cause == Unreachable {
		t.do(Report{f.Err})
		t.backOff(2 * time.Second)
		return
	}
	if !t.failing {
		t.do(Report{})
	}
	switch {
	case f.Cause == Removed:
		t.retire()
		return
	case f.Cause == Silent && !t.watch.probe:
		// A kind without bookmarks falls silent whenever it is idle. The probe that follows will tell.
		t.disconnect(t.now)
		return
	case f.Cause == Expired:
		t.gapReason = cmp.Or(t.gapReason, reasonExpired)
	}
	if f.Cause == Forbidden || t.failures >= tolerableFailures {
		t.failing = true
		t.do(SetState{record.Failing, f.Err.Error()})
	}
	t.backOff(10 * time.Second)
}

func (t *Tracker) backOff(limit time.Duration) {
	t.disconnect(t.now.Add(wake.BackoffFrom(firstRetry, t.failures, limit, t.config.Jitter)))
	t.failures++
}

func (t *Tracker) disconnect(retryAt time.Time) {
	t.closeWatch()
	t.phase, t.retryAt, t.round, t.targets = disconnected, retryAt, nil, nil
}

// retire ends the history of a kind that is no longer served.
func (t *Tracker) retire() {
	t.disconnect(t.now)
	if t.cursor.Version != "" {
		t.declare(record.Gap, record.Interval{From: t.unseenSince(), FromVersion: t.cursor.Version, Reason: t.removalReason()})
	}
	// The objects of an aggregated API may live on, but those of a CRD go with it.
	if t.config.Definition.Custom {
		t.do(EndObjects{t.recordedNamespaces(), t.cursor.Epoch})
	}
	t.dropExpectations()
	t.cursor.Version, t.cursor.QuietUpTo, t.cursor.Seen = "", "", t.now
	t.phase, t.gapReason, t.relist, t.mustSave = removed, reasonUnwatched, noRelist, true
}

func (t *Tracker) removalReason() string {
	if t.config.Definition.Custom {
		return "its CustomResourceDefinition was deleted"
	}
	return "the API is no longer served, so its objects' fate is unknown"
}

func (Stop) applyTo(t *Tracker) {
	t.closeWatch()
	t.phase, t.mustFlush, t.mustSave = stopping, true, true
}
