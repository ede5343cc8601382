package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Query selects records. Its zero value selects every manifest in the log.
type Query struct {
	// Namespace, Kinds and Name select objects. Each matches any if it is empty.
	// Objects that have no namespace are in [subjects.ClusterScope].
	Namespace string
	Kinds     []subjects.Kind
	Name      string
	// Labels, if set, keeps the records whose labels it accepts. With
	// WithBefore, it also keeps the change that took an object out of that set.
	Labels func(map[string]string) bool

	// Since and Until bound the window, and are both inside it. [Log.State] ignores them.
	Since, Until Moment
	// Types keeps only these types of record. [Log.State] ignores it.
	Types []record.Type
	// User keeps only the changes known to be this user's, impersonating or not. [Log.State] ignores it.
	User string
	// ActorWait is how long after a change [Log.Follow] and [Log.Subscribe] hold
	// it back for its user's name, if an audit webhook is set up. See [AuditDelay].
	ActorWait time.Duration

	// WithBefore fills in [Entry.Before].
	WithBefore bool
	// Deleted makes [Log.State] include the final state of deleted objects.
	Deleted bool
}

// object is the narrowest single pattern that covers the query.
func (q *Query) object() subjects.Object {
	object := subjects.Object{Namespace: q.Namespace, Name: q.Name}
	if len(q.Kinds) == 1 {
		object.Kind = q.Kinds[0]
	}
	return object
}

func (q *Query) hasKind(kind subjects.Kind) bool {
	return len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind)
}

// covers reports whether r is a manifest of one of the query's kinds.
func (q *Query) covers(r *record.Record) bool {
	return r.Address.Section == subjects.Manifests && q.hasKind(r.Address.Object.Kind)
}

func (q *Query) selects(r *record.Record) bool {
	return q.covers(r) && q.Since.reachedBy(r) && q.Until.includes(r) && (len(q.Types) == 0 || slices.Contains(q.Types, r.Type))
}

func (q *Query) hasLabels(e *Entry) bool {
	return q.Labels == nil || q.Labels(metadataOf(e.Data).Labels) || e.Before != nil && q.Labels(metadataOf(e.Before).Labels)
}

type metadata struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

func metadataOf(manifest []byte) metadata {
	var object struct {
		Metadata metadata `json:"metadata"`
	}
	_ = json.Unmarshal(manifest, &object) // A damaged manifest has no labels.
	return object.Metadata
}
