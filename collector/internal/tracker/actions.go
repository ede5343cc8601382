package tracker

import (
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// Action is something for the caller to do: one of the types in this file, or [Vouch].
type Action interface{ isAction() }

// AskVersion is a request for the kind's present resourceVersion. [Present] or [Failed] answers it.
type AskVersion struct{}

// OpenWatch replaces the open watch, if there is one.
type OpenWatch struct {
	After string
	// Lifetime is when the API server is to end it.
	Lifetime time.Duration
}

// CloseWatch ends the open watch. No input may come from it afterwards.
type CloseWatch struct{}

// Hold asks the caller to read no further, and to offer the same [Event] again after each other input.
type Hold struct{}

// List is a request to write what a list finds; see [List.Found]. [Listed] or [Failed] answers it.
type List struct {
	// Namespaces is nil for a list of Namespace objects. Each value is a stream
	// sequence after which every object needs a record, or 0.
	Namespaces map[string]uint64
	// Starting has the namespaces whose objects the log is not expected to know yet.
	Starting map[string]bool
	// Verifying is true if no difference is expected, so that it pays to compare metadata first.
	Verifying bool

	template journal.Change
	// recordings is set in a list of Namespaces.
	recordings *Recordings
}

// Includes reports whether a namespace is to be listed.
func (l List) Includes(namespace string) bool {
	_, included := l.Namespaces[namespace]
	return included || l.Namespaces == nil
}

// Found returns the change to write for an object in the list, or nil if there is none.
func (l List) Found(id manifest.Identity, now time.Time) *journal.Change {
	// The watch will deliver a later version itself, and those before it.
	if !l.Includes(id.Namespace) || versions.After(id.ResourceVersion, l.template.AsOf) {
		return nil
	}
	change := l.template
	change.Identity, change.Time, change.FreshSequence, change.Inferred = id, now, l.Namespaces[id.Namespace], !l.Starting[id.Namespace]
	change.NoInference = l.Verifying && change.Inferred
	if l.recordings != nil && l.recordings.Notes[id.Name].State == record.RecordingDraining {
		// If it is opted in after all, a new record lets its recording go on.
		change.FreshSequence = l.recordings.Notes[id.Name].Drained
	}
	return &change
}

// Heal is a request for the changes after one version up to another. From is empty for
// a kind that is new. [Healed], [Unhealed] or [Failed] answers it.
type Heal struct{ From, To string }

// Write queues a change. If it comes from an [Event], the caller completes it from the manifest.
type Write struct {
	Change   *journal.Change
	Manifest []byte
}

// EndObjects queues a change like Template for every object that is live in the log in these namespaces.
type EndObjects struct {
	Namespaces map[string]uint64
	Template   journal.Change
}

// Flush asks for [Flushed] once every change queued so far is acknowledged.
type Flush struct{}

// Declare stores a gap or a delay, and waits for the acknowledgement.
type Declare struct {
	Type record.Type
	record.Interval
}

// SaveCursor stores a cursor if it [Cursor.Supersedes] the stored one, and waits for the acknowledgement.
type SaveCursor struct{ Cursor Cursor }

// ForgetHeads frees what is remembered about a namespace that is no longer recorded.
type ForgetHeads struct{ Namespace string }

// SetState stores the kind's state if that is news. From then on, the kind does not keep the collector from being ready.
type SetState struct {
	State  record.CoverageState
	Reason string
}

// Report says why the API server cannot be used at all, or with a nil error that the kind is in no such trouble.
type Report struct{ Err error }

// AnnounceRestore asks the caller to give [Restored] to the other kinds.
type AnnounceRestore Restored

// Done is the last action. If Lost is true, the caller must forget all that it knows about the stream.
type Done struct{ Lost bool }

func (AskVersion) isAction()      {}
func (OpenWatch) isAction()       {}
func (CloseWatch) isAction()      {}
func (Hold) isAction()            {}
func (List) isAction()            {}
func (Heal) isAction()            {}
func (Vouch) isAction()           {}
func (Write) isAction()           {}
func (EndObjects) isAction()      {}
func (Flush) isAction()           {}
func (Declare) isAction()         {}
func (SaveCursor) isAction()      {}
func (ForgetHeads) isAction()     {}
func (SetState) isAction()        {}
func (Report) isAction()          {}
func (AnnounceRestore) isAction() {}
func (Done) isAction()            {}
