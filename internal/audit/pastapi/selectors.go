package pastapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/core/manifest"
)

// selectObjects returns the objects that the label and field selectors keep.
func selectObjects(res resource, objects []object, options metav1.ListOptions) ([]object, error) {
	byLabel, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byField, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	readers := map[string]fieldReader{}
	for _, requirement := range byField.Requirements() {
		if readers[requirement.Field], err = readerFor(res, requirement.Field, objects); err != nil {
			return nil, err
		}
	}
	var selected []object
	values := fields.Set{}
	for _, o := range objects {
		for field, reader := range readers {
			values[field] = reader.read(o)
		}
		var set labels.Set
		if !byLabel.Empty() {
			_ = json.Unmarshal(manifest.Field(o.manifest, "metadata", "labels"), &set) // An object may have none.
		}
		if byField.Matches(values) && byLabel.Matches(set) {
			selected = append(selected, o)
		}
	}
	return selected, nil
}

// fieldReader finds the value of a field selector's field in a manifest.
type fieldReader struct {
	// paths are tried in turn. If they are empty, the field's name is its path.
	paths []string
	// absent is the value for a manifest that leaves the field out.
	absent string
}

func (f fieldReader) read(o object) string {
	for _, path := range f.paths {
		value := string(manifest.Field(o.manifest, strings.Split(path, ".")...))
		if strings.HasPrefix(value, `"`) {
			value = manifest.Text(o.manifest, strings.Split(path, ".")...)
		}
		if value != "" && value != "null" {
			return value
		}
	}
	return f.absent
}

// readerFor accepts the fields that the API server does, and any that an object has, as a CRD may have made it selectable.
// It refuses others, since a typing mistake would select nothing.
func readerFor(res resource, field string, objects []object) (fieldReader, error) {
	reader, known := selectableFields(res.String())[field]
	if len(reader.paths) == 0 {
		reader.paths = []string{field}
	}
	known = cmp.Or(known, field == "metadata.name", field == "metadata.namespace", res.Custom && len(objects) == 0)
	if known || slices.ContainsFunc(objects, func(o object) bool { return reader.read(o) != "" }) {
		return reader, nil
	}
	return reader, apierrors.NewBadRequest(fmt.Sprintf("field label not supported: %s; none of these %s has it", field, res.Kind))
}

func selectableFields(kind string) map[string]fieldReader {
	switch kind {
	case "pods":
		return map[string]fieldReader{
			"spec.nodeName": {}, "spec.restartPolicy": {}, "spec.schedulerName": {}, "spec.serviceAccountName": {},
			"spec.hostNetwork": {absent: "false"}, "status.phase": {}, "status.podIP": {}, "status.nominatedNodeName": {},
		}
	case "events":
		return map[string]fieldReader{
			"involvedObject.kind": {}, "involvedObject.namespace": {}, "involvedObject.name": {}, "involvedObject.uid": {},
			"involvedObject.apiVersion": {}, "involvedObject.resourceVersion": {}, "involvedObject.fieldPath": {},
			"reason": {}, "reportingComponent": {}, "type": {}, "source": {paths: []string{"source.component", "reportingComponent"}},
		}
	case "events.events.k8s.io":
		return groupEventFields()
	case "secrets":
		return map[string]fieldReader{"type": {}}
	case "services":
		return map[string]fieldReader{"spec.clusterIP": {}, "spec.type": {}}
	case "namespaces":
		return map[string]fieldReader{"status.phase": {}}
	case "nodes":
		return map[string]fieldReader{"spec.unschedulable": {absent: "false"}}
	case "replicationcontrollers", "replicasets.apps":
		return map[string]fieldReader{"status.replicas": {absent: "0"}}
	case "jobs.batch":
		return map[string]fieldReader{"status.successful": {paths: []string{"status.succeeded"}, absent: "0"}}
	}
	return nil
}
