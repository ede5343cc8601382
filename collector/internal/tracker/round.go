package tracker

import (
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/record"
)

const (
	// comparisonInterval bounds the life of a record from a collector that had lost its lease.
	comparisonInterval = 6 * time.Hour
	pollInterval       = 10 * time.Second
	// optInBatch lets one list serve namespaces that opt in together, often by the hundred.
	optInBatch = 20 * time.Millisecond
	// listPatience is how long after a start or a gap its list may end without a delay being declared.
	// Readers find such a list by themselves, but look only a few minutes ahead for it.
	listPatience = time.Minute
)

// relist says why every recorded namespace must be listed. Until then, only a step of healing stores a cursor.
type relist int

const (
	noRelist relist = iota
	// toVerify expects no difference. One that it finds needs a gap first.
	toVerify
	// toRepair follows a gap, and writes the differences as inferred changes.
	toRepair
)

// listing is the state of keeping the log level with the set of recorded namespaces.
type listing struct {
	round              *round
	relist             relist
	roundAt, recheckAt time.Time
	// doubtedSince is set while a list verifies that a presumably quiet time had no change. It is when that time began.
	doubtedSince time.Time
	// accountedUpTo is when a gap, or the healing of a new kind, ended. It is zero once a list has followed.
	accountedUpTo time.Time
	// gapRecordings is the recording sequence at the last gap, which covers the namespaces that had stopped by then.
	gapRecordings uint64
	// checkedStarts is the recording sequence up to which starts have been checked for dropped changes.
	checkedStarts uint64
}

// round lists the namespaces that need it, lets the watch catch up if that is
// needed, and then moves the cursor past the recording notes that it began with.
type round struct {
	began      time.Time
	recordings uint64
	list       List
	// whole is true if the list is of every recorded namespace.
	whole    bool
	draining []string
	absent   map[string]string
	// caughtUpAt is the moment that Seen must pass, or zero.
	caughtUpAt time.Time
}

func (t *Tracker) nextComparison() time.Time {
	interval := comparisonInterval
	if watch := t.config.Watch; watch.Polled() && t.recordings.Notes[watch.Namespace].State == record.RecordingOn {
		interval = pollInterval
	} else if watch.Polled() {
		interval = time.Second
	}
	return earliest(t.cursor.Compared.Add(t.config.Retention.RefreshInterval(interval)), t.recheckAt)
}

// startRoundIfDue reports whether it made a request.
func (t *Tracker) startRoundIfDue() bool {
	if t.round != nil {
		return false
	}
	notesChanged := !t.config.Watch.OfNamespaces() && t.recordings.Sequence > t.cursor.Recordings
	if t.relist == noRelist && !notesChanged && t.due(t.nextComparison()) {
		t.relist = toVerify
	}
	if t.relist == noRelist && (!notesChanged || !t.due(t.roundAt)) {
		return false
	}
	t.round = t.planRound()
	if namespaces := t.round.list.Namespaces; namespaces != nil && len(namespaces) == 0 {
		Listed{}.applyTo(t)
		t.plan()
	} else {
		t.do(t.round.list)
	}
	return true
}

func (t *Tracker) planRound() *round {
	r := &round{began: t.now, whole: t.relist != noRelist}
	r.list = List{Verifying: t.relist == toVerify, template: journal.Change{
		Origin: journal.Found, Epoch: t.cursor.Epoch, AsOf: t.cursor.Version,
		FreshTime: t.config.Retention.RefreshBefore(t.now),
	}}
	t.declareAbandoned()
	if t.config.Watch.OfNamespaces() {
		r.list.recordings = t.recordings
		return r
	}
	t.declareMissedRecordings()
	r.recordings, r.list.Namespaces, r.list.Starting = t.recordings.Sequence, t.recordedNamespaces(), map[string]bool{}
	for _, namespace := range slices.Sorted(maps.Keys(r.list.Namespaces)) {
		note := t.recordings.Notes[namespace]
		if note.State == record.RecordingDraining {
			r.draining = append(r.draining, namespace)
		}
		if note.Started > t.cursor.Recordings {
			r.list.Starting[namespace] = true
		} else if !r.whole {
			delete(r.list.Namespaces, namespace)
		}
	}
	return r
}

// declareMissedRecordings declares one gap for the recordings that started or stopped without this kind.
func (t *Tracker) declareMissedRecordings() {
	knownStops := max(t.cursor.Recordings, t.gapRecordings)
	for note := range t.notes {
		if note.State != record.RecordingDraining && note.Drained > knownStops {
			t.addPending(Pending{Type: record.Gap, From: t.unseenSince(), Reason: reasonRecordingMissed})
			t.gapRecordings = t.recordings.Sequence
		}
		lastDropped := latest(t.dropped[note.Namespace], t.droppedBefore)
		if note.Started > max(t.cursor.Recordings, t.checkedStarts) && !lastDropped.Before(note.From) {
			t.addPending(Pending{Type: record.Gap, From: note.From, Reason: reasonRecordingMissed})
		}
	}
	t.checkedStarts = t.recordings.Sequence
	t.declarePending()
	maps.DeleteFunc(t.dropped, func(_ string, at time.Time) bool { return t.now.Sub(at) > 24*time.Hour })
}

func (l Listed) applyTo(t *Tracker) {
	r := t.round
	r.absent = l.Absent
	// The watch may yet deliver those deletes itself, and a draining namespace's last changes.
	if (len(r.absent) > 0 || len(r.draining) > 0) && !t.config.Watch.Polled() {
		r.caughtUpAt = t.now
		if len(r.draining) > 0 {
			r.caughtUpAt = latest(t.now, r.began.Add(versionLag))
		}
	}
	// A namespace that is created later is owed changes only from now on, when every kind is watching.
	if !r.caughtUpAt.IsZero() || t.config.Watch.OfNamespaces() {
		t.needSeen(latest(t.now, r.caughtUpAt))
	}
}

// endDeletedNamespaces ends the objects of the namespaces that were deleted without this kind. A gap says so already.
func (t *Tracker) endDeletedNamespaces() {
	deleted := map[string]uint64{}
	for note := range t.notes {
		if note.Deleted && note.State == record.RecordingOff && note.Drained > t.cursor.Recordings {
			deleted[note.Namespace] = 0
		}
	}
	if len(deleted) > 0 {
		t.endObjects(deleted, t.cursor.Version, false)
	}
}

// unlistedSince returns from when the log has lacked what a list is yet to supply, or the zero time.
func (t *Tracker) unlistedSince() (since time.Time) {
	if !t.accountedUpTo.IsZero() || t.config.Watch.OfNamespaces() {
		return t.accountedUpTo
	}
	for note := range t.notes {
		if t.records(note) && note.Started > t.cursor.Recordings {
			since = earliest(since, note.From)
		}
	}
	return since
}

func (t *Tracker) finishRoundIfCaughtUp() {
	r := t.round
	if r == nil || t.cursor.Seen.Before(r.caughtUpAt) {
		return
	}
	if presumed := t.expected(record.Delayed); presumed.isExpectation() && !r.caughtUpAt.IsZero() {
		t.addPending(Pending{Type: record.Gap, From: presumed.From, Reason: reasonLagged, IfChangeUpTo: presumed.IfChangeUpTo})
	}
	if !t.config.Watch.OfNamespaces() {
		t.declareMissedRecordings()
		t.endDeletedNamespaces()
	}
	for _, subject := range slices.Sorted(maps.Keys(r.absent)) {
		t.do(Write{Change: &journal.Change{
			Origin: journal.Absent, Subject: subject, Epoch: t.cursor.Epoch, AsOf: r.absent[subject], Time: t.now,
			NoInference: r.list.Verifying && !r.list.Starting[journal.NamespaceOf(subject)],
		}})
	}
	if since := t.unlistedSince(); !since.IsZero() && t.now.Sub(since) > listPatience {
		t.listedLateSince, t.mustSave = earliest(t.listedLateSince, since), true
	}
	t.accountedUpTo = time.Time{}
	if r.whole {
		t.cursor.Compared = r.began
		if !r.began.Before(t.recheckAt) {
			t.recheckAt = time.Time{}
		}
	}
	if t.config.Watch.Polled() {
		t.cursor.Seen = r.began
	}
	t.mustSave = t.mustSave || t.relist == toRepair || r.recordings > t.cursor.Recordings
	t.cursor.Recordings = max(t.cursor.Recordings, r.recordings)
	t.round, t.relist, t.mustFlush, t.drained = nil, noRelist, true, append(t.drained, r.draining...)
}
