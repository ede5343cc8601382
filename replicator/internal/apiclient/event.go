package apiclient

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PutEvent creates an Event, or brings the one of that name up to date.
func (c *Cluster) PutEvent(ctx context.Context, event *corev1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	object, err := toUnstructured(event, corev1.SchemeGroupVersion.WithKind("Event"))
	if err != nil {
		return err
	}
	events := c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("events")).Namespace(event.Namespace)
	_, err = events.Create(ctx, object, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := json.Marshal(struct {
		Message       string      `json:"message"`
		Count         int32       `json:"count"`
		LastTimestamp metav1.Time `json:"lastTimestamp"`
	}{event.Message, event.Count, event.LastTimestamp})
	if err != nil {
		return err
	}
	_, err = events.Patch(ctx, event.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
