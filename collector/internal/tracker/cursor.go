package tracker

import (
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
)

const (
	// The API server keeps at least 100 events of a kind, and about 75 s of a busy one.
	// A cursor that is fresher than half of either leaves the rest for a successor.
	cursorEvents   = 50
	cursorInterval = 30 * time.Second
)

// Cursor is a [record.Cursor] with the fields that only collectors read.
type Cursor struct {
	record.Cursor
	Pending []Pending `json:"pending,omitempty"`
	// QuietUpTo is a version up to which the kind is believed to have no further change. It
	// is used once Version has expired, as an idle one does whenever etcd is compacted.
	QuietUpTo string `json:"quietUpTo,omitempty"`
	// Dropped is when a change was last left out. If a recording turns out to have begun before then, that is a gap.
	Dropped time.Time `json:"dropped,omitzero"`
	// ListOwed is set in a cursor that was stored between a gap and the list that repairs it. It is when that list became due.
	ListOwed time.Time `json:"listOwed,omitzero"`
}

// Supersedes reports whether c may replace a stored cursor, which another collector may have written.
func (c Cursor) Supersedes(stored Cursor) bool {
	switch {
	case c.Epoch != stored.Epoch:
		return c.Epoch > stored.Epoch
	case c.Recordings != stored.Recordings:
		return c.Recordings > stored.Recordings
	}
	return !versions.After(stored.Version, c.Version)
}

// checkpoints is the state of getting what has been read into the log, and the cursor after it.
type checkpoints struct {
	// flushing is the checkpoint that waits for acknowledgements, if there is one.
	flushing *checkpoint
	// flushed is how far the log is known to be complete. The stored cursor may be older.
	flushed            Cursor
	flushedAt, savedAt time.Time

	// The rest is what has happened since the last checkpoint began.
	mustFlush, mustSave, unflushed bool
	unsavedEvents                  int
	// lateSince is a moment before the first change that arrived late, or zero.
	lateSince time.Time
	// listedLateSince is when a list that came late had been due, or zero.
	listedLateSince time.Time
	drained         []string
	// searched has the searches whose finds have been queued.
	searched []Pending
}

type checkpoint struct {
	cursor                     Cursor
	lateSince, listedLateSince time.Time
	drained                    []string
	searched                   []Pending
	// complete is false if the cursor must not be stored, because a successor would not know of a list that is still to be made.
	complete, mustSave bool
	// healedBefore is set if this is a step of healing. It is a version that the cluster has reached.
	healedBefore string
}

func (t *Tracker) checkpointIfDue() {
	if t.flushing != nil {
		return
	}
	// All idle kinds together write about one cursor a minute.
	idleInterval := t.config.Retention.RefreshInterval(max(time.Hour, time.Duration(t.config.Watches)*time.Minute))
	// A list waits for healing to end. If no cursor were stored meanwhile, each fault would undo all the steps.
	beforeList := t.relist == toRepair && t.stepUnflushed && t.flushed.Epoch == t.cursor.Epoch && !t.flushed.Seen.IsZero()
	complete := (t.relist == noRelist || beforeList) && t.newestSince.IsZero() && !t.cursor.Seen.IsZero()
	mustSave := complete && (t.mustSave || t.phase != removed && t.due(t.savedAt.Add(idleInterval)))
	busy := (t.unflushed || t.unsavedEvents >= cursorEvents) && t.due(t.flushedAt.Add(cursorInterval))
	if !mustSave && !t.mustFlush && !busy {
		return
	}
	t.declarePending()
	t.flushing = &checkpoint{
		cursor: t.cursor, lateSince: t.lateSince, listedLateSince: t.listedLateSince, drained: t.drained, searched: t.searched,
		complete: complete, mustSave: mustSave || t.unsavedEvents >= cursorEvents,
	}
	if t.stepUnflushed {
		t.flushing.healedBefore, t.stepUnflushed = t.healedBefore, false
	}
	// Nothing more is vouched for until an owed list is made, and nothing beyond the start of a search.
	if beforeList {
		t.flushing.cursor.ListOwed, t.flushing.cursor.Seen = t.accountedUpTo.UTC(), earliest(t.cursor.Seen, t.flushed.Seen)
	}
	for _, p := range t.cursor.Pending {
		if p.isSearch() {
			t.flushing.cursor.Seen = earliest(t.flushing.cursor.Seen, p.From)
		}
	}
	t.mustSave, t.searched, t.listedLateSince = t.mustSave && !complete, nil, time.Time{}
	t.mustFlush, t.unflushed, t.lateSince, t.drained, t.flushedAt = false, false, time.Time{}, nil, t.now
	t.do(Flush{})
}

func (f Flushed) applyTo(t *Tracker) {
	done := t.flushing
	if f.Lost {
		t.closeWatch()
		t.phase = stopping
		t.do(Done{Lost: true})
		return
	}
	t.flushing = nil
	// The delay is declared only now, because it says that none of those changes is missing.
	if f.Late {
		delay := record.Interval{From: done.lateSince, Reason: reasonReplayed}
		if len(done.searched) == 0 {
			delay.FromVersion, delay.ToVersion = t.flushed.Version, done.cursor.Version
		}
		t.declare(record.Delayed, delay)
	}
	if !done.listedLateSince.IsZero() {
		t.declare(record.Delayed, record.Interval{From: done.listedLateSince, Reason: reasonListedLate})
	}
	for _, search := range done.searched {
		if f.Overtaken {
			t.declareShortLived(search)
		}
	}
	// The log is often ahead of a step of healing, since an earlier attempt may have written more.
	if versions.After(f.Ahead.Version, t.cursor.Version) && !versions.Reached(done.healedBefore, f.Ahead.Version) {
		// Unless the cluster has reached that version, etcd was restored, and changes were skipped for nothing.
		t.newest, t.newestSince = f.Ahead, earliest(t.flushed.Seen, t.now)
		if t.relist == toVerify || done.cursor.Compared.After(t.flushed.Compared) {
			// Only a comparison found this, so it may have been so ever since the last one.
			t.newestSince = earliest(t.newestSince, t.flushed.Compared)
		}
		t.needSeen(t.now)
		t.mustSave, done.complete = t.mustSave || done.mustSave, false
	}
	for _, namespace := range done.drained {
		t.do(ForgetHeads{namespace})
	}
	switch {
	case f.InferenceRefused && t.phase == removed:
		t.endRemovedObjects(false)
		t.mustSave = true
	case f.InferenceRefused:
		t.repairDifferences()
	case done.complete && done.cursor.Epoch == t.cursor.Epoch:
		if t.relist == noRelist && done.cursor.Compared.Equal(t.cursor.Compared) {
			t.doubtedSince = time.Time{}
		}
		t.flushed = done.cursor
		if done.mustSave || f.Written > 0 {
			t.save(done.cursor)
		}
		t.reportState()
	}
	t.troubled = t.troubled && (t.failures > 0 || t.phase != watching || t.flushed.Seen.Before(t.connectedAt))
	t.do(t.flushed.vouch(t.troubled))
	if t.phase == stopping && !t.mustFlush {
		t.do(Done{})
	}
}

func (t *Tracker) save(cursor Cursor) {
	cursor.Seen, cursor.Compared, cursor.Dropped = cursor.Seen.UTC(), cursor.Compared.UTC(), cursor.Dropped.UTC()
	t.savedAt, t.unsavedEvents = t.now, 0
	t.do(SaveCursor{cursor})
}

// repairDifferences follows a list that found a change which the watch never delivered.
func (t *Tracker) repairDifferences() {
	gap := record.Interval{From: earliest(earliest(t.flushed.Compared, t.flushed.Seen), t.now), Reason: reasonDiffered}
	gap.From, t.doubtedSince = earliest(gap.From, t.doubtedSince), time.Time{}
	if t.config.Watch.Polled() {
		gap.Reason = reasonPolled
	}
	t.declare(record.Gap, gap)
	t.relist, t.round, t.accountedUpTo = toRepair, nil, t.now
}

// reportState follows a checkpoint, when the log has the present state of the recorded namespaces.
func (t *Tracker) reportState() {
	switch {
	case t.phase == removed && t.flushed.Version == "":
		t.do(SetState{record.Removed, t.removalReason()})
	case t.phase != watching:
	case t.failing && (t.failures > 0 || t.flushed.Seen.Before(t.connectedAt)):
		t.needSeen(t.now)
	default:
		t.failing = false
		t.do(Report{})
		t.do(SetState{State: record.Covered})
	}
}
