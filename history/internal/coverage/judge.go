package coverage

import (
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/subjects"
)

// Reason says why the log does not vouch for some time.
type Reason int

// The reasons. [Hole.Text] says what each means. Their order matters: it is that of the warnings,
// a gap absorbs the two reasons after it, and those after Failing are not about one kind's own trouble.
const (
	Expired Reason = iota
	Unrecorded
	Gap
	ShortLivedGap
	Delay
	Excluded
	Undiscovered
	Failing
	Unlisted
	Unconfirmed
	Stopped
	Silent
	WrongClock
	Hidden
	LeftOut
)

// Hole is a time that the log does not vouch for.
type Hole struct {
	Span
	Reason Reason
	// Namespace and Kinds are empty if the hole concerns them all.
	Namespace string
	Kinds     []subjects.Kind
	// Detail is the cause in words.
	Detail string
	// Pending is true if a fresh note from a running collector may close the hole.
	Pending bool

	// late has the kinds that the same outage only delayed.
	late []subjects.Kind
}

// Verdict is what the log says about a question.
type Verdict struct {
	// Vouched has the parts of the window in which every change is in the log, and on time. They do not include their ends.
	Vouched []Span
	// Holes has those that can make the answer wrong, one for each outage.
	Holes []Hole
}

type judge struct {
	Facts
	Question
	// recorded is the window without the time before the first recording.
	recorded Span
	// holes can make the answer wrong, and harmless ones cannot.
	holes, harmless []Hole
}

// Judge gives the verdict on a question.
func Judge(facts Facts, question Question) Verdict {
	j := judge{Facts: facts, Question: question, recorded: question.Window}
	j.expiry()
	j.leftOut()
	j.recordings()
	j.intervals()
	j.watches()
	j.clocks()
	if len(j.Hidden) > 0 {
		j.holes = append(j.holes, Hole{Reason: Hidden, Detail: listSections(j.Hidden)})
	}
	return Verdict{Vouched: subtract(j.recorded, slices.Concat(j.holes, j.harmless)), Holes: Merge(j.holes)}
}

// add keeps a hole if it lies in the part of the window that was recorded.
func (j *judge) add(hole Hole) {
	if j.recorded.Overlaps(hole.Span) && !j.afterDeletion(hole) {
		j.holes = append(j.holes, hole)
	}
}

// subtract returns what the holes leave of a window.
func subtract(window Span, holes []Hole) (left []Span) {
	slices.SortFunc(holes, func(a, b Hole) int { return a.From.Compare(b.From) })
	for _, hole := range holes {
		if !hole.Overlaps(window) {
			continue
		}
		if hole.From.After(window.From) {
			left = append(left, Span{window.From, hole.From})
		}
		if hole.To.IsZero() || !hole.To.Before(window.To) {
			return left
		}
		window.From = hole.To
	}
	return append(left, window)
}

// leftOut warns of the kinds that a copy of the log does not hold.
func (j *judge) leftOut() {
	if j.Extent.OnlyKinds == "" {
		return
	}
	held := append(strings.Split(j.Extent.OnlyKinds, ","), "namespaces")
	missing := slices.DeleteFunc(slices.Clone(j.Kinds), func(k subjects.Kind) bool {
		return slices.Contains(held, k.String()) || !j.Concerns(k)
	})
	unknown := ListKinds(missing, 4)
	if len(j.Kinds) == 0 {
		unknown = "other kinds"
	} else if len(missing) == 0 {
		return
	}
	text := "this export holds only " + j.Extent.OnlyKinds + ", so it cannot tell anything about " + unknown
	j.holes = append(j.holes, Hole{Reason: LeftOut, Kinds: missing, Detail: text})
}

func (j *judge) expiry() {
	e, from := j.Extent, j.Window.From
	before := func(t time.Time, text string) {
		j.holes = append(j.holes, Hole{Reason: Expired, Span: Span{To: t}, Detail: text})
	}
	switch horizon := j.Now.Add(-e.Retention); {
	case !e.Since.IsZero():
		if from.IsZero() {
			// The question starts with the copy, which also has the notes about earlier times.
			j.recorded.From = e.Since
		} else if from.Before(e.Since) {
			before(e.Since, "this copy of the log begins at "+Stamp(e.Since))
		}
	case !e.Until.IsZero() || e.First <= 1:
	case e.Retention > 0 && from.Before(horizon):
		before(horizon, "records from before "+Stamp(horizon)+" are past the retention, and some have expired")
	case from.Before(e.FirstStored) || j.FromSequence != 0 && j.FromSequence < e.First:
		before(e.FirstStored, "records from before "+Stamp(e.FirstStored)+" have expired")
	}
	if (j.Form == State || j.Form == Comparison) && e.First > 1 && len(j.holes) == 0 && from.Before(e.ExactFrom) {
		before(e.ExactFrom, "the retention has been changed, so before "+Stamp(e.ExactFrom)+
			" objects that had long been unchanged may be missing")
	}
	if !e.Until.IsZero() && later(from, j.Window.To).After(e.Until) {
		j.holes = append(j.holes, Hole{Reason: Expired, Span: Span{From: e.Until}, Detail: "this copy of the log ends at " + Stamp(e.Until)})
		// That says all there is to say about later times.
		j.recorded = Span{earlier(j.recorded.From, e.Until), e.Until}
	}
}
