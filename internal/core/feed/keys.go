package feed

import "strings"

// The prefixes of each tool's labels and annotations.
const (
	decklogPrefix   = "decklog.io/"
	KubedPrefix     = "kubed.appscode.com/"
	ReflectorPrefix = "reflector.v1.k8s.emberstack.com/"
	MittwaldPrefix  = "replicator.v1.mittwald.de/"
)

const (
	// CopyLabel is "true" on a copy.
	CopyLabel = decklogPrefix + "copy"
	// SourceAnnotation holds a copy's source, as <namespace>/<name>.
	SourceAnnotation = decklogPrefix + "source"
	// GeneratorAnnotation names the generator that made a Secret.
	GeneratorAnnotation = decklogPrefix + "generator"

	// PullFrom, Reflects and ReplicateFrom are how an object asks for a source's data, in each dialect.
	PullFrom      = decklogPrefix + "pull-from"
	Reflects      = ReflectorPrefix + "reflects"
	ReplicateFrom = MittwaldPrefix + "replicate-from"
	// PulledFrom holds the source whose data the replicator last wrote into an object that asked for it.
	PulledFrom = decklogPrefix + "pulled-from"
	// AutoReflects is "True" on a copy that Reflector pushed, and "False" on an object that pulls.
	AutoReflects = ReflectorPrefix + "auto-reflects"
)

// IsReplicationKey reports whether a label or annotation is decklog's or kubed's, which the replicator always obeys.
func IsReplicationKey(key string) bool {
	return strings.HasPrefix(key, decklogPrefix) || strings.HasPrefix(key, KubedPrefix)
}

// IsDialectKey reports whether a label or annotation is Reflector's or mittwald's.
func IsDialectKey(key string) bool {
	return strings.HasPrefix(key, ReflectorPrefix) || strings.HasPrefix(key, MittwaldPrefix)
}

// IsPlain reports whether an annotation is in the feed as plain text. Only those that the
// replicator reads are: any other could hold a value, whatever its prefix.
func IsPlain(key string) bool { return plain[key] }

var plain = func() map[string]bool {
	keys := map[string]bool{}
	for prefix, names := range map[string]string{
		decklogPrefix: `replicate-to replicate-to-matching replicate-keys replicate-as replicate-metadata deletion-policy
			pullable-by pull-from pulled-from pulled-keys accept-from adopt allow-generators generator
			source source-version source-cluster source-generator on-source-deletion copied-labels copied-annotations merged`,
		KubedPrefix: `sync sync-contexts origin`,
		ReflectorPrefix: `reflection-allowed reflection-allowed-namespaces reflection-allowed-namespaces-selector
			reflection-auto-enabled reflection-auto-namespaces reflection-auto-namespaces-selector
			reflects auto-reflects reflected-version reflected-at`,
		MittwaldPrefix: `replicate-to replicate-to-matching replicate-from replication-allowed replication-allowed-namespaces
			strip-labels keep-owner-references replicated-at replicated-from-version replicated-keys`,
	} {
		for name := range strings.FieldsSeq(names) {
			keys[prefix+name] = true
		}
	}
	return keys
}()

// PullSource returns the source whose data an object holds and still asks for, or "".
func PullSource(annotations map[string]string) string {
	if annotations[PullFrom] == "" && annotations[Reflects] == "" && annotations[ReplicateFrom] == "" {
		return ""
	}
	return annotations[PulledFrom]
}
