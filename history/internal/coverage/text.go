package coverage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/subjects"
)

// Merge joins the holes that one outage leaves in many kinds. The result is ordered by reason, and then by time.
func Merge(holes []Hole) (merged []Hole) {
	holes = slices.Clone(holes)
	slices.SortStableFunc(holes, func(a, b Hole) int { return cmp.Or(cmp.Compare(a.Reason, b.Reason), a.From.Compare(b.From)) })
	for _, hole := range holes {
		// In this order, the match is nearly always the last one.
		i := len(merged) - 1
		for i >= 0 && !merged[i].sameOutage(hole) {
			i--
		}
		if i < 0 {
			hole.Kinds = slices.Clone(hole.Kinds)
			merged = append(merged, hole)
		} else {
			merged[i].absorb(hole)
		}
	}
	return merged
}

func (h *Hole) sameOutage(other Hole) bool {
	switch {
	case h.Reason <= Unrecorded || !h.Overlaps(other.Span):
		return false
	case h.Reason != other.Reason:
		// An outage costs some kinds a gap, and only delays the others.
		return h.Reason == Gap && other.Reason <= Delay || h.Reason == ShortLivedGap && other.Reason == Delay
	case h.Reason == Excluded:
		return h.Detail == other.Detail
	case h.Reason == Failing:
		// Errors name their kind, so those of one outage differ. A kind that has long been forbidden is another matter.
		return h.Detail == other.Detail || other.From.Sub(h.From) < Margin
	}
	return true
}

func (h *Hole) absorb(other Hole) {
	kinds := &h.Kinds
	if other.Reason == Delay && h.Reason != Delay {
		kinds = &h.late
	}
	for _, kind := range other.Kinds {
		if !slices.Contains(h.Kinds, kind) && !slices.Contains(h.late, kind) {
			*kinds = append(*kinds, kind)
		}
	}
	if h.Namespace != other.Namespace {
		h.Namespace = ""
	}
	h.Span, h.Detail, h.Pending = h.union(other.Span), cmp.Or(h.Detail, other.Detail), h.Pending || other.Pending
}

// AllKinds returns the kinds that the hole concerns in any way.
func (h *Hole) AllKinds() []subjects.Kind { return slices.Concat(h.Kinds, h.late) }

// Text is a sentence for people.
func (h *Hole) Text() string {
	kinds, cause, late := ListKinds(h.Kinds, 4), "", ""
	if h.Detail != "" {
		cause = " (" + h.Detail + ")"
	}
	if len(h.late) > 0 {
		late = ", and changes to " + ListKinds(h.late, 4) + " were seen late"
	}
	switch h.Reason {
	case Gap:
		return fmt.Sprintf("gap %s: changes to %s may be missing%s%s", h.Span, kinds, late, cause)
	case ShortLivedGap:
		return fmt.Sprintf("gap %s: only %s that were both created and deleted in that time may be missing%s%s", h.Span, kinds, late, cause)
	case Delay:
		return fmt.Sprintf("delay %s: changes to %s were seen late, so their times are too late%s", h.Span, kinds, cause)
	case Excluded:
		return fmt.Sprintf("%s not covered %s: excluded%s", kinds, h.Span, cause)
	case Undiscovered:
		return fmt.Sprintf("%s not covered %s: %s", kinds, h.Span, h.Detail)
	case Failing:
		cause = cmp.Or(cause, " (the collector cannot read or store their changes)")
		return fmt.Sprintf("%s not covered %s: failing%s", kinds, h.Span, cause)
	case Unlisted:
		return fmt.Sprintf("%s not covered %s: the collector has yet to catch up after a gap, or a recording's start or end", kinds, h.Span)
	case Unconfirmed, Stopped, Silent:
		return h.silence(kinds)
	case WrongClock:
		return fmt.Sprintf("the collector's clock was about %s the NATS server's, so times %s cannot be trusted; set both clocks",
			h.Detail, h.Span)
	case Hidden:
		return fmt.Sprintf("this login may not read the log's %s subjects, so it cannot tell whether anything is missing; "+
			"grant it the rights that docs/subscribing.md lists", h.Detail)
	}
	return h.Detail
}

func (h *Hole) silence(kinds string) string {
	switch {
	case h.From.IsZero() && h.Reason == Unconfirmed:
		return "no collector has confirmed yet that it has recorded " + kinds
	case h.From.IsZero():
		return "the log has no sign of life from a collector"
	case h.Reason == Stopped:
		return "the collector has stopped, and has been silent " + h.String() + ", so later changes may not be in the log"
	case h.Reason == Silent:
		return "the collector has been silent " + h.String() + ", so later changes may not be in the log"
	}
	return fmt.Sprintf("no collector has confirmed yet that it has recorded the changes to %s %s", kinds, h.Span)
}

// ListKinds names the first few kinds, and counts the rest.
func ListKinds(kinds []subjects.Kind, most int) string {
	var names []string
	for _, kind := range kinds[:min(len(kinds), most)] {
		names = append(names, kind.String())
	}
	if more := len(kinds) - most; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return cmp.Or(strings.Join(names, ", "), "any kind")
}

func listSections(sections []subjects.Section) string {
	var names []string
	for _, section := range sections {
		names = append(names, string(section))
	}
	return strings.Join(names, ", ")
}

func (s Span) String() string {
	switch {
	case s.From.IsZero() && s.To.IsZero():
		return "at any time"
	case s.To.IsZero():
		return "since " + Stamp(s.From)
	case s.From.IsZero():
		return "until " + Stamp(s.To)
	}
	return "from " + Stamp(s.From) + " to " + Stamp(s.To)
}

// Stamp spells a time as warnings do.
func Stamp(t time.Time) string { return t.Local().Format(time.RFC3339) }
