package apiclient

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// FromAPI gives a Secret or a ConfigMap the one form that the planner knows.
func FromAPI(object runtime.Object) (*plan.Object, error) {
	var o *plan.Object
	switch typed := object.(type) {
	case *corev1.Secret:
		o = fromMetadata(feed.Secrets, typed.ObjectMeta, typed.Immutable)
		o.Type, o.Data = string(typed.Type), convertValues[string](typed.Data)
	case *corev1.ConfigMap:
		o = fromMetadata(feed.ConfigMaps, typed.ObjectMeta, typed.Immutable)
		o.Data, o.BinaryData = typed.Data, convertValues[string](typed.BinaryData)
	default:
		return nil, fmt.Errorf("expected a Secret or a ConfigMap, and got a %T", object)
	}
	return o, nil
}

func fromMetadata(kind feed.Kind, meta metav1.ObjectMeta, immutable *bool) *plan.Object {
	o := &plan.Object{
		Ref: plan.Ref{Kind: kind, Namespace: meta.Namespace, Name: meta.Name},
		UID: string(meta.UID), ResourceVersion: meta.ResourceVersion, Labels: meta.Labels, Annotations: meta.Annotations,
		Immutable: immutable != nil && *immutable, Terminating: meta.DeletionTimestamp != nil, Live: &meta,
	}
	writers := feed.ReadWriters(meta.ManagedFields)
	o.Manager, o.Requested, o.Deployed = writers.Copier, writers.Requested, plan.IsDeployed(meta.Annotations)
	return o
}

// namespaceFromAPI keeps what policies read.
func namespaceFromAPI(namespace *metav1.ObjectMeta) policy.Namespace {
	return policy.Namespace{Name: namespace.Name, Labels: namespace.Labels, Annotations: namespace.Annotations,
		Terminating: namespace.DeletionTimestamp != nil}
}

func toAPI(o *plan.Object) runtime.Object {
	meta := metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name}
	if o.Live != nil {
		meta = *o.Live
		meta.ManagedFields = claim(meta.ManagedFields, o)
	}
	meta.Labels, meta.Annotations = o.Labels, o.Annotations
	var immutable *bool
	if o.Immutable {
		immutable = new(true)
	}
	if o.Kind == feed.Secrets {
		return &corev1.Secret{ObjectMeta: meta, Immutable: immutable, Type: corev1.SecretType(o.Type), Data: convertValues[[]byte](o.Data)}
	}
	return &corev1.ConfigMap{ObjectMeta: meta, Immutable: immutable, Data: o.Data, BinaryData: convertValues[[]byte](o.BinaryData)}
}

// claim makes o.Manager the object's one replicator. An update alone would
// leave a former source's entry, and would record nothing at all on an object
// whose managedFields are empty.
func claim(entries []metav1.ManagedFieldsEntry, o *plan.Object) []metav1.ManagedFieldsEntry {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry metav1.ManagedFieldsEntry) bool {
		return feed.IsCopier(entry.Manager) && entry.Manager != o.Manager
	})
	if slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == o.Manager }) {
		return entries
	}
	fields := `{"f:data":{".":{}},"f:metadata":{"f:annotations":{".":{}}}}`
	if o.Kind == feed.Secrets {
		fields = `{"f:type":{}}`
	}
	return append(entries, metav1.ManagedFieldsEntry{
		Manager: o.Manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1",
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields),
	})
}

func convertValues[To, From string | []byte](values map[string]From) map[string]To {
	if len(values) == 0 {
		return nil
	}
	converted := make(map[string]To, len(values))
	for key, value := range values {
		converted[key] = To(value)
	}
	return converted
}
