package history

import (
	"slices"
	"time"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Cause says why an answer may be incomplete.
type Cause string

// The causes that [Log.Check] finds.
const (
	// Gap means that changes may be missing.
	Gap Cause = "gap"
	// Delay means that no change is missing, but that some bear a later time than they happened.
	Delay Cause = "delay"
	// NotRecorded means that the namespace had not opted in yet, or had opted out.
	NotRecorded Cause = "not-recorded"
	// Expired means that the moment is past the retention, or outside an export.
	Expired Cause = "expired"
	// NotCovered means that a kind was left out or could not be read.
	NotCovered Cause = "not-covered"
	// Silent means that no collector has vouched for the time since.
	Silent Cause = "silent"
	// WrongClock means that a collector's clock differed from the NATS server's, so that records bear wrong times.
	WrongClock Cause = "wrong-clock"
	// Hidden means that the login may not read the notes that say what the log lacks.
	Hidden Cause = "hidden"
	// UnknownUser means that a selection by user left out a change whose user is unknown. [Log.Warn] hears of it too.
	UnknownUser Cause = "unknown-user"
	// Future means that the moment has not come yet.
	Future Cause = "future"
)

// The causes that [Log.Warn] hears of. A subscription that falls behind the retention also reports [Expired].
const (
	// Skipped means that a message is not one of decklog's records.
	Skipped Cause = "skipped"
	// Omitted means that a record lacks its manifest.
	Omitted Cause = "omitted"
	// Reselected means that a subscription goes on with another selection; see [Subscription.Reselect].
	Reselected Cause = "reselected"
	// Unevaluated means that [Query.Where] could not be decided for a record, which was left out:
	// the expression passed its cost limit, met a value of another type, or read a redacted value.
	Unevaluated Cause = "unevaluated"
	// RolledBack means that NATS lost records that a subscription had handled, and is using their sequences again.
	RolledBack Cause = "rolled-back"
)

// Warning is one reason why an answer may be incomplete.
type Warning struct {
	Cause Cause `json:"cause"`
	// Namespace and Kinds are empty if the warning concerns them all.
	Namespace string          `json:"namespace,omitempty"`
	Kinds     []subjects.Kind `json:"kinds,omitempty"`
	// From and To bound the time concerned. Either is zero if that end is open.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Text is a sentence for people. It can quote the log, so escape it for display.
	Text string `json:"text"`
}

// HidesChangesAfter reports whether the warning means that the log may lack a change to r's object that came after r.
func (w Warning) HidesChangesAfter(r *record.Record) bool {
	object := r.Address.Object
	hasKind := len(w.Kinds) == 0 || slices.Contains(w.Kinds, object.Kind) || slices.Contains(w.Kinds, coverage.GroupOf(object.Kind))
	return slices.Contains([]Cause{Gap, NotRecorded, NotCovered}, w.Cause) &&
		hasKind && (w.Namespace == "" || w.Namespace == object.Namespace) && (w.To.IsZero() || w.To.After(r.Time))
}
