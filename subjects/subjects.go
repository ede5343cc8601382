// Package subjects names decklog's NATS streams and subjects.
//
// Each recorded object has one subject:
//
//	decklog.log.<cluster>.<namespace>.<group>.<resource>.<name>
//
// Bookkeeping shares the stream under a namespace token that starts with an
// underscore. It never has four tokens after the cluster, so the filter
// decklog.log.<cluster>.*.*.*.* matches manifests and nothing else.
package subjects

import (
	"fmt"
	"regexp"
)

// Kind identifies an API resource across its versions.
type Kind struct {
	// Group is empty for the core group.
	Group string `json:"group"`
	// Resource is the lower-case plural, such as "deployments".
	Resource string `json:"resource"`
}

// String spells the kind as kubectl does: "pods", "deployments.apps".
func (k Kind) String() string {
	if k.Group == "" {
		return k.Resource
	}
	return k.Resource + "." + k.Group
}

// Object identifies one history: every object that has had this name.
type Object struct {
	Namespace string
	Kind      Kind
	Name      string
}

// ClusterScope is the [Object.Namespace] of objects that have none, such as Nodes.
// No namespace can have this name, so the right to read one never extends to them.
const ClusterScope = ":cluster"

// KubernetesNamespace returns the namespace as Kubernetes spells it, which is empty for [ClusterScope].
func KubernetesNamespace(namespace string) string {
	if namespace == ClusterScope {
		return ""
	}
	return namespace
}

// NamespaceObject returns the identity of a Namespace, which is filed under itself.
func NamespaceObject(namespace string) Object {
	return Object{Namespace: namespace, Kind: Kind{Resource: "namespaces"}, Name: namespace}
}

// String returns "<namespace>/<kind>/<name>", with nothing escaped.
func (o Object) String() string {
	return o.Namespace + "/" + o.Kind.String() + "/" + o.Name
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// CheckCluster reports whether name can be a cluster name, which is a DNS label.
func CheckCluster(name string) error {
	if !dnsLabel.MatchString(name) {
		return fmt.Errorf("cluster name %q is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens, such as prod-eu", name)
	}
	return nil
}
