package tracker

import (
	"cmp"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/record"
)

// stepPause lets the cursor be stored between two steps of healing.
const stepPause = 50 * time.Millisecond

// healing is the state of recovering the changes that a watch has forgotten; see package heal.
//
// Objects that were both created and deleted meanwhile take a long search to find. A kind
// that had no other change goes back to watching at once, and is searched in the background.
type healing struct {
	// mustHeal is true from a 410 until the changes that the watch cannot deliver are recovered or given up.
	mustHeal bool
	// cacheStart, if set, is where healing can end, because the watch cache has the rest. A busy kind's
	// cache moves on meanwhile, so once cacheTried is true, the next healing goes up to the present.
	cacheStart string
	cacheTried bool
	// healed has the recovered changes that have not been written yet. They lead up to healedTo.
	healed   []Event
	healedTo string
	// healedBefore is the cluster's version when the latest healing began. stepUnflushed is true until a checkpoint has taken its step.
	healedBefore  string
	stepUnflushed bool
	// searchUnsaved is true if the stored cursor does not know of a search yet.
	searchUnsaved bool
	// abandoned has the searches that will never end, until they are declared.
	abandoned []Pending
}

// startHealing reports whether it made a request. A kind that is new since the recordings began is healed from its creation.
func (t *Tracker) startHealing(present string) bool {
	isNew := t.gapReason == reasonUnwatched && t.config.Watch.Kind.Group != "" && !t.unseenSince().IsZero()
	if !t.config.Healing || !isNew && (!t.mustHeal || t.gapReason != "") {
		return false
	}
	if isNew || !versions.After(t.cacheStart, t.cursor.Version) || !versions.After(present, t.cacheStart) {
		t.cacheStart = ""
	}
	t.healedBefore = present
	t.do(Heal{From: t.cursor.Version, To: cmp.Or(t.cacheStart, present)})
	return true
}

func (t *Tracker) noteExpired(cacheStart string) {
	t.mustHeal, t.cacheStart = true, cacheStart
	if t.cacheTried {
		t.cacheStart = ""
	}
	t.cacheTried = true
}

func (u Unhealed) applyTo(t *Tracker) {
	present, seen := t.targets[len(t.targets)-1], t.unseenSince()
	if t.cacheStart != "" {
		// A gap must be followed by healing or reach the present, since it also stands for the namespaces that have stopped meanwhile.
		t.cacheStart = ""
		t.requested = t.startHealing(present.version)
		return
	}
	t.gapReason = cmp.Or(t.gapReason, reasonExpired+", and "+u.Err.Error())
	t.skipTo(u.Oldest)
	if u.Oldest != present.version {
		// What is left of etcd's history may still be recovered.
		t.cursor.Seen, t.targets = seen, []target{present}
		t.do(Heal{From: u.Oldest, To: present.version})
		t.requested = true
	}
}

func (h Healed) applyTo(t *Tracker) {
	if t.cursor.Version == "" {
		t.cursor.Seen = t.unseenSince()
		t.cursor.Version, t.gapReason, t.relist, t.mustSave = h.From, "", toVerify, true
		t.gapRecordings, t.checkedStarts, t.accountedUpTo = t.recordings.Sequence, t.recordings.Sequence, t.now
	}
	t.mustHeal, t.healed, t.healedTo = h.Partial, h.Events, h.To
	// A step is worth storing also if its changes were in the log already.
	t.mustSave = t.mustSave || len(h.Events) > 0
	for _, namespace := range h.Skipped {
		t.noteDropped(namespace)
	}
	search := Pending{Type: record.Gap, From: t.unseenSince(), Search: Search{h.From, h.To, t.now, t.cursor.Recordings}}
	switch h.ShortLived {
	case NotFound:
		t.giveUpSearch(search)
	case StillSearching:
		t.cursor.Pending, t.searchUnsaved = append(slices.Clip(t.cursor.Pending), search), true
	case Found:
	}
}

// replayHealed takes the recovered changes as if the watch had delivered them. It reports whether all are done.
func (t *Tracker) replayHealed() bool {
	for len(t.healed) > 0 {
		if !t.take(t.healed[0]) {
			return false
		}
		t.healed = t.healed[1:]
	}
	if t.healedTo != "" {
		t.advanceTo(t.healedTo)
		t.healed, t.healedTo, t.mustFlush, t.stepUnflushed = nil, "", true, true
		if t.mustHeal {
			// What the watch delivers after the last step has been waiting too.
			t.interrupted = true
			t.disconnect(t.now.Add(stepPause))
		}
	}
	return true
}

// saveSearches comes before the first write during a search. That write may be to
// the name of a short-lived object, which a successor could then no longer record.
func (t *Tracker) saveSearches() {
	if t.searchUnsaved {
		stored := t.flushed
		stored.Pending = slices.Concat(stored.Pending, slices.DeleteFunc(slices.Clone(t.cursor.Pending), func(p Pending) bool {
			return !p.isSearch()
		}))
		t.searchUnsaved, t.mustSave = false, true
		t.save(stored)
	}
}

func (s Searched) applyTo(t *Tracker) {
	searches := t.takePending(func(p Pending) bool { return p.Search.To == s.To })
	if len(searches) == 0 {
		return
	}
	search, complete := searches[0], s.Complete
	t.searchUnsaved = t.searchUnsaved && slices.ContainsFunc(t.cursor.Pending, Pending.isSearch)
	for _, e := range s.Events {
		note := t.recordings.Notes[e.Identity.Namespace]
		if t.Records(e.Identity.Namespace) && t.phase != removed {
			t.write(e, search.From, true).MustBeNew = true
		} else {
			complete = complete && !e.Intent.Wanted && note.Drained <= search.Search.Recordings
			t.noteDropped(e.Identity.Namespace)
		}
	}
	if !complete {
		t.giveUpSearch(search)
	} else if len(s.Events) > 0 {
		t.searched = append(t.searched, search)
	}
	// A stored cursor that names the search would have a successor declare it.
	t.mustSave = true
}

// giveUpSearch also lists the kind. The log can be ahead of the cursor, and so
// have the creation of a short-lived object, which would otherwise live on.
func (t *Tracker) giveUpSearch(search Pending) {
	t.declareShortLived(search)
	t.oweList(search.Search.Began)
}

// oweList has a list repair a gap that ended at a moment.
func (t *Tracker) oweList(since time.Time) {
	t.relist, t.round, t.recheckAt = toRepair, nil, t.now.Add(recheckAfter)
	t.accountedUpTo = earliest(t.unlistedSince(), since)
}

func (t *Tracker) declareShortLived(p Pending) {
	t.do(Declare{record.Gap, record.Interval{
		Kind: t.config.Watch.Kind, From: p.From.Add(-versionLag), To: p.Search.Began, FromVersion: p.Search.From, ToVersion: p.Search.To,
		ShortLivedOnly: true, Reason: reasonShortLived,
	}})
}

// Search is a search for short-lived objects that is under way.
type Search struct {
	From  string    `json:"from"`
	To    string    `json:"to"`
	Began time.Time `json:"began"`
	// Recordings is the cursor's when the search began.
	Recordings uint64 `json:"recordings"`
}

func (p Pending) isSearch() bool { return p.Search.To != "" }
