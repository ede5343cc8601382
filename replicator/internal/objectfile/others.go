package objectfile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Object is a Secret or a ConfigMap in a file.
type Object struct {
	*plan.Object
	Line int
	// Indirect is set for a Secret that another controller makes from the manifest. Its values are then empty, and its keys may be nil.
	Indirect bool
	// Template is set if it has replication annotations, and placeholders that are yet to be filled in.
	Template bool
}

// Unsupported is an object of a kind that mittwald's replicator copies and decklog does not.
type Unsupported struct {
	Kind, Namespace, Name string
}

var replicationKey = regexp.MustCompile(`decklog\.io/(replicate|pull|accept-from|adopt|deletion-policy)|` +
	regexp.QuoteMeta(feed.KubedPrefix) + "|" + regexp.QuoteMeta(feed.ReflectorPrefix) + "|" + regexp.QuoteMeta(feed.MittwaldPrefix))

// MentionsReplication reports whether a file, which need not be YAML, has a replication annotation anywhere.
func MentionsReplication(content []byte) bool {
	text, err := decodeText(content)
	return err == nil && replicationKey.Match(text)
}

func mentionsReplication(node *yaml.Node) bool {
	return replicationKey.MatchString(node.Value) || slices.ContainsFunc(node.Content, mentionsReplication)
}

// at follows a path of keys, and returns nil if it leads nowhere.
func at(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		node = field(node, key)
	}
	return node
}

func textAt(node *yaml.Node, path ...string) string {
	if found := at(node, path...); found != nil {
		return found.Value
	}
	return ""
}

func pairsAt(node *yaml.Node, path ...string) map[string]string {
	pairs := map[string]string{}
	for key, value := range entries(at(node, path...)) {
		pairs[key.Value] = value.Value
	}
	return pairs
}

// addOther takes an object of another kind, which matters only if it has replication annotations.
func (f *File) addOther(node *yaml.Node, kind, defaultNamespace string) {
	group, _, _ := strings.Cut(textAt(node, "apiVersion"), "/")
	name, namespace := textAt(node, "metadata", "name"), cmp.Or(textAt(node, "metadata", "namespace"), defaultNamespace)
	secret := &plan.Object{Ref: plan.Ref{Kind: feed.Secrets, Namespace: namespace, Name: name}}
	var metadata *yaml.Node
	switch kind + "." + group {
	case "SecretGenerator.decklog.io":
		f.warn(node, "SecretGenerator %.253q is not planned: its status tells how its copies stand", name)
		return
	case "Certificate.cert-manager.io":
		metadata, secret.Name, secret.Type = at(node, "spec", "secretTemplate"), textAt(node, "spec", "secretName"), "kubernetes.io/tls"
		secret.Data = map[string]string{"tls.crt": "", "tls.key": "", "ca.crt": ""}
	case "SealedSecret.bitnami.com":
		metadata, secret.Type = at(node, "spec", "template", "metadata"), textAt(node, "spec", "template", "type")
	case "ExternalSecret.external-secrets.io":
		target := at(node, "spec", "target")
		secret.Name, secret.Type = cmp.Or(textAt(target, "name"), name), textAt(target, "template", "type")
		// Without a template, the Secret takes the ExternalSecret's own labels and annotations.
		if metadata = at(target, "template", "metadata"); at(target, "template") == nil {
			metadata = field(node, "metadata")
		}
	case "Secret.v1":
		metadata, secret.Type = field(node, "metadata"), textAt(node, "type")
	case "Role.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io", "ServiceAccount.v1":
		if AsksMittwald(pairsAt(node, "metadata", "annotations")) {
			f.Unsupported = append(f.Unsupported, Unsupported{kind, namespace, name})
			return
		}
	}
	switch {
	case metadata != nil && mentionsReplication(metadata) && secret.Valid():
		f.lintMetadata(metadata)
		secret.Type = cmp.Or(secret.Type, "Opaque")
		secret.Labels, secret.Annotations = pairsAt(metadata, "labels"), pairsAt(metadata, "annotations")
		f.Objects = append(f.Objects, Object{Object: secret, Line: node.Line, Indirect: true})
	case kind != "CustomResourceDefinition" && mentionsReplication(node):
		f.warn(node, "the replication annotations in this %.80s are not planned: "+
			"they count only on a Secret or ConfigMap, so give plan the ones that it results in", kind)
	default:
		f.Others++
	}
}

// AsksMittwald reports whether annotations ask mittwald's replicator to push or to pull.
func AsksMittwald(annotations map[string]string) bool {
	return annotations[feed.ReplicateFrom] != "" || policy.AsksMittwaldToPush(annotations)
}

func (f *File) warn(at *yaml.Node, format string, args ...any) {
	f.Warnings = append(f.Warnings, Fault{Line: at.Line, Message: fmt.Sprintf(format, args...)})
}
