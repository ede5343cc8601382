package tracker

import (
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
)

// The reasons that gaps and delays give.
const (
	reasonExpired         = "the API server no longer had the kind's history (410 Gone)"
	reasonRestored        = "the cluster's resourceVersions ran backwards, as after an etcd restore"
	reasonUnwatched       = "the kind was not being watched"
	reasonUnordered       = "the kind's resourceVersions have no order, so its watch cannot be replayed"
	reasonLongAbsence     = "the collector was away for more than half the retention"
	reasonRecordingMissed = "a namespace's recording started or stopped without this kind's watch"
	reasonLagged          = "the watch lagged behind a list, so changes came too late to be recorded"
	reasonDiffered        = "a comparison found that the log and the cluster differed"
	reasonPolled          = "with --namespaces, Namespace objects are polled, not watched"
	reasonShortLived      = "everything else was recovered from etcd's history"
	reasonListedLate      = "the kind could be listed only long after a gap, or a recording's start"
	reasonReplayed        = "the collector was not watching, and has replayed what happened"
)

// versionLag is how old a "present" version can be: each server of k3s refreshes its own once a second.
// So gaps begin that much earlier, and a namespace is let go that much later.
const versionLag = time.Second

// Pending is a gap or a delay that is not declared yet. It is stored with the cursor, so a successor declares it.
type Pending struct {
	Type   record.Type `json:"type"`
	From   time.Time   `json:"from"`
	Reason string      `json:"reason,omitempty"`
	// IfChangeUpTo, if set, makes this an expectation: the kind is presumed to have no further
	// change up to this version, and the gap or delay is real only if one arrives.
	IfChangeUpTo string `json:"ifChangeUpTo,omitempty"`
	// Search, if set, makes this a gap of short-lived objects, which is real only if the search is not finished.
	Search Search `json:"search,omitzero"`
}

func (p Pending) isExpectation() bool { return p.IfChangeUpTo != "" }

func (p Pending) concerns(version string) bool {
	return p.isExpectation() && versions.Reached(p.IfChangeUpTo, version)
}

// addPending joins p to an entry of the same sort, which keeps its start, so the list stays short.
func (t *Tracker) addPending(p Pending) {
	sameSort := func(other Pending) bool {
		return other.Type == p.Type && other.isExpectation() == p.isExpectation() && !other.isSearch()
	}
	for _, other := range t.takePending(sameSort) {
		p.From = earliest(p.From, other.From)
	}
	t.cursor.Pending = append(slices.Clip(t.cursor.Pending), p)
}

// takePending removes entries. It makes a new list, because earlier cursors share the old one.
func (t *Tracker) takePending(wanted func(Pending) bool) (taken []Pending) {
	if !slices.ContainsFunc(t.cursor.Pending, wanted) {
		return nil
	}
	all := t.cursor.Pending
	t.cursor.Pending = nil
	for _, p := range all {
		if wanted(p) {
			taken = append(taken, p)
		} else {
			t.cursor.Pending = append(t.cursor.Pending, p)
		}
	}
	return taken
}

// expected returns the expectation of a type, or the zero value.
func (t *Tracker) expected(recordType record.Type) Pending {
	for _, p := range t.cursor.Pending {
		if p.Type == recordType && p.isExpectation() {
			return p
		}
	}
	return Pending{}
}

func (t *Tracker) dropExpectations() { t.takePending(Pending.isExpectation) }

func (t *Tracker) dropMetExpectations() {
	t.takePending(func(p Pending) bool { return p.isExpectation() && versions.Reached(t.cursor.Version, p.IfChangeUpTo) })
}

// declareIfUnexpected declares a gap for a change that comes after a namespace was let go, or a delete inferred, without it.
func (t *Tracker) declareIfUnexpected(version string) {
	for _, p := range t.takePending(func(p Pending) bool { return p.Type == record.Gap && p.concerns(version) }) {
		t.declare(record.Gap, record.Interval{From: p.From, Reason: p.Reason})
	}
}

func (t *Tracker) declareAbandoned() {
	for _, p := range t.abandoned {
		t.declareShortLived(p)
	}
	t.abandoned = nil
}

// declarePending declares the gaps that are certain.
func (t *Tracker) declarePending() {
	t.declareAbandoned()
	for _, p := range t.takePending(func(p Pending) bool { return !p.isExpectation() && !p.isSearch() }) {
		t.declare(p.Type, record.Interval{From: p.From, Reason: p.Reason})
	}
}

func (t *Tracker) declare(recordType record.Type, interval record.Interval) {
	interval.Kind, interval.To = t.config.Watch.Kind, t.now
	if recordType == record.Gap {
		interval.From = interval.From.Add(-versionLag)
	}
	t.do(Declare{recordType, interval})
}
