// Package plan decides what should become of each place where a source has, or
// could have, a copy. It does no I/O and reads no clock.
//
// It compares values only for equality, so it runs unchanged on the sync feed's
// digests, to find what needs a look, and on live objects, to decide.
package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Annotations on a copy, beside [feed.SourceAnnotation].
const (
	// sourceVersion is <uid>/<resourceVersion> of the source that the copy was written from.
	sourceVersion = "decklog.io/source-version"
	// sourceCluster is set on a copy whose source is in another cluster.
	sourceCluster = "decklog.io/source-cluster"
	// sourceGenerator is set on a copy of a generated Secret, which may come back after it is deleted.
	sourceGenerator = "decklog.io/source-generator"
	// onSourceDeletion carries the source's deletion policy, which is needed once the source is gone.
	onSourceDeletion = "decklog.io/on-source-deletion"
	// copiedLabels and copiedAnnotations tell what came from the source from what others added.
	copiedLabels      = "decklog.io/copied-labels"
	copiedAnnotations = "decklog.io/copied-annotations"
	// merged is set on someone's own object, into which mittwald's replicator pushed and decklog now does.
	merged = "decklog.io/merged"
)

// kubed's markers on a copy: one annotation and three labels.
const (
	kubedOrigin    = "kubed.appscode.com/origin"
	kubedName      = kubedOrigin + ".name"
	kubedNamespace = kubedOrigin + ".namespace"
	kubedCluster   = kubedOrigin + ".cluster"
)

// Ref names a Secret or a ConfigMap.
type Ref struct {
	Kind            feed.Kind
	Namespace, Name string
}

// String returns <namespace>/<name>.
func (r Ref) String() string { return r.Namespace + "/" + r.Name }

// KindName returns the kind as manifests spell it.
func (r Ref) KindName() string {
	if r.Kind == feed.Secrets {
		return "Secret"
	}
	return "ConfigMap"
}

// Anywhere returns the kind and the name alone, which is all that mittwald's copies tell of their source.
func (r Ref) Anywhere() Ref { return Ref{Kind: r.Kind, Name: r.Name} }

// Valid reports whether an object could have this identity.
func (r Ref) Valid() bool {
	return (r.Kind == feed.Secrets || r.Kind == feed.ConfigMaps) &&
		len(validation.IsDNS1123Label(r.Namespace))+len(validation.IsDNS1123Subdomain(r.Name)) == 0
}

// Compare orders by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}

// Object is a Secret or a ConfigMap. Its maps may be shared, and are never changed.
type Object struct {
	Ref
	UID, ResourceVersion   string
	Labels, Annotations    map[string]string
	Type                   string
	Immutable, Terminating bool
	Data, BinaryData       map[string]string
	// Manager is the field manager by which the replicator wrote this object, if it did.
	// Unlike markers, it is not carried along when someone edits or duplicates a manifest.
	Manager string
	// Requested is that of [feed.Writers].
	Requested bool
	// Deployed is the result of [IsDeployed]. The sync feed does not tell it, so only a live object has it.
	Deployed bool
	// Live is the metadata as it was read, for an update to leave the rest of it alone.
	Live *metav1.ObjectMeta
}

// Version returns <uid>/<resourceVersion>, or "" for an object that does not exist.
func (o *Object) Version() string {
	if o == nil {
		return ""
	}
	return o.UID + "/" + o.ResourceVersion
}

// IsSource reports whether an object must be looked at for its own sake: it offers itself, or asks for a source that cannot exist.
func (o *Object) IsSource(dialects policy.Dialects) bool {
	_, err := o.pull(dialects)
	return err != nil || dialects.IsSource(o.Annotations)
}

// Claims returns the sources in this cluster whose copy the object may be, or the one from which it pulls.
func (o *Object) Claims(dialects policy.Dialects) []Ref {
	if pull, _ := o.pull(dialects); pull != nil {
		return []Ref{{o.Kind, pull.Namespace, pull.Name}}
	}
	var claims []Ref
	_, written := o.writtenIn()
	for _, text := range []string{written, o.Annotations[feed.SourceAnnotation], o.kubedSource(), o.reflectorSource(dialects)} {
		if text == "" || o.Annotations[sourceCluster] != "" {
			continue
		}
		namespace, name, _ := strings.Cut(text, "/")
		if ref := (Ref{o.Kind, namespace, name}); ref != o.Ref && !slices.Contains(claims, ref) && ref.Valid() {
			claims = append(claims, ref)
		}
	}
	return claims
}

// SourceIn returns the source that a copy names, if that is in the given other cluster.
func (o *Object) SourceIn(cluster string) (Ref, bool) {
	namespace, name, _ := strings.Cut(o.Annotations[feed.SourceAnnotation], "/")
	source := Ref{o.Kind, namespace, name}
	return source, o.Annotations[sourceCluster] == cluster && source.Valid()
}

// kubedSource returns the source that kubed copied this object from, or "".
// kubed also labels sources, but never leaves its sync annotations on a copy.
func (o *Object) kubedSource() string {
	_, syncs := o.Annotations[policy.KubedSync]
	_, syncsContexts := o.Annotations[policy.KubedContexts]
	if syncs || syncsContexts || o.Labels[kubedName] == "" || o.Manager != "" || o.Annotations[feed.SourceAnnotation] != "" {
		return ""
	}
	return o.Labels[kubedNamespace] + "/" + o.Labels[kubedName]
}

func (o *Object) isToken() bool { return policy.IsToken(o.Type) }

// keys returns those of data and binaryData, in order.
func (o *Object) keys() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(o.Data)), maps.Keys(o.BinaryData))))
}

// listed returns the keys that one of the object's markers lists.
func (o *Object) listed(marker string) map[string]bool {
	keys := map[string]bool{}
	for key := range strings.SplitSeq(o.Annotations[marker], ",") {
		keys[key] = true
	}
	return keys
}

// managerFor returns the field manager of one source's copies.
func managerFor(dialect policy.Dialect, source Ref, cluster string) string {
	const limit = 128
	manager := markersOf[dialect].managerPrefix + source.String()
	if cluster != "" {
		manager += "@" + cluster
	}
	if len(manager) > limit {
		manager = fmt.Sprintf("%s~%.16x", manager[:limit-33], sha256.Sum256([]byte(manager)))
	}
	return manager
}

// Older reports whether resourceVersion a is known to come before b.
func Older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
