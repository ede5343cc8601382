package history

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/manifest"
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
	// Names keeps the objects whose names it matches.
	Names Patterns
	// ExcludeKinds leaves out these kinds, and the warnings about them.
	ExcludeKinds []subjects.Kind
	// IgnoreOwned leaves out the objects that a controller owns.
	IgnoreOwned bool
	// Where, if set, keeps the records for which it is true.
	Where *Expression
	// Labels, if set, keeps the records whose labels it accepts. With
	// WithBefore, it also keeps the change that took an object out of that set.
	Labels func(map[string]string) bool

	// Since and Until bound the window, and are both inside it. [Log.State] ignores them.
	Since, Until Moment
	// Types keeps only these types of record. [Log.State] ignores it.
	Types []record.Type
	// User keeps only the changes known to be this user's, impersonating or not. [Log.State] ignores it.
	User string
	// Users is User for patterns. [Log.State] ignores it.
	Users Patterns
	// Fields keeps only the changes to any of these fields, or below them. [Log.State] ignores it.
	Fields []FieldPath
	// IgnoreStatus leaves out the updates that change only the status. [Log.State] ignores it.
	IgnoreStatus bool
	// WithLeaving also keeps the change that takes an object out of Labels, IgnoreOwned, or a Where
	// that reads only object, whatever the other fields say about changes. It sets [Entry.Left].
	WithLeaving bool
	// ActorWait is how long after a change [Log.Follow] and [Log.Subscribe] hold
	// it back for its user's name, if an audit webhook is set up. See [AuditDelay].
	ActorWait time.Duration

	// WithBefore fills in [Entry.Before].
	WithBefore bool
	// Deleted makes [Log.State] include the final state of deleted objects.
	Deleted bool

	// asSnapshots makes Where see each record as a state that was found, and not as a change.
	asSnapshots bool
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
	return (len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind)) && !slices.Contains(q.ExcludeKinds, kind)
}

// covers reports whether r is a manifest of one of the query's kinds and names. A very long name is only in the manifest.
func (q *Query) covers(r *record.Record) bool {
	object := &r.Address.Object
	return r.Address.Section == subjects.Manifests && q.hasKind(object.Kind) && (object.Name == "" || q.Names.Match(object.Name))
}

// selects reports whether r is worth reading whole.
func (q *Query) selects(r *record.Record) bool {
	return q.covers(r) && q.Since.reachedBy(r) && q.Until.includes(r) && (q.WithLeaving || q.hasType(r.Type))
}

func (q *Query) hasType(t record.Type) bool { return len(q.Types) == 0 || slices.Contains(q.Types, t) }

// addresses returns the part of the query that needs no manifests.
func (q *Query) addresses() Query {
	return Query{Namespace: q.Namespace, Kinds: q.Kinds, Name: q.Name, Names: q.Names, ExcludeKinds: q.ExcludeKinds}
}

// objectsOnly returns the part of the query that applies to a state.
func (q *Query) objectsOnly() Query {
	objects := q.addresses()
	objects.Labels, objects.IgnoreOwned, objects.Where, objects.WithBefore = q.Labels, q.IgnoreOwned, q.Where, q.WithBefore
	return objects
}

// snapshotsOnly is objectsOnly for the state with which a subscription starts.
func (q *Query) snapshotsOnly() Query {
	objects := q.objectsOnly()
	objects.asSnapshots, objects.WithBefore = true, false
	return objects
}

// MissingFields returns the paths that Where or Fields have looked for in the reads so far,
// and that no object had. Each may be a typo.
func (q *Query) MissingFields() (paths []string) {
	if q.Where != nil {
		paths = q.Where.program.MissingFields()
	}
	for _, field := range q.Fields {
		if field.use.sought.Load() && !field.use.found.Load() {
			paths = appendNew(paths, field.text)
		}
	}
	return paths
}

type metadata struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

func metadataOf(object []byte) (m metadata) {
	_ = json.Unmarshal(manifest.Field(object, "metadata"), &m) // A damaged manifest has no labels.
	return m
}
