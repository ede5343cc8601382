// Package feed defines the messages of the sync feed, which the collector
// writes and the replicator reads.
//
// The feed keeps one [Entry] for every Namespace and SecretGenerator, and for
// each Secret and ConfigMap that has a replication label or annotation or was
// written by decklog. That takes in sources, copies, copies stripped of their
// markers, what other replicators left behind, objects that pull or are offered for
// adoption, and the inputs of generators. It never holds a value. It is a hint: the live object decides.
package feed

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/decklog/decklog/subjects"
)

// Format is that of the entries that this release writes. Those of the first
// release have none, and leave out Reflector's and mittwald's annotations and objects.
const Format = 2

// Consumer is the durable consumer of the feed that all replicators share.
const Consumer = "replicator"

// Kind is one of the four kinds in the feed, spelled as its resource.
type Kind string

// The kinds in the feed.
const (
	Namespaces Kind = "namespaces"
	Secrets    Kind = "secrets"
	ConfigMaps Kind = "configmaps"
	Generators Kind = "secretgenerators"
)

// Resource returns the kind with its API group.
func (k Kind) Resource() subjects.Kind {
	if k == Generators {
		return subjects.Kind{Group: "decklog.io", Resource: string(k)}
	}
	return subjects.Kind{Resource: string(k)}
}

// Entry is the latest known state of one object.
type Entry struct {
	Kind Kind `json:"kind"`
	// Namespace is the object's own name for a Namespace.
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
	// Format is set on a Namespace's entry, since every feed has some of those.
	Format int `json:"format,omitempty"`

	// Gone marks a tombstone: the object was deleted, or no longer belongs in
	// the feed. The other fields are its last state there, less the digests.
	Gone bool `json:"gone,omitempty"`
	// Terminating is set once the object has a deletion timestamp.
	Terminating bool `json:"terminating,omitempty"`
	// Partial is set when the entry was too large for NATS. It then has no
	// digests and, if that was not enough, only the labels and annotations that mark a copy.
	Partial bool `json:"partial,omitempty"`

	Labels map[string]string `json:"labels,omitempty"`
	// Annotations holds only those for which [IsPlain] is true.
	Annotations map[string]string `json:"annotations,omitempty"`
	// AnnotationKeys lists a Namespace's other annotations, in order.
	AnnotationKeys []string `json:"annotationKeys,omitempty"`

	// Type is a Secret's type.
	Type      string `json:"type,omitempty"`
	Immutable bool   `json:"immutable,omitempty"`
	// Manager and Requested are the Copier and Requested of [Writers].
	Manager   string `json:"manager,omitempty"`
	Requested bool   `json:"requested,omitempty"`
	// Digests is set for Secrets and ConfigMaps.
	Digests Digests `json:"digests,omitzero"`

	// Generator is set for SecretGenerators.
	Generator Generator `json:"generator,omitzero"`
}

// Digests stand in for an object's content. Each is keyed and bound to the
// source: the one that the object names, or else the object itself. So a copy's
// digest equals its source's exactly when the values are equal, also under a
// renamed key, and unrelated objects cannot be compared.
type Digests struct {
	// KeyID names the key, and only digests under one key compare. A collector without a key file makes one up at each start.
	KeyID      string            `json:"keyID"`
	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string]string `json:"binaryData,omitempty"`
	// Annotations covers those that are not in [Entry.Annotations].
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Generator is what the feed tells of a SecretGenerator.
type Generator struct {
	// Secret is the name of the Secret that it makes, in its own namespace.
	Secret string `json:"secret"`
	// Inputs are the Secrets that it takes values from.
	Inputs []string `json:"inputs,omitempty"`
}

// Object returns the entry's identity, from which [subjects.Sync.Object] makes its subject.
func (e *Entry) Object() subjects.Object {
	return subjects.Object{Namespace: e.Namespace, Kind: e.Kind.Resource(), Name: e.Name}
}

// Encode returns the body of the entry's message.
func (e *Entry) Encode() []byte {
	body, _ := json.Marshal(e) // Strings, numbers and maps of strings cannot fail.
	return body
}

// Decode reads a message of the feed. It refuses one that is not on its own object's subject.
func Decode(feed subjects.Sync, subject string, body []byte) (*Entry, error) {
	var entry Entry
	if err := unmarshal(body, &entry); err != nil {
		return nil, fmt.Errorf("not a sync feed entry: %w", err)
	}
	switch entry.Kind {
	case Namespaces, Secrets, ConfigMaps, Generators:
	default:
		return nil, fmt.Errorf("not a sync feed entry: unknown kind %.64q", entry.Kind)
	}
	if entry.Namespace == "" || entry.Name == "" || feed.Object(entry.Object()) != subject {
		return nil, errors.New("not a sync feed entry: it describes another object than its subject names")
	}
	return &entry, nil
}

// unmarshal accepts what encoding/json does, in one pass. Each copy that is made is decoded three times on its way through the feed.
func unmarshal(data []byte, into any) error {
	return jsonv2.Unmarshal(data, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}
