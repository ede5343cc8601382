// Package objectfile reads Secrets, ConfigMaps and Namespaces from files as people save them.
package objectfile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// File is what one file holds of interest.
type File struct {
	Objects    []Object
	Namespaces []policy.Namespace
	Faults     []Fault
	// Warnings tell of replication annotations that are not planned.
	Warnings    []Fault
	Unsupported []Unsupported
	// Others counts the objects of other kinds that have nothing to do with replication.
	Others int
}

// IsEmpty reports whether the file holds no document.
func (f *File) IsEmpty() bool {
	return len(f.Objects)+len(f.Namespaces)+len(f.Faults)+len(f.Warnings)+len(f.Unsupported)+f.Others == 0
}

// manifest is what the three kinds have between them.
type manifest struct {
	Metadata struct {
		Name, Namespace, UID string
		Labels, Annotations  map[string]string
		ManagedFields        []struct{ Manager string } `yaml:"managedFields"`
	}
	Type       string
	Immutable  bool
	Data       map[string]string
	StringData map[string]string `yaml:"stringData"`
	BinaryData map[string]string `yaml:"binaryData"`
}

// Read parses YAML or JSON. An object that names no namespace gets defaultNamespace.
// A fault in one object leaves the others readable; an error concerns the whole file.
func Read(content []byte, defaultNamespace string) (*File, error) {
	roots, err := documents(content)
	if err != nil {
		return nil, err
	}
	file := new(File)
	for _, root := range roots {
		firstFault, firstObject := len(file.Faults), len(file.Objects)
		related, template := mentionsReplication(root), hasPlaceholder(root) || awaitsSubstitution(root)
		file.add(root, "", defaultNamespace)
		for i := firstFault; i < len(file.Faults); i++ {
			file.Faults[i].Unrelated = !related
			file.Faults[i].NotAnObject = template || field(root, "kind") == nil && field(root, "apiVersion") == nil
		}
		for i := firstObject; i < len(file.Objects); i++ {
			file.Objects[i].Template = template && related
		}
	}
	return file, nil
}

// hasPlaceholder finds an unquoted {{ .Values.name }}, which YAML reads as a mapping whose key is a mapping.
func hasPlaceholder(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode ||
		slices.ContainsFunc(node.Content, hasPlaceholder)
}

// awaitsSubstitution finds a {{ .Values.name }} or a ${NAME} that is valid YAML, in a field that can never hold one.
func awaitsSubstitution(object *yaml.Node) bool {
	texts := []string{textAt(object, "metadata", "name"), textAt(object, "metadata", "namespace")}
	for key, value := range pairsAt(object, "metadata", "annotations") {
		if replicationKey.MatchString(key) {
			texts = append(texts, value)
		}
	}
	if textAt(object, "kind") == "Secret" {
		texts = slices.AppendSeq(texts, maps.Values(pairsAt(object, "data")))
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "{{") || strings.Contains(text, "${") })
}

func (f *File) add(node *yaml.Node, kind, defaultNamespace string) {
	if stated := field(node, "kind"); stated != nil {
		kind = stated.Value
	}
	version, items := field(node, "apiVersion"), field(node, "items")
	switch {
	case node.ShortTag() == "!!null":
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			f.add(item, kind, defaultNamespace)
		}
	case node.Kind == yaml.AliasNode:
		// It repeats an object that has been read.
	case kind == "" || node.Kind != yaml.MappingNode:
		f.fault(node, "this is not a Kubernetes object: give it apiVersion and kind, or remove it")
	case !isKind(kind):
		f.fault(node, "%.80q is not a kind: spell it as in Secret or ConfigMap", kind)
	case strings.HasSuffix(kind, "List") && items != nil:
		// A list that contains itself ends here.
		node.Content = nil
		f.add(items, strings.TrimSuffix(kind, "List"), defaultNamespace)
	case kind != "Secret" && kind != "ConfigMap" && kind != "Namespace" || version != nil && strings.Contains(version.Value, "/"):
		f.addOther(node, kind, defaultNamespace)
	case kind == "Secret" && field(node, "sops") != nil:
		// Its values are encrypted.
		f.addOther(node, kind, defaultNamespace)
	default:
		f.lint(node)
		if err := f.addObject(node, kind, defaultNamespace); err != nil {
			f.fault(node, "this %s is left out: %v", kind, err)
		}
	}
}

var camelCase = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]*$`)

// isKind keeps a misspelt Secret, or list of them, from being passed over as some other kind.
func isKind(kind string) bool {
	planned := []string{"Secret", "ConfigMap", "Namespace", "List", "SecretList", "ConfigMapList", "NamespaceList"}
	return camelCase.MatchString(kind) && !slices.ContainsFunc(planned, func(known string) bool {
		return kind != known && strings.EqualFold(kind, known)
	})
}

func (f *File) addObject(node *yaml.Node, kind, defaultNamespace string) error {
	dropRepeats(node)
	var m manifest
	if node.Decode(&m) != nil {
		// The parser's own message quotes values.
		return errors.New("its labels, annotations and data must each map names to text")
	}
	meta := m.Metadata
	if meta.Name == "" {
		return errors.New("give it a metadata.name")
	}
	if kind == "Namespace" {
		if len(validation.IsDNS1123Label(meta.Name)) > 0 {
			return fmt.Errorf("%.300q is not a namespace's name: use lower-case letters, digits and hyphens", meta.Name)
		}
		all := labels.Merge(meta.Labels, labels.Set{"kubernetes.io/metadata.name": meta.Name})
		f.Namespaces = append(f.Namespaces, policy.Namespace{Name: meta.Name, Labels: all, Annotations: meta.Annotations})
		return nil
	}
	object := &plan.Object{
		Ref: plan.Ref{Kind: feed.ConfigMaps, Namespace: cmp.Or(meta.Namespace, defaultNamespace), Name: meta.Name},
		UID: meta.UID, Labels: meta.Labels, Annotations: meta.Annotations, Immutable: m.Immutable, Data: m.Data,
	}
	for _, fields := range meta.ManagedFields {
		if feed.IsCopier(fields.Manager) {
			object.Manager = fields.Manager
		}
	}
	var err error
	if kind == "ConfigMap" {
		object.BinaryData, err = decodeValues(m.BinaryData)
	} else if object.Data, err = decodeValues(m.Data); err == nil {
		object.Kind, object.Type = feed.Secrets, cmp.Or(m.Type, "Opaque")
		maps.Copy(object.Data, m.StringData)
	}
	if err != nil {
		return err
	}
	if !object.Valid() {
		return fmt.Errorf("%.300q is not a namespace and name: use lower-case letters, digits and hyphens", object.Ref)
	}
	f.Objects = append(f.Objects, Object{Object: object, Line: node.Line})
	return nil
}

func decodeValues(encoded map[string]string) (map[string]string, error) {
	decoded := map[string]string{}
	for key, text := range encoded {
		value, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, fmt.Errorf("the value of %.300q is not base64: encode it, or for a Secret put it under stringData", key)
		}
		decoded[key] = string(value)
	}
	return decoded, nil
}
