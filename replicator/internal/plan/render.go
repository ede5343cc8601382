package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// chooseValues returns the source with only the keys that may leave it, and names the chosen keys that it lacks.
func (s *Source) chooseValues() (values *Object, missing []string) {
	from, keys := s.Object, s.Policy.Keys
	if keys == nil {
		return from, nil
	}
	for _, key := range keys {
		if !has(from.Data, key.From) && !has(from.BinaryData, key.From) {
			missing = append(missing, key.From)
		}
	}
	if len(missing) == len(keys) {
		// Most likely a typing error, which must not empty the copies.
		return nil, missing
	}
	values = new(*from)
	values.Data, values.BinaryData = pick(from.Data, keys), pick(from.BinaryData, keys)
	if !suitsType(values) {
		values.Type = "Opaque"
	}
	return values, missing
}

// newTemplate builds what all of a dialect's copies have in common.
func (s *Source) newTemplate(dialect policy.Dialect) *Object {
	from := s.values
	template := &Object{
		Type: from.Type, Immutable: from.Immutable && dialect == policy.Native, Data: from.Data, BinaryData: from.BinaryData,
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	takesLabels, takesAnnotations := s.Policy.Inherits(dialect)
	if takesLabels {
		template.Labels = without(from.Labels, s.rules.Strips)
	}
	// Annotations can hold whole objects, so only a whole copy takes them.
	if takesAnnotations && s.Policy.Keys == nil {
		template.Annotations = without(from.Annotations, s.rules.Strips)
	}

	marks := map[string]string{
		feed.SourceAnnotation: s.String(), sourceVersion: from.Version(), onSourceDeletion: string(s.Policy.Deletion),
		sourceGenerator: from.Annotations[feed.GeneratorAnnotation],
		copiedLabels:    keyList(template.Labels), copiedAnnotations: keyList(template.Annotations),
	}
	maps.DeleteFunc(marks, func(_, value string) bool { return value == "" })
	maps.Copy(template.Annotations, marks)
	template.Labels[feed.CopyLabel] = "true"
	markersOf[dialect].mark(template.Annotations, from)
	if dialect == policy.Reflector {
		template.Annotations[feed.Reflects], template.Annotations[feed.AutoReflects] = s.String(), "True"
	} else if dialect == policy.Native && s.Policy.Kubed {
		s.addKubedMarkers(template)
	}
	return template
}

// without returns a new map, which is never nil.
func without(pairs map[string]string, unwanted func(key string) bool) map[string]string {
	kept := make(map[string]string, len(pairs))
	for key, value := range pairs {
		if !unwanted(key) {
			kept[key] = value
		}
	}
	return kept
}

func (s *Source) addKubedMarkers(template *Object) {
	for key, value := range map[string]string{kubedName: s.Name, kubedNamespace: s.Namespace, kubedCluster: s.rules.KubedCluster} {
		if len(validation.IsValidLabelValue(value)) == 0 {
			template.Labels[key] = value
		}
	}
	// kubed adds the resourceVersion, and so rewrites every copy for any edit of the source.
	origin, _ := json.Marshal(map[string]string{"apiVersion": "v1", "kind": s.KindName(), "namespace": s.Namespace, "name": s.Name,
		"uid": s.Object.UID})
	template.Annotations[kubedOrigin] = string(origin)
}

func pick(values map[string]string, keys []policy.Key) map[string]string {
	picked := map[string]string{}
	for _, key := range keys {
		if value, ok := values[key.From]; ok {
			picked[key.To] = value
		}
	}
	return picked
}

func has(values map[string]string, key string) bool {
	_, ok := values[key]
	return ok
}

// suitsType reports whether a Secret has the keys that the API server requires of its type.
func suitsType(o *Object) bool {
	switch o.Type {
	case "kubernetes.io/tls":
		return has(o.Data, "tls.crt") && has(o.Data, "tls.key")
	case "kubernetes.io/basic-auth":
		return has(o.Data, "username") || has(o.Data, "password")
	case "kubernetes.io/ssh-auth":
		return has(o.Data, "ssh-privatekey")
	case "kubernetes.io/dockerconfigjson":
		return has(o.Data, ".dockerconfigjson")
	case "kubernetes.io/dockercfg":
		return has(o.Data, ".dockercfg")
	}
	return true
}

func keyList(pairs map[string]string) string {
	return strings.Join(slices.Sorted(maps.Keys(pairs)), ",")
}

// render returns the copy as it should be at place. Labels and annotations that others put on existing stay.
func (s *Source) render(place Ref, existing *Object, dialect policy.Dialect) *Object {
	want := *s.templates[dialect]
	want.Ref, want.Manager = place, managerFor(dialect, s.Ref, s.cluster)
	if s.cluster != "" {
		want.Annotations = maps.Clone(want.Annotations)
		want.Annotations[sourceCluster] = s.cluster
	}
	if existing == nil {
		return &want
	}
	want.UID, want.ResourceVersion, want.Live = existing.UID, existing.ResourceVersion, existing.Live
	want.Immutable = want.Immutable || existing.Immutable
	if dialect != policy.Native {
		want.Type = existing.Type
	}
	if dialect == policy.Mittwald {
		want.Data, want.BinaryData = mergeValues(existing, replicatedKeys, s.values)
	}
	theirs := existing.isOwnersObject(s.rules.Dialects)
	if theirs {
		// It takes the source's keys, and none of its metadata.
		want.Labels, want.Annotations = nil, without(want.Annotations, func(key string) bool {
			return key == copiedLabels || key == copiedAnnotations || !isCopyMarker(key) && !s.isDialectMarker(key, dialect)
		})
		want.Annotations[merged] = "true"
	}
	staysTheirs := theirs || len(want.Data)+len(want.BinaryData) > len(s.values.Data)+len(s.values.BinaryData)

	// kubed passed on everything, and mittwald's replicator every label, the ownership marks of other controllers included.
	fromKubed, fromMittwald := existing.kubedSource() != "", !staysTheirs && existing.LeftByMittwald(s.rules.Dialects)
	written := existing.Dialect()
	overlay := func(old, fresh map[string]string, copiedList string) map[string]string {
		copied := existing.listed(copiedList)
		kept := without(old, func(key string) bool {
			passedOn := fromKubed || fromMittwald && copiedList == copiedLabels && s.Object.Labels[key] == old[key]
			return copied[key] || isCopyMarker(key) || s.isDialectMarker(key, written) || passedOn && s.rules.Strips(key)
		})
		maps.Copy(kept, fresh)
		return kept
	}
	want.Labels = overlay(existing.Labels, want.Labels, copiedLabels)
	want.Annotations = overlay(existing.Annotations, want.Annotations, copiedAnnotations)
	if staysTheirs {
		delete(want.Labels, feed.CopyLabel)
	}
	if auto := existing.Annotations[feed.AutoReflects]; dialect == policy.Reflector && policy.IsReflectorTrue(auto) {
		// Respelling it would leave Reflector's field manager with reflects alone, which reads as a user's request.
		want.Annotations[feed.AutoReflects] = auto
	}
	return &want
}

// mergeValues returns the source's keys over those of existing, less the ones that its marker lists as the source's.
func mergeValues(existing *Object, marker string, source *Object) (data, binaryData map[string]string) {
	copied := existing.listed(marker)
	replaced := func(key string) bool { return copied[key] || has(source.Data, key) || has(source.BinaryData, key) }
	data, binaryData = without(existing.Data, replaced), without(existing.BinaryData, replaced)
	maps.Copy(data, source.Data)
	maps.Copy(binaryData, source.BinaryData)
	return data, binaryData
}

// isCopyMarker reports whether a label or annotation is decklog's or kubed's bookkeeping.
func isCopyMarker(key string) bool {
	switch key {
	case feed.CopyLabel, feed.SourceAnnotation, feed.PulledFrom, pulledKeys, merged,
		sourceVersion, sourceCluster, sourceGenerator, onSourceDeletion, copiedLabels, copiedAnnotations:
		return true
	}
	return strings.HasPrefix(key, kubedOrigin)
}

// isDialectMarker reports whether a key is the bookkeeping of a dialect that is on, or in which the copy was written.
func (s *Source) isDialectMarker(key string, written policy.Dialect) bool {
	return slices.ContainsFunc(everyDialect, func(dialect policy.Dialect) bool {
		return (dialect == written || s.rules.Dialects.Obeys(dialect)) && slices.Contains(markersOf[dialect].all, key)
	})
}

func sameValues(a, b *Object) bool {
	return maps.Equal(a.Data, b.Data) && maps.Equal(a.BinaryData, b.BinaryData)
}

// intact reports whether a write would change nothing but the noted resourceVersion and time.
func intact(existing, want *Object) bool {
	if len(existing.Annotations) != len(want.Annotations) {
		return false
	}
	for key, wanted := range want.Annotations {
		found, ok := existing.Annotations[key]
		switch key {
		case sourceVersion:
			found, _, _ = strings.Cut(found, "/")
			wanted, _, _ = strings.Cut(wanted, "/")
		case reflectedVersion, replicatedVersion:
			// Emptying the version is how one asks these tools to write again.
			if found != "" {
				found = wanted
			}
		case reflectedAt, replicatedAt:
			found = wanted
		}
		if !ok || found != wanted {
			return false
		}
	}
	return existing.Type == want.Type && existing.Immutable == want.Immutable && sameValues(existing, want) &&
		maps.Equal(existing.Labels, want.Labels)
}
