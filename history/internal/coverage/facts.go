// Package coverage decides which parts of a window a log vouches for, and gives
// a reason for each other part. It does no I/O and reads no clock: package
// history gathers the [Facts], and [Judge] is a function of those and the [Question].
package coverage

import (
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Span is a stretch of time, with both ends inside it. A zero end is open.
type Span struct{ From, To time.Time }

// Overlaps reports whether the two spans share a moment.
func (s Span) Overlaps(other Span) bool {
	return (s.To.IsZero() || !other.From.After(s.To)) && (other.To.IsZero() || !s.From.After(other.To))
}

func (s Span) holds(t time.Time) bool { return s.Overlaps(Span{t, t}) }

func (s Span) union(other Span) Span {
	joined := Span{From: earlier(s.From, other.From)}
	if !s.To.IsZero() && !other.To.IsZero() {
		joined.To = later(s.To, other.To)
	}
	return joined
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Form is the form of an answer. It decides which holes can make the answer wrong.
type Form int

// The forms of answers.
const (
	// Changes is the list of changes in the window.
	Changes Form = iota
	// State is the objects at one moment, which is both ends of the window.
	State
	// Comparison is what differs between the window's two ends.
	Comparison
	// Survey describes the log itself, so it also reports the delays that no answer depends on.
	Survey
)

// Question is what an answer is about.
type Question struct {
	Form Form
	// Namespace and Kinds are empty for all of them.
	Namespace string
	Kinds     []subjects.Kind
	// ExcludeKinds are left out of the answer.
	ExcludeKinds []subjects.Kind
	// Window has a zero From if it starts with the log. Its To is always set.
	Window Span
	// FromSequence is set if the window's start was given as a sequence.
	FromSequence uint64
	// UpToNow is true if the window ends at the present, and not at a moment that was asked for.
	UpToNow bool
}

// Concerns reports whether notes about a kind, or about a whole API group, bear on the question.
func (q Question) Concerns(kind subjects.Kind) bool {
	if slices.Contains(q.ExcludeKinds, kind) {
		return false
	}
	return len(q.Kinds) == 0 || slices.ContainsFunc(q.Kinds, func(k subjects.Kind) bool { return k == kind || GroupOf(k) == kind })
}

// GroupOf returns the kind that stands for a kind's whole API group.
func GroupOf(kind subjects.Kind) subjects.Kind {
	return subjects.Kind{Group: kind.Group, Resource: "*"}
}

// Facts are the log's notes that bear on one question.
type Facts struct {
	// Now is the end of what the source can know.
	Now        time.Time
	Extent     Extent
	Namespaces []Namespace
	Watches    []Watch
	// Progress has the last note of each owner that a cursor names.
	Progress map[string]progress.Note
	// Heartbeats is set only if the log's newest notes come from a release without progress notes.
	Heartbeats *Heartbeats
	Intervals  []Interval
	// Lives has, for a question about one name, the objects that have had it.
	Lives  []Life
	Clocks []ClockReading
	// Hidden has the sections of the log that the reader may not see.
	Hidden []subjects.Section
}

// Extent says how much of the log the source holds. The fields are those of history.Info.
type Extent struct {
	First                                uint64
	FirstStored, ExactFrom, Since, Until time.Time
	Retention                            time.Duration
	OnlyKinds                            string
	Partial                              bool
	// Full is true if not even a note fits, so that a collector cannot say that it is behind.
	Full bool
}

// Namespace says when a namespace was recorded.
type Namespace struct {
	Name string
	// Periods has at least one, oldest first.
	Periods []Period
	// Notes are oldest first.
	Notes []Recording
}

// Period is one unbroken recording, as in history.Period.
type Period struct {
	From, To     time.Time
	Cut, Deleted bool
}

// Recording is a stored [record.Recording].
type Recording struct {
	record.Recording
	Sequence uint64
	Time     time.Time
}

// Watch is one kind, in one namespace or in all.
type Watch struct {
	Kind      subjects.Kind
	Namespace string
	// States are oldest first.
	States []KindState
	// Cursor is the latest one. Its Sequence is 0 if there is none.
	Cursor Cursor
}

// KindState is a stored [record.Coverage].
type KindState struct {
	record.Coverage
	// Time is from when the state holds.
	Time time.Time
}

// Cursor is a stored [record.Cursor].
type Cursor struct {
	record.Cursor
	Sequence uint64
	Time     time.Time
}

// Owned reports whether a collector's progress notes may extend the cursor.
func (c Cursor) Owned() bool { return c.Owner != "" && c.Owner != progress.Nobody }

// Heartbeats sums up the signs of life of collectors that write no progress notes.
type Heartbeats struct {
	// Seen is the last heartbeat that promised another. Those were written only while the API
	// server answered, whereas the heartbeat of a stopping collector was written in any case.
	Seen time.Time
	// Next is when one is due. It is zero if every collector has stopped.
	Next time.Time
}

// Interval is a declared gap or delay.
type Interval struct {
	record.Interval
	Type     record.Type
	Sequence uint64
}

// Life is one object, from its first record to its deletion.
type Life struct {
	Kind subjects.Kind
	// Span is open while the object exists.
	Span
	// Deletion is the sequence of its deletion, or 0, and Inferred is that record's mark.
	Deletion uint64
	Inferred bool
}
