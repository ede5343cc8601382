package diff

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Clean drops the fields that the server sets, so that the manifest can be
// applied again. It refuses one that has a redacted value.
func Clean(manifest []byte) ([]byte, error) {
	value, err := decode(manifest)
	if err != nil {
		return nil, err
	}
	delete(value, "status")
	metadata, spec := child(value, "metadata"), child(value, "spec")
	// Owners go by uid, and the garbage collector deletes an object whose owner is gone.
	remove(metadata, "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink", "ownerReferences")
	remove(child(metadata, "annotations"), "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller")
	switch fmt.Sprint(value["apiVersion"], " ", value["kind"]) {
	case "v1 Service":
		if spec["clusterIP"] != "None" {
			remove(spec, "clusterIP", "clusterIPs")
		}
	case "v1 Pod":
		remove(spec, "nodeName", "priority", "ephemeralContainers")
	case "batch/v1 Job":
		if spec["manualSelector"] != true {
			delete(spec, "selector")
			for _, labels := range []object{child(metadata, "labels"), child(spec, "template", "metadata", "labels")} {
				remove(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
			}
		}
	}
	if finalizers, ok := metadata["finalizers"].([]any); ok {
		// The server adds these to carry out one particular delete.
		metadata["finalizers"] = slices.DeleteFunc(finalizers, func(f any) bool { return f == "foregroundDeletion" || f == "orphan" })
	}
	for _, key := range []string{"annotations", "labels"} {
		if len(child(metadata, key)) == 0 {
			delete(metadata, key)
		}
	}
	if paths := redactedPaths("", value); len(paths) > 0 {
		return nil, fmt.Errorf("it is redacted, so the log does not have the value of %s", strings.Join(paths[:min(5, len(paths))], ", "))
	}
	return encode(value), nil
}

func redactedPaths(path string, value any) (paths []string) {
	switch value := value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			paths = append(paths, redactedPaths(join(path, key), value[key])...)
		}
	case []any:
		for i, item := range value {
			paths = append(paths, redactedPaths(path+"["+strconv.Itoa(i)+"]", item)...)
		}
	default:
		if isRedacted(value) {
			return []string{path}
		}
	}
	return paths
}
