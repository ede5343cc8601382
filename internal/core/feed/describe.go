package feed

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/keys"
)

// digestLength is how many hex digits of a digest are kept: 128 bits.
const digestLength = 32

// Describe turns an object, as the API server sends it, into its entry. For a
// Secret or ConfigMap that does not belong in the feed it returns a tombstone
// with the identity alone. With a nil key the entry has no digests.
func Describe(kind Kind, object []byte, key *keys.Key) (*Entry, error) {
	var head struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Secret struct {
				Name string `json:"name"`
			} `json:"secret"`
			Fields []struct {
				SecretKeyRef struct {
					Name string `json:"name"`
				} `json:"secretKeyRef"`
			} `json:"fields"`
		} `json:"spec"`
		Type      string `json:"type"`
		Immutable bool   `json:"immutable"`
	}
	if err := unmarshal(object, &head); err != nil {
		return nil, fmt.Errorf("read an object of %s: %w", kind, err)
	}
	meta := head.Metadata
	entry := &Entry{Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: string(meta.UID), ResourceVersion: meta.ResourceVersion}
	writers := ReadWriters(meta.ManagedFields)
	holdsValues := kind == Secrets || kind == ConfigMaps
	if holdsValues && writers.Copier == "" && !writers.Generated && !hasReplicationKey(meta.Labels) && !hasReplicationKey(meta.Annotations) {
		entry.Gone = true
		return entry, nil
	}

	entry.Terminating = meta.DeletionTimestamp != nil
	entry.Labels = meta.Labels
	var private map[string]string
	entry.Annotations, private = splitAnnotations(meta.Annotations)
	switch kind {
	case Namespaces:
		entry.Namespace, entry.Format, entry.AnnotationKeys = meta.Name, Format, slices.Sorted(maps.Keys(private))
	case Generators:
		entry.Generator = Generator{Secret: cmp.Or(head.Spec.Secret.Name, meta.Name)}
		for _, field := range head.Spec.Fields {
			if input := field.SecretKeyRef.Name; input != "" && !slices.Contains(entry.Generator.Inputs, input) {
				entry.Generator.Inputs = append(entry.Generator.Inputs, input)
			}
		}
	default:
		entry.Type, entry.Immutable, entry.Manager, entry.Requested = head.Type, head.Immutable, writers.Copier, writers.Requested
		if key != nil {
			return entry, entry.addDigests(object, private, key)
		}
	}
	return entry, nil
}

func (e *Entry) addDigests(object []byte, annotations map[string]string, key *keys.Key) error {
	// Values stay in base64, which the API server always writes the same way.
	var content struct {
		Data       map[string]string `json:"data"`
		BinaryData map[string]string `json:"binaryData"`
	}
	if err := unmarshal(object, &content); err != nil {
		return fmt.Errorf("read the data of %s: %w", e.Object(), err)
	}
	source := cmp.Or(e.Annotations[SourceAnnotation], PullSource(e.Annotations), e.Namespace+"/"+e.Name)
	digestAll := func(section string, values map[string]string) map[string]string {
		for name, value := range values {
			digest := key.Digest([]byte(value), "sync feed", string(e.Kind), source, section)
			values[name] = digest[len(digest)-digestLength:]
		}
		return values
	}
	e.Digests = Digests{
		KeyID:       key.ID(),
		Data:        digestAll("data", content.Data),
		BinaryData:  digestAll("binaryData", content.BinaryData),
		Annotations: digestAll("annotations", annotations),
	}
	return nil
}

func hasReplicationKey(pairs map[string]string) bool {
	for key := range pairs {
		if IsReplicationKey(key) || IsDialectKey(key) {
			return true
		}
	}
	return false
}

func splitAnnotations(all map[string]string) (replication, others map[string]string) {
	for key, value := range all {
		if IsPlain(key) {
			if replication == nil {
				replication = map[string]string{}
			}
			replication[key] = value
			delete(all, key)
		}
	}
	return replication, all
}
