package record

import (
	"time"

	"github.com/decklog/decklog/subjects"
)

// Interval is the body of a [Gap] or [Delayed] record. It names no namespace.
type Interval struct {
	subjects.Kind
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// FromVersion and ToVersion, where known, bound the changes concerned
	// exactly: after the first resourceVersion, up to and including the second.
	FromVersion string `json:"fromVersion,omitempty"`
	ToVersion   string `json:"toVersion,omitempty"`
	// ShortLivedOnly narrows a gap: every change was recovered, except perhaps
	// those to objects that were both created and deleted inside it.
	ShortLivedOnly bool `json:"shortLivedOnly,omitempty"`
	// ClusterScoped is true for a kind whose objects have no namespace.
	ClusterScoped bool `json:"clusterScoped,omitempty"`
	// Reason is a sentence for people.
	Reason string `json:"reason"`
}

// Concerns reports whether the kind can have objects in a namespace, which may be [subjects.ClusterScope], or empty for any.
func (i Interval) Concerns(namespace string) bool {
	return namespace == "" || i.Resource == "*" || i.ClusterScoped == (namespace == subjects.ClusterScope)
}

// CoverageState says whether a kind is being recorded.
type CoverageState string

// The states of a kind.
const (
	Covered CoverageState = "covered"
	// Excluded kinds are left out by a flag or a default.
	Excluded CoverageState = "excluded"
	// Failing kinds are wanted but cannot be read. The collector keeps trying.
	Failing CoverageState = "failing"
	// Removed kinds are no longer served by the cluster.
	Removed CoverageState = "removed"
)

// Coverage describes a kind and its state from the record's time on. The first note on a kind
// that is left out also applies before that, by an amount that package history takes into account.
// An API group whose kinds cannot be discovered is [Failing] with the resource "*".
type Coverage struct {
	subjects.Kind
	// Namespace is set when the collector watches namespaces one by one, and is [subjects.ClusterScope] for a kind that has none.
	Namespace  string   `json:"namespace,omitempty"`
	Version    string   `json:"version,omitempty"`
	KindName   string   `json:"kind,omitempty"`
	Singular   string   `json:"singular,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories,omitempty"`
	// Custom is true for a kind that a CustomResourceDefinition defines.
	Custom bool `json:"custom,omitempty"`
	// Unwatchable is true for a kind that cannot be listed and watched, as a rule because it stores nothing.
	Unwatchable bool          `json:"unwatchable,omitempty"`
	State       CoverageState `json:"state"`
	// Reason gives the cause and the remedy, or what a covered kind leaves out.
	Reason string `json:"reason,omitempty"`
}

// Cursor is where the watch of one kind resumes. Every change up to it is
// earlier in the log, or inside a declared gap.
type Cursor struct {
	subjects.Kind
	// Namespace is set when the collector watches namespaces one by one, and is [subjects.ClusterScope] for a kind that has none.
	Namespace string `json:"namespace,omitempty"`
	Epoch     uint64 `json:"epoch"`
	// Version is a resourceVersion, or empty if the kind must be listed again.
	Version string `json:"version,omitempty"`
	// Seen is a moment up to which every change had been read.
	Seen time.Time `json:"seen"`
	// Recordings is a stream sequence. The cursor stands for the set of
	// namespaces that the [Recording] notes up to that sequence describe.
	Recordings uint64 `json:"recordings"`
	// Compared is when the log was last compared with a list of the kind.
	Compared time.Time `json:"compared,omitzero"`
	// Owed, if set, begins a gap that is not declared yet: changes were let go
	// because a namespace's recording started late, or stopped without waiting.
	Owed time.Time `json:"owed,omitzero"`
	// Owner identifies the collector whose progress notes extend this cursor. It is "nobody"
	// in a cursor that was given up, and empty in one from a release that wrote no such notes.
	Owner string `json:"owner,omitempty"`
}

// RecordingState is a step in a namespace's recording.
type RecordingState string

// A recording goes from on through draining to off, and may then start again.
const (
	RecordingOn RecordingState = "on"
	// RecordingDraining asks each kind to record what it has not read yet.
	RecordingDraining RecordingState = "draining"
	RecordingOff      RecordingState = "off"
)

// Recording tells every kind's watch whether a namespace is recorded.
type Recording struct {
	Namespace string         `json:"namespace"`
	State     RecordingState `json:"state"`
	// From is the moment from which the latest recording promises every change.
	From time.Time `json:"from"`
	// Started and Drained are the stream sequences of the latest notes that
	// turned the recording on and began to drain it. In such a note itself the field is 0.
	Started uint64 `json:"started,omitempty"`
	Drained uint64 `json:"drained,omitempty"`
	// Deleted is true if the recording is ending, or has ended, because the namespace was deleted.
	Deleted bool `json:"deleted,omitempty"`
}

// Heartbeat shows that a collector was alive, so that readers can tell a quiet
// cluster from a silent collector.
type Heartbeat struct {
	Collector string `json:"collector"`
	Version   string `json:"version"`
	// Next is when another heartbeat is due. It is zero if the collector was stopping.
	Next time.Time `json:"next,omitzero"`
}
