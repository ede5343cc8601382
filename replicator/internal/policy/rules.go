package policy

import (
	"fmt"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
)

// AcceptFrom is the annotation with which a namespace limits what it receives.
const AcceptFrom = "decklog.io/accept-from"

// Namespace is a possible receiver of copies.
type Namespace struct {
	Name                string
	Labels, Annotations map[string]string
	Terminating         bool
	// Remote is set for a namespace of another cluster.
	Remote bool
}

// Rules are the operator's settings, which hold for every source.
type Rules struct {
	// Sources is nil if sources may live anywhere.
	Sources        *Globs
	Protected      Globs
	RequireConsent bool
	Deletion       Deletion
	// Strip adds to the labels and annotations that copies do not take. A final "*" makes a prefix.
	Strip []string
	// KubedCluster is the value of kubed's origin.cluster label.
	KubedCluster string
	Dialects     Dialects
}

// AllowsSource reports whether sources may live in a namespace.
func (r *Rules) AllowsSource(namespace string) bool {
	return r.Sources == nil || r.Sources.Match(namespace)
}

// Refusal returns why a namespace takes no copies from the namespace from, or
// "" if it does. An error means that its wishes cannot be read.
func (r *Rules) Refusal(from string, to Namespace) (string, error) {
	text, stated := to.Annotations[AcceptFrom]
	accepted, err := ParseGlobs(text)
	remedy := func() string { return fmt.Sprintf("annotate the receiving namespace with %s=%s", AcceptFrom, from) }
	switch {
	case from == to.Name && !to.Remote:
		return "", nil
	case err != nil:
		return "", fmt.Errorf("the receiving namespace has an invalid %s: %w", AcceptFrom, err)
	case accepted.Match(from):
		return "", nil
	case stated:
		return fmt.Sprintf("the receiving namespace's %s does not name %s: add it there", AcceptFrom, from), nil
	case r.RequireConsent:
		return "--require-consent is set: " + remedy(), nil
	case r.Sources != nil && r.Sources.Match(from):
		return "", nil
	case to.Remote:
		return fmt.Sprintf("other clusters are protected: name %s in --source-namespaces, or %s", from, remedy()), nil
	case r.Protected.Match(to.Name):
		return fmt.Sprintf("the namespace is protected: name %s in --source-namespaces, or %s", from, remedy()), nil
	}
	return "", nil
}

// Strips reports whether a source's label or annotation stays off its copies.
func (r *Rules) Strips(key string) bool {
	// Other replicators would copy the copies.
	return feed.IsReplicationKey(key) || feed.IsDialectKey(key) || listed(key, r.Strip) || listed(key, ownershipMarks)
}

// ownershipMarks are the keys by which tools claim an object as theirs, and then overwrite or prune it.
var ownershipMarks = []string{
	// Tools that deploy. Argo CD tracks by the instance label or by an annotation.
	"kubectl.kubernetes.io/last-applied-configuration", "applyset.kubernetes.io/*", "kapp.k14s.io/*", "tanka.dev/*",
	"argocd.argoproj.io/*", "app.kubernetes.io/instance",
	"kustomize.toolkit.fluxcd.io/*", "helm.toolkit.fluxcd.io/*", "fluxcd.io/*",
	"meta.helm.sh/*", "helm.sh/*", "app.kubernetes.io/managed-by",
	"objectset.rio.cattle.io/*", "addonmanager.kubernetes.io/*", "olm.owner*", "olm.managed", "operators.coreos.com/*",
	"config.k8s.io/owning-inventory", "configmanagement.gke.io/*", "configsync.gke.io/*",
	// Operators that make Secrets and ConfigMaps.
	"cert-manager.io/*", "controller.cert-manager.io/*", "trust.cert-manager.io/*",
	"reconcile.external-secrets.io/*", "sealedsecrets.bitnami.com/*", "secrets.hashicorp.com/*", "secrets-store.csi.k8s.io/*",
	"strimzi.io/*", "cnpg.io/cluster", "postgres-operator.crunchydata.com/*", "common.k8s.elastic.co/*", "eck.k8s.elastic.co/*",
	"generate.kyverno.io/*", "hnc.x-k8s.io/inherited-from",
}

func listed(key string, list []string) bool {
	for _, entry := range list {
		if prefix, open := strings.CutSuffix(entry, "*"); key == entry || open && strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// IsToken reports a type whose Secrets the cluster itself accepts as a login. They are never copied, read or generated.
func IsToken(secretType string) bool {
	return secretType == "kubernetes.io/service-account-token" || secretType == "bootstrap.kubernetes.io/token"
}
