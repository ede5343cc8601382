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

// newTemplate builds what all copies have in common, and names the chosen keys that the source lacks.
func (s *Source) newTemplate() (template *Object, missing []string) {
	from := s.Object
	template = &Object{
		Type: from.Type, Immutable: from.Immutable, Data: from.Data, BinaryData: from.BinaryData,
		Labels: s.inherit(from.Labels), Annotations: map[string]string{},
	}
	if keys := s.Policy.Keys; keys == nil {
		// Annotations can hold whole objects, so only a whole copy takes them.
		template.Annotations = s.inherit(from.Annotations)
	} else {
		template.Data, template.BinaryData = pick(from.Data, keys), pick(from.BinaryData, keys)
		for _, key := range keys {
			if !has(from.Data, key.From) && !has(from.BinaryData, key.From) {
				missing = append(missing, key.From)
			}
		}
		if len(missing) == len(keys) {
			// Most likely a typing error, which must not empty the copies.
			return nil, missing
		}
		if !suitsType(template) {
			template.Type = "Opaque"
		}
	}

	marks := map[string]string{
		feed.SourceAnnotation: s.String(), sourceVersion: from.Version(), onSourceDeletion: string(s.Policy.Deletion),
		copiedLabels: keyList(template.Labels), copiedAnnotations: keyList(template.Annotations),
	}
	maps.DeleteFunc(marks, func(_, value string) bool { return value == "" })
	maps.Copy(template.Annotations, marks)
	template.Labels[feed.CopyLabel] = "true"
	if s.Policy.Kubed {
		s.addKubedMarkers(template)
	}
	return template, missing
}

func (s *Source) inherit(pairs map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range pairs {
		if !s.rules.Strips(key) {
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
	origin, _ := json.Marshal(map[string]string{"apiVersion": "v1", "kind": s.KindName(), "namespace": s.Namespace, "name": s.Name, "uid": s.Object.UID})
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
func (s *Source) render(place Ref, existing *Object) *Object {
	want := *s.template
	want.Ref, want.Manager = place, s.manager
	if s.cluster != "" {
		want.Annotations = maps.Clone(want.Annotations)
		want.Annotations[sourceCluster] = s.cluster
	}
	if existing == nil {
		return &want
	}
	want.UID, want.ResourceVersion, want.Live = existing.UID, existing.ResourceVersion, existing.Live
	want.Immutable = want.Immutable || existing.Immutable
	// kubed passed on everything, the ownership marks of other controllers included.
	fromKubed := existing.kubedSource() != ""
	overlay := func(old, fresh map[string]string, copied string) map[string]string {
		merged := make(map[string]string, len(old))
		for key, value := range old {
			if inherited := fromKubed && s.rules.Strips(key); !inherited && !isMarker(key) {
				merged[key] = value
			}
		}
		for key := range strings.SplitSeq(existing.Annotations[copied], ",") {
			delete(merged, key)
		}
		maps.Copy(merged, fresh)
		return merged
	}
	want.Labels = overlay(existing.Labels, want.Labels, copiedLabels)
	want.Annotations = overlay(existing.Annotations, want.Annotations, copiedAnnotations)
	return &want
}

func isMarker(key string) bool {
	own := []string{sourceCluster, onSourceDeletion, copiedLabels, copiedAnnotations}
	return slices.Contains(own, key) || strings.HasPrefix(key, kubedOrigin)
}

func sameValues(a, b *Object) bool {
	return maps.Equal(a.Data, b.Data) && maps.Equal(a.BinaryData, b.BinaryData)
}

// intact reports whether a write would change nothing but the noted resourceVersion.
func intact(existing, want *Object) bool {
	if len(existing.Annotations) != len(want.Annotations) {
		return false
	}
	for key, wanted := range want.Annotations {
		found, ok := existing.Annotations[key]
		if key == sourceVersion {
			found, _, _ = strings.Cut(found, "/")
			wanted, _, _ = strings.Cut(wanted, "/")
		}
		if !ok || found != wanted {
			return false
		}
	}
	return existing.Type == want.Type && existing.Immutable == want.Immutable && sameValues(existing, want) && maps.Equal(existing.Labels, want.Labels)
}
