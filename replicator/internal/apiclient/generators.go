package apiclient

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

var generators = schema.GroupVersionResource{Group: "decklog.io", Version: "v1alpha1", Resource: string(feed.Generators)}

// Generators lists those of a namespace, or of the cluster if it is empty. A limit of 0 means all. Without
// the CRD, the API server answers with a bare 404, which cannot be told from a proxy's: [IsAbsent] is false.
func (c *Cluster) Generators(ctx context.Context, namespace string, limit int64) ([]*v1alpha1.SecretGenerator, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := c.dynamic.Resource(generators).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: limit})
	if err != nil {
		return nil, withholdBody(err)
	}
	var list struct {
		Items []*v1alpha1.SecretGenerator `json:"items"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), &list)
	return list.Items, err
}

// WriteStatus stores a generator's status on condition that its resourceVersion still holds.
func (c *Cluster) WriteStatus(ctx context.Context, g *v1alpha1.SecretGenerator) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := toUnstructured(g, g.GroupVersionKind())
	if err != nil {
		return err
	}
	options := metav1.UpdateOptions{FieldManager: feed.GeneratorManager}
	_, err = c.dynamic.Resource(generators).Namespace(g.Namespace).UpdateStatus(ctx, object, options)
	return withholdBody(err)
}
