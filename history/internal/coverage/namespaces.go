package coverage

import (
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// listingTime is how long after a start or a gap the objects may still be being listed.
// A collector that takes more than a minute declares a delay.
const listingTime = 5 * time.Minute

// recordings finds the times at which the namespaces were not recorded.
func (j *judge) recordings() {
	if len(j.Namespaces) == 0 {
		if j.Namespace == "" {
			j.unrecorded("", Span{}, "no namespace has been recorded; to record one, annotate it with watch-namespace=true")
		} else {
			j.unrecorded(j.Namespace, Span{}, "namespace %s has not been recorded", j.Namespace)
		}
		return
	}
	began := j.Namespaces[0].Periods[0].From
	for _, namespace := range j.Namespaces {
		if first := namespace.Periods[0]; first.Cut {
			began = time.Time{}
		} else {
			began = earlier(began, first.From)
		}
	}
	for _, namespace := range j.Namespaces {
		j.beginning(namespace, began)
		j.breaks(namespace)
	}
	// What went wrong before the recording began takes nothing more from the answer.
	j.recorded.From = later(j.recorded.From, earlier(began, j.recorded.To))
}

// describeScope words a namespace, or the place of the objects that have none.
func describeScope(namespace string) string {
	if namespace == subjects.ClusterScope {
		return "cluster-scoped kinds"
	}
	return "namespace " + namespace
}

func (j *judge) unrecorded(namespace string, when Span, format string, args ...any) {
	if j.recorded.Overlaps(when) {
		j.holes = append(j.holes, Hole{Reason: Unrecorded, Namespace: namespace, Span: when, Detail: fmt.Sprintf(format, args...)})
	}
}

// beginning finds the time before a namespace's first recording. earliest is when that of any namespace began.
func (j *judge) beginning(namespace Namespace, earliest time.Time) {
	first, from := namespace.Periods[0], j.Window.From
	switch {
	case !first.Cut && first.From.After(earliest) && from.Before(namespace.birth(first.From)):
		// A question about all namespaces lacks nothing of one that did not exist yet.
	case !first.Cut && !from.IsZero() && from.Before(first.From):
		j.unrecorded(namespace.Name, Span{To: first.From}, "the recording of %s began only at %s",
			describeScope(namespace.Name), Stamp(first.From))
	case first.Cut && j.Extent.Partial:
		// The retention is hidden, but the stream keeps records for half as long again.
		if horizon := first.From.Add(j.Now.Sub(first.From) / 3); from.Before(horizon) {
			text := "records from before " + Stamp(horizon) + " may be past the retention"
			j.holes = append(j.holes, Hole{Reason: Expired, Namespace: namespace.Name, Span: Span{To: horizon}, Detail: text})
		}
	}
}

// breaks finds the times between two recordings of a namespace, and after an opt-out.
func (j *judge) breaks(namespace Namespace) {
	for i, period := range namespace.Periods {
		off := Span{From: period.To}
		if i+1 < len(namespace.Periods) {
			off.To = namespace.Periods[i+1].From
		}
		switch {
		case period.To.IsZero():
		case !period.Deleted:
			j.unrecorded(namespace.Name, off, "namespace %s was opted out %s, so its changes then were not recorded", namespace.Name, off)
		case !off.To.IsZero() && namespace.birth(off.To).IsZero():
			j.unrecorded(namespace.Name, off, "namespace %s was not recorded %s: it was deleted and made again, and opted in only later",
				namespace.Name, off)
		}
	}
}

// birth returns when the namespace whose recording started at a time was created, if it was created opted
// in, and otherwise the zero time. Only then does its note promise the changes from before the start.
func (n Namespace) birth(start time.Time) time.Time {
	for _, note := range n.Notes {
		if note.State == record.RecordingOn && note.From.Before(start) && !note.Time.Before(start) {
			return note.From
		}
	}
	return time.Time{}
}

// periodAt returns the last period that had begun at a moment, or the zero value.
func (n Namespace) periodAt(at time.Time) (last Period) {
	for _, period := range n.Periods {
		if !period.From.After(at) {
			last = period
		}
	}
	return last
}

// Starts returns, by namespace, the sequence of the note that started the recording under way at a moment.
// Every object that exists then is owed a record after it.
func Starts(facts Facts, at time.Time) map[string]uint64 {
	starts := map[string]uint64{}
	for _, namespace := range facts.Namespaces {
		period := namespace.periodAt(at)
		i := slices.IndexFunc(namespace.Notes, func(note Recording) bool {
			return note.State == record.RecordingOn && note.Started == 0 && Span{period.From, period.To}.holds(note.Time)
		})
		if i >= 0 && !period.From.IsZero() && !period.Cut {
			starts[namespace.Name] = namespace.Notes[i].Sequence
		}
	}
	return starts
}

// afterDeletion reports whether a hole began when the one namespace asked about was gone. Holes
// that may hide the namespace's return still count: those of the Namespace kind, and of the whole collector.
// A question that leaves the Namespace kind out cannot tell whether it is back, so there all holes count.
func (j *judge) afterDeletion(hole Hole) bool {
	namespaces := subjects.NamespaceObject("").Kind
	hidesReturn := hole.Reason > Failing || slices.Contains(hole.Kinds, namespaces) || !j.Concerns(namespaces)
	if j.Namespace == "" || len(j.Namespaces) != 1 || hidesReturn {
		return false
	}
	periods := j.Namespaces[0].Periods
	last := periods[len(periods)-1]
	return last.Deleted && !last.To.IsZero() && hole.From.After(last.To)
}

// owedSince returns the time from which a watch owes a namespace its first list or
// its last changes, because its cursor has not dealt with the latest start or stop.
func (n Namespace) owedSince(cursor Cursor, frontier time.Time) (since time.Time, owed bool) {
	if len(n.Notes) == 0 {
		return since, false
	}
	note := n.Notes[len(n.Notes)-1]
	if note.State == record.RecordingOn && note.Started == 0 {
		note.Started = note.Sequence
	}
	if note.State == record.RecordingDraining && note.Drained == 0 {
		note.Drained = note.Sequence
	}
	since = note.Time
	if note.Started > cursor.Recordings {
		since, owed = earlier(since, note.From), true
	}
	if note.Drained > cursor.Recordings {
		since, owed = earlier(since, frontier), true
		// The watch may have missed several stops, of which the note names only the last.
		for _, period := range n.Periods {
			if period.To.After(cursor.Time) {
				since = earlier(since, period.To)
			}
		}
	}
	return since, owed
}

// Listing returns the time in which to look for records that make up for a start or
// a gap just before a moment. If there are any, the state at that moment lacks them.
func Listing(facts Facts, at time.Time) (when Span, recent bool) {
	var starts []time.Time
	for _, namespace := range facts.Namespaces {
		for _, period := range namespace.Periods {
			starts = append(starts, period.From)
		}
	}
	for _, interval := range facts.Intervals {
		if interval.Type == record.Gap {
			starts = append(starts, interval.To)
		}
	}
	when = Span{at.Add(-listingTime), at.Add(listingTime)}
	for _, start := range starts {
		if start.After(at) {
			// Records after the next listing began make up for that one.
			when.To = earlier(when.To, start)
		} else if start.After(when.From) {
			recent = true
		}
	}
	return when, recent
}

// DeletedInGap returns the namespaces that were gone at a moment, and whose deletion lies in a gap.
func DeletedInGap(facts Facts, at time.Time) (names []string) {
	for _, namespace := range facts.Namespaces {
		last := namespace.periodAt(at)
		missed := func(gap Interval) bool { return gap.Type == record.Gap && gap.Hole().holds(last.To) }
		if last.Deleted && !last.To.IsZero() && last.To.Before(at) && slices.ContainsFunc(facts.Intervals, missed) {
			names = append(names, namespace.Name)
		}
	}
	return names
}
