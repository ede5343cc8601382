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
	_, err := send(ctx, c.protobuf.Post().Namespace(event.Namespace).Resource("events").Body(event))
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
	_, err = send(ctx, c.protobuf.Patch(types.MergePatchType).Namespace(event.Namespace).Resource("events").Name(event.Name).Body(patch))
	return err
}
