package pastapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// serveObjects answers a get, a list or a watch.
func (s *Server) serveObjects(w http.ResponseWriter, r *http.Request, res resource, t target) error {
	var options metav1.ListOptions
	query := r.URL.Query()
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&query, &options, nil); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	f := s.formOf(r, res)
	if res.Kind == secrets && f.as == "" {
		addWarning(w, "the log holds no Secret values: these are digests, which differ when the values do")
	}
	st, err := s.state(r.Context(), res, t.namespace, t.name)
	if err != nil {
		// `kubectl describe` drops the error of its request for Events, and would print only that there were none.
		if f.as == "" && query.Has("fieldSelector") {
			addWarning(w, err.Error())
		}
		return err
	}
	s.warn(w, r, st.warnings)
	objects, err := selectObjects(res, st.objects, options)
	switch {
	case err != nil:
		return err
	case options.Watch:
		return f.watch(w, r, objects, st.version, options)
	case t.name == "":
		return f.page(w, objects, st.version, options)
	case len(objects) == 0:
		return apierrors.NewNotFound(schema.GroupResource{Group: res.Group, Resource: res.Resource}, t.name)
	}
	return writeJSON(w, http.StatusOK, f.one(objects[0]))
}

// page writes the part of a list that follows options.Continue.
func (f form) page(w http.ResponseWriter, objects []object, version string, options metav1.ListOptions) error {
	start, err := base64.RawURLEncoding.DecodeString(options.Continue)
	if err != nil {
		return apierrors.NewBadRequest("the continue token is not one of this server's")
	}
	first, _ := slices.BinarySearchFunc(objects, string(start), compareKey)
	objects = objects[first:]
	meta := metav1.ListMeta{ResourceVersion: version}
	if remaining := int64(len(objects)) - options.Limit; options.Limit > 0 && remaining > 0 {
		meta.Continue, meta.RemainingItemCount = base64.RawURLEncoding.EncodeToString([]byte(objects[options.Limit].key)), &remaining
		objects = objects[:options.Limit]
	}
	return writeJSON(w, http.StatusOK, f.list(objects, meta))
}

// watch sends the objects if the client lacks them, and then nothing, since the past does not change.
func (f form) watch(w http.ResponseWriter, r *http.Request, objects []object, version string, options metav1.ListOptions) error {
	type event struct {
		Type   watch.EventType `json:"type"`
		Object any             `json:"object"`
	}
	var events []event
	streamedList := options.SendInitialEvents != nil && *options.SendInitialEvents
	if streamedList || options.SendInitialEvents == nil && cmp.Or(options.ResourceVersion, "0") == "0" {
		for _, o := range objects {
			events = append(events, event{watch.Added, f.one(o)})
		}
	}
	if streamedList {
		end := metav1.ObjectMeta{ResourceVersion: version, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}
		events = append(events, event{watch.Bookmark, metav1.PartialObjectMetadata{TypeMeta: f.itemType(), ObjectMeta: end}})
	}
	w.Header().Set("Content-Type", "application/json")
	encoder := json.NewEncoder(w)
	for _, e := range events {
		if encoder.Encode(e) != nil {
			panic(http.ErrAbortHandler) // A clean end would pass for a whole list.
		}
	}
	_ = http.NewResponseController(w).Flush() // If the client has left, its context ends.
	var timeout <-chan time.Time
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		timeout = time.After(time.Duration(min(*seconds, 1<<31)) * time.Second)
	}
	select {
	case <-r.Context().Done():
	case <-timeout:
	}
	return nil
}
