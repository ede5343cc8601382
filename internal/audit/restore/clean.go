package restore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/audit/diff"
)

// object is any part of any manifest.
type object = map[string]any

// clean drops the fields that the server sets, so that the manifest can be applied again.
// The remark says what that costs. It refuses a manifest that has a redacted value.
func clean(manifest []byte) (cleaned []byte, remark string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(manifest))
	decoder.UseNumber()
	var value object
	if err := decoder.Decode(&value); err != nil {
		return nil, "", fmt.Errorf("the manifest is not a JSON object: %w", err)
	}
	delete(value, "status")
	remark = dropAllocated(value)
	metadata := child(value, "metadata")
	// Owners go by uid, and the garbage collector deletes an object whose owner is gone.
	remove(metadata, "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
		"managedFields", "selfLink", "ownerReferences")
	remove(child(metadata, "annotations"), "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node")
	if finalizers, ok := metadata["finalizers"].([]any); ok {
		// The server adds these to carry out one particular delete, or to count one Job's Pods.
		metadata["finalizers"] = slices.DeleteFunc(finalizers, func(f any) bool {
			return f == "foregroundDeletion" || f == "orphan" || f == "batch.kubernetes.io/job-tracking"
		})
	}
	for _, key := range []string{"annotations", "labels"} {
		if len(child(metadata, key)) == 0 {
			delete(metadata, key)
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, "", err
	}
	return bytes.TrimSpace(out.Bytes()), remark, refuseRedacted(out.Bytes())
}

func refuseRedacted(manifest []byte) error {
	if !diff.HasRedacted(manifest) {
		return nil
	}
	leaves, err := diff.Leaves(manifest)
	var paths []string
	for _, leaf := range leaves {
		if len(paths) < 5 && diff.HasRedacted(leaf.After) {
			paths = append(paths, leaf.Path)
		}
	}
	if len(paths) > 0 {
		return fmt.Errorf("it is redacted, so the log does not have the value of %s", strings.Join(paths, ", "))
	}
	return err
}

// dropAllocated removes what the cluster chose for an object, and may have given to another since.
func dropAllocated(value object) (remark string) {
	metadata, spec := child(value, "metadata"), child(value, "spec")
	switch fmt.Sprint(value["apiVersion"], " ", value["kind"]) {
	case "v1 Service":
		if spec["clusterIP"] != "None" {
			remove(spec, "clusterIP", "clusterIPs")
		}
		if dropNodePorts(spec) {
			return "these get new node ports"
		}
	case "v1 Pod":
		remove(spec, "nodeName", "priority", "ephemeralContainers")
	case "v1 PersistentVolumeClaim":
		// The old volume is gone, or stays reserved for the old claim's uid.
		if child(metadata, "annotations")["pv.kubernetes.io/bound-by-controller"] != nil {
			delete(spec, "volumeName")
			return "these get new, empty volumes"
		}
	case "v1 PersistentVolume":
		remove(child(spec, "claimRef"), "uid", "resourceVersion")
	case "batch/v1 Job":
		if spec["manualSelector"] != true {
			delete(spec, "selector")
			for _, labels := range []object{child(metadata, "labels"), child(spec, "template", "metadata", "labels")} {
				remove(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
			}
		}
	case "discovery.k8s.io/v1 EndpointSlice":
		requireLists(value, "endpoints", "ports")
	case "v1 LimitRange":
		requireLists(spec, "limits")
	}
	return ""
}

// requireLists writes out empty lists. The server has null for them, which kubectl's validation refuses.
func requireLists(parent object, keys ...string) {
	for _, key := range keys {
		if parent != nil && parent[key] == nil {
			parent[key] = []any{}
		}
	}
}

// dropNodePorts keeps those up to 30085. Kubernetes leaves that band to people, and allocates from above it.
func dropNodePorts(spec object) (dropped bool) {
	const lastChosen = 30085
	drop := func(parent object, key string) {
		number, _ := parent[key].(json.Number)
		if port, err := number.Int64(); err == nil && port > lastChosen {
			delete(parent, key)
			dropped = true
		}
	}
	drop(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		fields, _ := port.(object)
		drop(fields, "nodePort")
	}
	return dropped
}

func child(parent object, path ...string) object {
	for _, key := range path {
		parent, _ = parent[key].(object)
	}
	return parent
}

func remove(parent object, keys ...string) {
	for _, key := range keys {
		delete(parent, key)
	}
}
