package tracker

import (
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
)

const (
	longWatch = 30 * time.Minute
	// probeWatch is the shortest watch that gets a bookmark: the API server sends one two seconds before the end.
	probeWatch = 3 * time.Second
	// A long watch gets a bookmark each minute. A version asked for just before one needs no probe.
	askBeforeBookmark = 57 * time.Second
	bookmarkPatience  = 8 * time.Second
	// quietBeforeProbe is how long a watch must have had no change before a probe replaces it.
	quietBeforeProbe = 250 * time.Millisecond
	// cacheWait is how long the API server holds a list until its watch cache is current.
	cacheWait = 3 * time.Second
	// lateAfter is how long a change may take to arrive before it counts as delayed.
	lateAfter = 5 * time.Second
)

var errCutOff = errors.New("the API server ended the watch at once")

// catchingUp is the state of finding out up to which moment the watch has delivered every change.
//
// The tracker asks for the kind's present version. Once the watch has reached that
// target, every change made before the question has been delivered, and the
// cursor's Seen moves. An idle watch shows no version by itself, so a probe
// replaces it for a moment: a watch so short that it gets a bookmark at once.
type catchingUp struct {
	watch   openWatch
	askedAt time.Time
	targets []target
	// neededSeen is a moment that Seen should pass as soon as it can.
	neededSeen time.Time
	// The first probe sets one of these. A kind without a watch cache sends no bookmarks.
	cached, uncached bool
}

type openWatch struct {
	// openedAt is zero if no watch is open.
	openedAt, lastChange, lastBookmark time.Time
	probe                              bool
	// heldUntil is set while an event waits for its namespace's recording to start.
	heldUntil time.Time
}

type target struct {
	version string
	askedAt time.Time
	// From lateAt on, a change up to version is a delayed one. At probeAt, the open watch has had its chance.
	lateAt, probeAt time.Time
	// cacheLagged is true if the answer took so long that the API server must have given up waiting for its cache.
	cacheLagged bool
}

func (t *Tracker) askVersion() {
	t.askedAt = t.now
	t.do(AskVersion{})
}

func (t *Tracker) needSeen(moment time.Time) { t.neededSeen = latest(t.neededSeen, moment) }

func (c Confirm) applyTo(t *Tracker) {
	t.needSeen(t.now)
	t.mustSave = t.mustSave || c.Save
	if t.config.Watch.Polled() {
		t.recheckAt = t.now
	}
	if t.phase == disconnected {
		t.retryAt = earliest(t.retryAt, t.now.Add(time.Second))
	}
}

func (t *Tracker) askVersionIfDue() {
	if t.config.Watch.Polled() || !t.watch.heldUntil.IsZero() && !t.due(t.watch.heldUntil) {
		return
	}
	next := t.askedAt.Add(askBeforeBookmark + bookmarkPatience)
	if beforeBookmark := latest(t.watch.openedAt, t.watch.lastBookmark).Add(askBeforeBookmark); beforeBookmark.After(t.askedAt) {
		next = earliest(next, beforeBookmark)
	}
	needed := t.cursor.Seen.Before(t.neededSeen) && (len(t.targets) == 0 || t.askedAt.Before(t.neededSeen))
	if needed && t.due(t.neededSeen) || t.due(next) {
		t.askVersion()
	}
}

func (t *Tracker) addTarget(version string) {
	next := target{version: version, askedAt: t.askedAt, lateAt: t.askedAt.Add(lateAfter), probeAt: t.now}
	next.cacheLagged = !t.uncached && t.now.Sub(t.askedAt) >= cacheWait
	if t.interrupted {
		next.lateAt = time.Time{}
	}
	if t.cached && !t.interrupted && !t.cursor.Seen.Before(t.neededSeen) {
		next.probeAt = t.now.Add(bookmarkPatience)
	}
	t.targets = append(t.targets, next)
	// A kind in trouble must show that its watch works, even if there is nothing to deliver.
	if t.failures == 0 && !t.failing && !t.mustHeal && t.gapReason == "" {
		t.passTargets(t.delivered)
	}
}

func (t *Tracker) delivered(goal target) bool {
	return versions.Reached(t.cursor.Version, goal.version)
}

// passTargets moves Seen to the last target that has been passed.
func (t *Tracker) passTargets(passed func(target) bool) {
	for i, goal := range slices.Backward(t.targets) {
		if passed(goal) {
			t.cursor.Seen, t.targets, t.mustFlush = latest(t.cursor.Seen, goal.askedAt), t.targets[i+1:], true
			return
		}
	}
}

func (t *Tracker) keepWatchOpen() {
	var probeAt time.Time
	for _, goal := range t.targets {
		probeAt = earliest(probeAt, goal.probeAt)
	}
	w, wanted := t.watch, !probeAt.IsZero()
	switch {
	case t.config.Watch.Polled() || !w.heldUntil.IsZero():
	case w.openedAt.IsZero():
		t.openWatch(wanted && t.due(probeAt) || !t.cached && !t.uncached)
	case !wanted || w.probe && !w.openedAt.Before(t.targets[0].askedAt):
	case t.due(latest(probeAt, w.lastChange).Add(quietBeforeProbe)):
		if !w.probe {
			t.noteQuiet(t.targets[len(t.targets)-1])
		}
		t.openWatch(true)
	}
}

func (t *Tracker) openWatch(probe bool) {
	t.watch = openWatch{openedAt: t.now, probe: probe}
	lifetime := longWatch
	if probe {
		lifetime = probeWatch
	}
	t.do(OpenWatch{After: t.cursor.Version, Lifetime: lifetime})
}

func (t *Tracker) closeWatch() {
	if !t.watch.openedAt.IsZero() {
		t.watch = openWatch{}
		t.do(CloseWatch{})
	}
}

func (b Bookmark) applyTo(t *Tracker) {
	if t.uncached {
		// It has a watch cache after all, which may have been lagging.
		t.cursor.QuietUpTo = ""
	}
	t.watch.lastBookmark, t.cached, t.uncached = t.now, true, false
	t.watchWorks()
	t.advanceTo(b.Version)
}

func (t *Tracker) advanceTo(version string) {
	// A cache that trails the list may send an older bookmark.
	if version != "" && !versions.After(t.cursor.Version, version) {
		t.cursor.Version = version
	}
	t.passTargets(t.delivered)
	t.dropMetExpectations()
}

func (WatchEnded) applyTo(t *Tracker) {
	w := t.watch
	idle, lasted := w.lastChange.IsZero(), t.now.Sub(w.openedAt)
	switch {
	case idle && lasted < time.Second:
		Failed{Cause: Other, Err: errCutOff}.applyTo(t)
	case !w.probe:
		t.watchWorks()
		t.disconnect(t.now)
	default:
		t.watchWorks()
		t.closeWatch()
		whole := lasted >= probeWatch*9/10
		t.uncached = t.uncached || whole && !t.cached && !t.cacheMayLag() && lasted < probeWatch+lateAfter
		if whole {
			// The watch works, and a server that has just started may send no bookmark to show that.
			t.passTargets(t.delivered)
		}
		// A probe that lacks the bookmark of a kind that sends them may have been stalled.
		if idle && whole && (t.uncached || !w.lastBookmark.IsZero()) {
			t.presumeCaughtUp(w.openedAt)
		}
	}
}

// cacheMayLag reports whether a slow answer can explain why no bookmark came. If that goes on for long, the API is just slow.
func (t *Tracker) cacheMayLag() bool {
	return len(t.targets) > 0 && t.targets[len(t.targets)-1].cacheLagged && t.now.Sub(t.targets[0].askedAt) < maxLag
}

// presumeCaughtUp takes a whole probe without a change as proof that there is none
// up to the targets. Nothing better can be had from a kind that sends no
// bookmarks, or whose bookmarks are stale, as before Kubernetes 1.31. The cursor's
// version stays, so a change that comes after all is still seen, and declared.
func (t *Tracker) presumeCaughtUp(probeOpenedAt time.Time) {
	probed := func(goal target) bool { return !goal.askedAt.After(probeOpenedAt) }
	if t.uncached {
		// A second silent watch straight from etcd settles the earlier presumption, which would widen every later gap.
		t.takePending(func(p Pending) bool { return p.isExpectation() && t.now.Sub(p.From) > askBeforeBookmark })
	}
	for _, goal := range t.targets {
		if probed(goal) && !t.delivered(goal) {
			t.addPending(Pending{Type: record.Delayed, From: t.cursor.Seen, IfChangeUpTo: goal.version})
			t.noteQuiet(goal)
		}
	}
	t.passTargets(func(goal target) bool { return probed(goal) && !goal.cacheLagged })
	t.targets = slices.DeleteFunc(t.targets, probed)
}

// noteQuiet remembers that a watch straight from etcd, which has no cache to lag, has outlasted a target in silence.
func (t *Tracker) noteQuiet(goal target) {
	if t.uncached {
		t.cursor.QuietUpTo = goal.version
	}
}

// skipQuiet resumes an expired watch from [Cursor.QuietUpTo], and has a list verify
// that nothing was missed. It reports false if that version is no later.
func (t *Tracker) skipQuiet() bool {
	if !versions.After(t.cursor.QuietUpTo, t.cursor.Version) {
		return false
	}
	t.closeWatch()
	t.doubtedSince = earliest(t.doubtedSince, t.expected(record.Delayed).From)
	t.cursor.Version, t.relist, t.round = t.cursor.QuietUpTo, max(t.relist, toVerify), nil
	t.dropMetExpectations()
	return true
}
