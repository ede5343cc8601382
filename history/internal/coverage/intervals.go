package coverage

import (
	"slices"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Hole returns the time that a gap or a delay declares.
func (i Interval) Hole() Hole {
	// The ends are the wrong way round if the collector's clock was set back in between.
	hole := Hole{Reason: Gap, Span: Span{earlier(i.From, i.To), later(i.From, i.To)}, Kinds: []subjects.Kind{i.Kind}, Detail: i.Reason}
	if i.Type == record.Delayed {
		hole.Reason = Delay
	} else if i.ShortLivedOnly {
		hole.Reason = ShortLivedGap
	}
	return hole
}

func (j *judge) intervals() {
	for _, interval := range j.Intervals {
		switch hole := interval.Hole(); {
		case !j.Concerns(interval.Kind), j.endsUnmissedExclusion(interval):
		case j.affects(interval, hole):
			j.add(hole)
		default:
			j.harmless = append(j.harmless, hole)
		}
	}
}

// endsUnmissedExclusion reports whether a gap only says that a kind, which the question did not miss, had
// not been recorded before. So turning Events on takes nothing from the answers about earlier times.
func (j *judge) endsUnmissedExclusion(gap Interval) bool {
	return gap.Type == record.Gap && slices.ContainsFunc(j.Watches, func(w Watch) bool {
		return w.Kind == gap.Kind && gap.FromVersion == "" && slices.ContainsFunc(w.lapses(), func(l lapse) bool {
			return l.State == record.Excluded && l.holds(gap.To) && !j.misses(w, l)
		})
	})
}

// affects reports whether a gap or delay that overlaps the window can make the answer wrong.
func (j *judge) affects(interval Interval, hole Hole) bool {
	// A late record is on the wrong side of a window's end only if that end lies inside the delay.
	atAnEnd := !j.Window.From.IsZero() && hole.holds(j.Window.From) || !j.UpToNow && hole.holds(j.Window.To)
	switch {
	case j.Form == Survey, hole.Reason == Gap:
		return true
	case hole.Reason == Delay:
		return atAnEnd && (j.Form != State || !j.UpToNow)
	case slices.ContainsFunc(j.Lives, func(life Life) bool { return j.outlasts(life, interval) }):
		// No other object can have had the name meanwhile.
		return false
	}
	return j.Form == Changes || atAnEnd
}

// outlasts reports whether an object provably existed throughout a gap.
func (j *judge) outlasts(life Life, gap Interval) bool {
	if life.Kind != gap.Kind || life.From.After(gap.From) {
		return false
	}
	if life.Deletion == 0 {
		return true
	}
	// A deletion that was seen late may have happened inside the gap, whatever its time says.
	seenLate := slices.ContainsFunc(j.Intervals, func(delay Interval) bool {
		return delay.Type == record.Delayed && delay.Kind == gap.Kind && delay.Hole().holds(life.To) && !delay.From.After(gap.To)
	})
	return life.Deletion > gap.Sequence && life.To.After(gap.To) && !life.Inferred && !seenLate
}
