package tracker

import (
	"cmp"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
)

const (
	firstRetry = 50 * time.Millisecond
	// tolerableFailures in a row are part of any restart of the API server.
	tolerableFailures = 4
	// startingTime is how long the API server may take to serve every kind again.
	startingTime = 15 * time.Second
	// restorePatience is how long the cluster must stay behind the log before that counts as an etcd restore.
	restorePatience = 3 * time.Second
	// recheckAfter is how long after a gap the log is compared with a list again,
	// to find what a collector that had lost its lease wrote late.
	recheckAfter = time.Minute
)

// connection is the state of getting a watch going, and of the failures on the way.
type connection struct {
	retryAt  time.Time
	failures int
	// troubleSince is when the failures in a row began.
	troubleSince, unreachableAt, backwardsSince time.Time
	// troubled is true from a few failures in a row until the kind has caught up again.
	troubled bool
	// unbroken is true if a watch has worked, and nothing but a 404 has failed since.
	unbroken bool
	// removal is the gap that the kind's removal is, if objects turn out to be left over.
	removal record.Interval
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
	if !t.checkForRestore(p.Version) {
		return
	}
	if t.phase == disconnected {
		t.phase, t.connectedAt, t.mustFlush = watching, t.askedAt, true
		t.cursor.Owner = t.config.Owner
	}
	if !t.config.Watch.Polled() {
		t.addTarget(p.Version)
		t.requested = t.startHealing(p.Version)
		if !t.requested && (t.gapReason != "" || t.mustHeal) {
			t.gapReason = cmp.Or(t.gapReason, reasonExpired)
			t.skipTo(p.Version)
		}
	}
	t.interrupted, t.newestSince = false, time.Time{}
}

// checkForRestore reports whether a version can be used. One that is behind the log may
// come from a server that lags a little, as k3s's do, so it is asked for again first.
func (t *Tracker) checkForRestore(present string) bool {
	backwards := t.ranBackwards(present)
	if backwards {
		t.backwardsSince = earliest(t.backwardsSince, t.now)
	}
	switch {
	case backwards && t.now.Sub(t.backwardsSince) < restorePatience:
		t.interrupted = true
		t.disconnect(t.now.Add(restorePatience / 4))
		return false
	case backwards:
		t.startEpoch()
	case !t.backwardsSince.IsZero():
		// It may also be a restored cluster that has just passed the old version again.
		t.relist = max(t.relist, toVerify)
	}
	t.backwardsSince = time.Time{}
	return true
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
	t.abandoned = append(t.abandoned, t.takePending(Pending.isSearch)...)
	t.cursor.Epoch++
	t.cursor.Seen = earliest(t.cursor.Seen, t.newestSince)
	t.cursor.Version, t.gapReason = "", reasonRestored
	// The epoch is stored first, so that no record is ever of a later epoch than its cursor.
	claim := t.flushed
	claim.Epoch, claim.Version, claim.QuietUpTo, claim.Owner = t.cursor.Epoch, "", "", progress.Nobody
	claim.Seen = earliest(claim.Seen, t.unseenSince())
	t.save(claim)
	// Only the core group is surely kept in etcd. An aggregated API may simply have restarted.
	if t.config.Watch.Kind.Group == "" {
		t.do(AnnounceRestore{t.cursor.Seen})
	}
}

func (r Restored) applyTo(t *Tracker) {
	// A kind that has just declared a gap has most likely seen the same restore.
	if (t.phase == watching || t.phase == disconnected) && !t.now.Before(t.recheckAt) {
		if !t.cursor.Seen.IsZero() {
			t.cursor.Seen = earliest(t.cursor.Seen, r.Since)
		}
		t.gapReason = reasonRestored
		t.disconnect(t.now)
	}
}

// skipTo gives up on the changes up to a version: it declares them a gap, and has a list make up for them.
func (t *Tracker) skipTo(version string) {
	t.closeWatch()
	gap := record.Interval{From: t.unseenSince(), FromVersion: t.cursor.Version, ToVersion: version, Reason: t.gapReason}
	if t.cursor.Version != "" {
		gap.From = earliest(gap.From, t.unlistedSince())
	}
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
	t.relist, t.gapRecordings, t.mustHeal, t.accountedUpTo = toRepair, t.recordings.Sequence, false, t.now
	t.dropExpectations()
}

// unseenSince returns when changes that were promised may have begun to go unseen, or the zero time if none were promised.
func (t *Tracker) unseenSince() time.Time {
	since := t.cursor.Seen
	for _, pending := range t.cursor.Pending {
		if !pending.isSearch() {
			since = earliest(since, pending.From)
		}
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
	// The API server ends the watch of a deleted CRD itself, after its last changes.
	if t.phase != stopping && (t.phase != watching || !d.Gone || !d.Custom) {
		t.disconnect(t.now)
	}
}

func (t *Tracker) watchWorks() {
	t.failures, t.troubleSince, t.unbroken, t.cacheTried = 0, time.Time{}, true, false
}

// applyTo is the one place that turns a failure into a report and a pause.
func (f Failed) applyTo(t *Tracker) {
	if f.Cause == Expired && t.skipQuiet() {
		return
	}
	t.interrupted, t.troubleSince = true, earliest(t.troubleSince, t.now)
	t.unbroken = t.unbroken && (f.Cause == Missing || f.Cause == Removed || f.Err == errCutOff) //nolint:errorlint // It is never wrapped.
	if f.Cause == Expired {
		t.noteExpired(f.CacheStart)
	}
	if f.Cause == Unreachable {
		t.unreachableAt = t.now
		t.do(Report{f.Err})
	} else if !t.failing {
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
	}
	persistent := f.Cause == Forbidden || t.failures >= tolerableFailures
	if persistent && !t.troubled {
		// Progress notes will no longer cover the kind, so its cursor must say how far it had come.
		t.troubled, t.mustFlush, t.mustSave = true, true, true
	}
	// A server that is starting refuses everything for a while, even with 403.
	starting := t.now.Sub(t.unreachableAt) < startingTime ||
		f.Cause != Forbidden && !t.connectedAt.IsZero() && t.now.Sub(t.troubleSince) < startingTime
	if starting {
		t.backOff(2 * time.Second)
		return
	}
	if persistent {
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
	t.phase, t.retryAt, t.round, t.targets, t.healed, t.healedTo = disconnected, retryAt, nil, nil, nil, ""
}

// retire ends the history of a kind that is no longer served.
func (t *Tracker) retire() {
	t.disconnect(t.now)
	// Deleting a CRD deletes its objects first. A watch that was unbroken has seen that, unless some are left over.
	sawAll := t.config.Definition.Custom && t.unbroken && !t.mustHeal && !t.cursor.Seen.Before(t.connectedAt)
	retiredBefore := t.cursor.Version == "" && !t.cursor.Seen.IsZero() && t.connectedAt.IsZero()
	t.removal = record.Interval{From: t.unseenSince(), FromVersion: t.cursor.Version, Reason: t.removalReason()}
	t.endRemovedObjects(sawAll || retiredBefore)
	t.dropExpectations()
	t.cursor.Version, t.cursor.QuietUpTo, t.cursor.Owner, t.cursor.Seen = "", "", progress.Nobody, t.now
	t.phase, t.gapReason, t.relist, t.mustSave = removed, reasonUnwatched, noRelist, true
	t.connectedAt, t.mustHeal, t.unbroken = time.Time{}, false, false
}

// endRemovedObjects declares the removal a gap, unless nothing is expected to be missing.
func (t *Tracker) endRemovedObjects(expectNone bool) {
	if !expectNone && !t.removal.From.IsZero() {
		t.declare(record.Gap, t.removal)
	}
	// The objects of an aggregated API may live on, but those of a CRD go with it.
	if t.config.Definition.Custom {
		t.endObjects(t.recordedNamespaces(), t.removal.FromVersion, expectNone)
	}
}

func (t *Tracker) endObjects(namespaces map[string]uint64, version string, expectNone bool) {
	t.do(EndObjects{namespaces, journal.Change{
		Origin: journal.Absent, Epoch: t.cursor.Epoch, AsOf: version, Time: t.now, NoInference: expectNone,
	}})
}

func (t *Tracker) removalReason() string {
	if t.config.Definition.Custom {
		return "its CustomResourceDefinition was deleted"
	}
	return "the API is no longer served, so its objects' fate is unknown"
}

func (s Stop) applyTo(t *Tracker) {
	t.disconnect(t.now)
	if s.Release {
		t.cursor.Owner = progress.Nobody
	}
	t.phase, t.mustFlush, t.mustSave = stopping, true, true
}
