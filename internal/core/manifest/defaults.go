package manifest

import "github.com/decklog/decklog/subjects"

// lastApplied repeats the whole object, a Secret's values included.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// alwaysRedacted returns the fields of a kind that no flag can bring back.
func alwaysRedacted(kind subjects.Kind) []Path {
	switch kind {
	case subjects.Kind{Resource: "secrets"}:
		return []Path{{"data"}, {"stringData"}}
	case subjects.Kind{Group: "decklog.io", Resource: "secretgenerators"}:
		return []Path{
			{"spec", "fields", anyStep, "value"}, {"spec", "fields", anyStep, "template"},
			{"spec", "dockerConfig", "username"}, {"spec", "dockerConfig", "password"},
			{"spec", "secret", "annotations"},
		}
	}
	return nil
}

// harmlessAnnotations returns the keys whose values are names and settings, never copies of data.
func harmlessAnnotations() []string {
	return []string{
		"decklog.io/replicate-to", "decklog.io/replicate-to-matching", "decklog.io/replicate-keys", "decklog.io/replicate-as",
		"decklog.io/deletion-policy", "decklog.io/source", "decklog.io/adopt", "decklog.io/allow-generators",
		"decklog.io/generator", "decklog.io/generator-state", "decklog.io/rotate",
		"decklog.io/pull-from", "decklog.io/pullable-by", "decklog.io/pulled-from", "decklog.io/replicate-metadata",
		"kubed.appscode.com/sync", "kubed.appscode.com/sync-contexts",
		"kubernetes.io/service-account.name", "kubernetes.io/service-account.uid",
		"meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "argocd.argoproj.io/tracking-id",
		"cert-manager.io/certificate-name", "cert-manager.io/issuer-name", "cert-manager.io/issuer-kind",
	}
}
