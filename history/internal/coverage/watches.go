package coverage

import (
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// Margin is how old a kind's frontier may be for a question that runs up to now.
	Margin = 3 * time.Minute
	// Grace is how overdue a note or a heartbeat may be before its collector counts as silent.
	Grace = 15 * time.Second
	// removalTime is how long before the note that a kind is removed its last cursor may end.
	removalTime = 30 * time.Second
)

// frontier is how far a collector vouches for one watch.
type frontier struct {
	// Hole is all the time after that. Its From is zero if nothing is vouched for.
	Hole
	// current is true if a collector is at work on the watch, and has nothing to report.
	current bool
}

func (j *judge) watches() {
	var watched []subjects.Kind
	for _, w := range j.Watches {
		if j.Concerns(w.Kind) && (j.Namespace == "" || w.sees(j.Namespace) || w.Kind == GroupOf(w.Kind)) {
			watched = append(watched, w.Kind)
			j.watch(w)
		}
	}
	unknown := slices.DeleteFunc(slices.Clone(j.Kinds), func(k subjects.Kind) bool { return slices.Contains(watched, k) || !j.Concerns(k) })
	switch {
	case len(watched) > 0 && len(unknown) == 0, j.hides():
	case j.Heartbeats != nil:
		f := j.heartbeatFrontier(Cursor{})
		f.Kinds = unknown
		j.addFrontier(f)
	default:
		j.add(Hole{Reason: Undiscovered, Kinds: unknown, Detail: "no collector has reported on it", Pending: true})
	}
}

func (w Watch) sees(namespace string) bool {
	return w.Namespace == namespace || w.Namespace == "" && namespace != subjects.ClusterScope
}

// hides reports whether the reader lacks notes without which every frontier would be a guess.
func (j *judge) hides() bool {
	return slices.ContainsFunc(j.Hidden, func(section subjects.Section) bool { return section != subjects.Gaps })
}

// lapse is a time during which a kind's state was excluded or failing.
type lapse struct {
	record.Coverage
	Span
}

func (w Watch) lapses() (lapses []lapse) {
	for _, state := range w.States {
		if last := len(lapses) - 1; last >= 0 && lapses[last].To.IsZero() {
			if lapses[last].State == state.State {
				lapses[last].Coverage = state.Coverage
				continue
			}
			lapses[last].To = state.Time
		}
		if state.State == record.Excluded || state.State == record.Failing {
			lapses = append(lapses, lapse{state.Coverage, Span{From: state.Time}})
		}
	}
	return lapses
}

func (j *judge) watch(w Watch) {
	var last KindState
	if len(w.States) > 0 {
		last = w.States[len(w.States)-1]
	}
	f := j.frontierOf(w)
	f.Kinds, f.Namespace = []subjects.Kind{w.Kind}, w.Namespace
	wholeGroup := w.Kind == GroupOf(w.Kind)
	for _, l := range w.lapses() {
		hole := Hole{Reason: Failing, Span: l.Span, Namespace: w.Namespace, Kinds: f.Kinds, Detail: l.Reason}
		switch {
		case l.State == record.Excluded:
			if l.To.IsZero() && w.Cursor.Sequence != 0 {
				hole.From = earlier(hole.From, f.From)
			} else if since, wanted := j.wantedInVain(w); wanted && since.Before(hole.From) {
				hole.From = since
			}
			hole.Reason = Excluded
			if j.misses(w, l) {
				j.add(hole)
			}
		case wholeGroup:
			if (l.To.IsZero() || j.Heartbeats != nil) && (len(j.Kinds) > 0 || !j.storesNothing(w.Kind)) {
				j.add(hole)
			}
		case j.Heartbeats != nil || j.hides():
			// Heartbeats go on while one kind fails, so only its cursor tells when it was last read.
			if l.To.IsZero() && w.Cursor.Sequence != 0 {
				hole.From = earlier(hole.From, w.Cursor.Seen)
			}
			j.add(hole)
		case l.To.IsZero() || f.From.Before(l.To):
			// Once the frontier has passed a failure, gaps and delays say what it really cost.
			f.Reason, f.Detail, f.Pending, f.current = Failing, l.Reason, !l.To.IsZero(), false
		}
	}
	if wholeGroup || last.State == record.Excluded || j.hides() {
		return
	}
	j.undiscovered(w)
	if last.State == record.Removed {
		j.untilRemoval(w, f, last.Time)
		return
	}
	j.addFrontier(j.withDebts(w, f))
}

// misses reports whether the answer is the worse for a time in which a kind was excluded. A question
// that names no kind does not miss those that store nothing, or that are recorded only on request.
func (j *judge) misses(w Watch, excluded lapse) bool {
	everRecorded := w.Cursor.Sequence != 0
	switch {
	case len(j.Kinds) > 0:
		return true
	case excluded.Resource == "events" && !excluded.Custom:
		// Those that were recorded earlier would seem to live on.
		return everRecorded && excluded.To.IsZero() && (j.Form == State || j.Form == Comparison)
	}
	return !excluded.Unwatchable && (everRecorded || w.Namespace != subjects.ClusterScope)
}

// storesNothing reports whether an API group is known to have only kinds that cannot be watched, as metrics.k8s.io has.
func (j *judge) storesNothing(group subjects.Kind) (known bool) {
	for _, w := range j.Watches {
		if w.Kind == group || GroupOf(w.Kind) != group {
			continue
		}
		if len(w.States) == 0 || !w.States[len(w.States)-1].Unwatchable {
			return false
		}
		known = true
	}
	return known
}

// undiscovered covers the moment for which a custom kind may have been in use before
// the collector found it. Collectors that own their cursors recover that time.
func (j *judge) undiscovered(w Watch) {
	custom := len(w.States) > 0 && w.States[0].Custom
	if custom && len(j.Kinds) == 1 && !j.Window.From.IsZero() && j.Extent.First <= 1 && j.Heartbeats != nil {
		j.add(Hole{Reason: Undiscovered, Span: Span{To: w.States[0].Time}, Kinds: []subjects.Kind{w.Kind}, Detail: "not yet discovered"})
	}
}

// wantedInVain reports whether a collector has tried to record a kind without ever storing a cursor, and since when.
func (j *judge) wantedInVain(w Watch) (since time.Time, wanted bool) {
	first := slices.IndexFunc(w.States, func(s KindState) bool { return s.State == record.Covered || s.State == record.Failing })
	if first < 0 || w.Cursor.Sequence != 0 || j.Heartbeats != nil || j.hides() {
		return time.Time{}, false
	}
	return w.States[first].Time, true
}

func (j *judge) untilRemoval(w Watch, f frontier, removed time.Time) {
	if since, wanted := j.wantedInVain(w); wanted {
		f.From = since
	} else if w.Cursor.Sequence == 0 && j.Heartbeats == nil || removed.Sub(f.From) <= removalTime {
		return
	}
	if f.Reason != Failing {
		f.Reason, f.Detail = Failing, "its watch ended without catching up"
	}
	f.To, f.Pending = removed, false
	j.add(f.Hole)
}

func (j *judge) frontierOf(w Watch) frontier {
	cursor := w.Cursor
	if j.Heartbeats != nil {
		return j.heartbeatFrontier(cursor)
	}
	f := frontier{Hole: Hole{Reason: Unconfirmed, Span: Span{From: cursor.Seen}, Pending: true}}
	if !cursor.Owned() {
		return f
	}
	note, noted := j.Progress[cursor.Owner]
	next := note.Next
	if !noted || cursor.Sequence > note.UpTo && !next.IsZero() {
		// The cursor is the later sign of life.
		next = later(next, cursor.Time.Add(progress.Interval))
	}
	if noted && note.Covers(cursor.Sequence) {
		f.From = later(f.From, note.Seen)
	}
	switch {
	case next.IsZero():
		f.Reason = Stopped
	case j.Now.Sub(next) >= Grace:
		f.Reason = Silent
	case slices.Contains(note.Behind, cursor.Sequence):
		f.Reason, f.Pending = Failing, false
	default:
		f.current = j.Now.Sub(f.From) < Margin
	}
	return f
}

func (j *judge) heartbeatFrontier(cursor Cursor) frontier {
	beats := j.Heartbeats
	f := frontier{Hole: Hole{Reason: Unconfirmed, Span: Span{From: later(beats.Seen, cursor.Seen)}}}
	switch {
	case beats.Next.IsZero():
		f.Reason = Stopped
	case j.Now.Sub(beats.Next) >= Grace:
		f.Reason = Silent
	default:
		f.current = true
	}
	return f
}

// withDebts moves a frontier back to what the log shows the watch still to owe.
func (j *judge) withDebts(w Watch, f frontier) frontier {
	if w.Cursor.Sequence == 0 {
		return f
	}
	vouched := f.From
	owe := func(since time.Time) {
		if f.Reason == Unconfirmed {
			f.Reason = Unlisted
		}
		f.From, f.current = earlier(f.From, since), false
	}
	if !w.Cursor.Owed.IsZero() {
		owe(w.Cursor.Owed)
	}
	for _, namespace := range j.Namespaces {
		// The watch on Namespaces starts and stops recordings, and does not follow them.
		if w.Kind == subjects.NamespaceObject("").Kind || !w.sees(namespace.Name) {
			continue
		}
		if since, owed := namespace.owedSince(w.Cursor, vouched); owed {
			owe(since)
		}
	}
	for _, gap := range j.Intervals {
		// The records that repair a gap come after it, and before the next cursor.
		if gap.Type == record.Gap && gap.Kind == w.Kind && gap.Sequence > w.Cursor.Sequence && gap.To.After(vouched) && j.Heartbeats == nil {
			owe(vouched)
		}
	}
	return f
}

func (j *judge) addFrontier(f frontier) {
	if j.Extent.Full && f.Reason != Failing {
		f.Reason, f.Detail, f.Pending, f.current = Failing, "the log is full", false, false
	}
	switch {
	case !j.recorded.To.After(f.From):
	case j.UpToNow && f.current:
		j.harmless = append(j.harmless, f.Hole)
	default:
		j.add(f.Hole)
	}
}
