package objectfile

import (
	"fmt"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Fault is a mistake in a file that the cluster would never see, or would refuse. Its message holds no Secret value.
type Fault struct {
	Line    int
	Message string
	// Unrelated is set if its document has no replication annotation, and NotAnObject if that has no kind or is a template.
	Unrelated, NotAnObject bool
}

func (f *File) fault(at *yaml.Node, format string, args ...any) {
	f.Faults = append(f.Faults, Fault{Line: at.Line, Message: fmt.Sprintf(format, args...)})
}

// lint finds the faults in an object, and puts text in place of labels and annotations that are not.
func (f *File) lint(object *yaml.Node) {
	const (
		objectFields   = "apiVersion kind metadata type immutable data stringData binaryData spec status"
		metadataFields = "name generateName namespace labels annotations uid resourceVersion generation selfLink " +
			"creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields"
	)
	metadata := field(object, "metadata")
	f.lintFields(object, objectFields)
	f.lintFields(metadata, metadataFields)
	f.lintMetadata(metadata)
	f.lintValues(field(object, "data"))
	f.lintValues(field(object, "stringData"))
}

// lintFields keeps a misspelt or wrongly indented annotation from passing as an object that asks for nothing.
func (f *File) lintFields(mapping *yaml.Node, known string) {
	for key := range entries(mapping) {
		if !slices.Contains(strings.Fields(known), key.Value) {
			f.fault(key, "%.80q is not a field here, and kubectl refuses it: correct its spelling or its indentation", key.Value)
		}
	}
}

func (f *File) lintValues(data *yaml.Node) {
	for key, value := range entries(data) {
		if text, ok := asText(value); !ok && text != "" && value.Kind == yaml.ScalarNode {
			f.fault(key, "the value of %.80q is unquoted, so it does not reach the cluster as that text: put it in quotes", key.Value)
		}
	}
}

func (f *File) lintMetadata(metadata *yaml.Node) {
	blocks := map[string]int{}
	for name, pairs := range entries(metadata) {
		if name.Value != "annotations" && name.Value != "labels" || pairs.Kind != yaml.MappingNode {
			continue
		}
		if first, repeated := blocks[name.Value]; repeated {
			f.fault(name, "%s is also on line %d, and only the last block counts: merge them", name.Value, first)
		}
		blocks[name.Value] = name.Line
		f.lintPairs(pairs)
		for key := range entries(pairs) {
			if name.Value == "labels" && isRequest(key.Value) {
				f.fault(key, "%s does nothing as a label: move it to annotations", key.Value)
			}
		}
	}
}

// isRequest reports whether a key, as an annotation, would offer an object or ask for one.
func isRequest(key string) bool {
	pair := map[string]string{key: "true"}
	_, err := policy.AllDialects().ParsePull(pair, false)
	return err != nil || policy.AllDialects().IsSource(pair)
}

func (f *File) lintPairs(pairs *yaml.Node) {
	lines, values := map[string]int{}, map[string][]string{}
	for i := 0; i < len(pairs.Content); i += 2 {
		key, value := pairs.Content[i], resolve(pairs.Content[i+1])
		if key.Value == "<<" {
			continue
		}
		if text, ok := asText(value); !ok {
			remedy := "put it in quotes"
			if feed.IsPlain(key.Value) || value.ShortTag() == "!!bool" || text == "" {
				remedy = fmt.Sprintf("write %s: %.200q", key.Value, text)
			}
			f.fault(key, "the value of %s is unquoted, so it does not reach the cluster as that text: %s", key.Value, remedy)
			value = &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
			pairs.Content[i+1] = value
		}
		values[key.Value] = append(values[key.Value], value.Value)
		if first, repeated := lines[key.Value]; repeated {
			f.fault(key, "%s is written twice, also on line %d, and only the last counts: %s", key.Value, first, merge(key.Value, values[key.Value]))
		}
		lines[key.Value] = key.Line
	}
}

// asText returns the text that a value was meant to be, and whether kubectl reads it so.
func asText(value *yaml.Node) (string, bool) {
	switch tag := value.ShortTag(); {
	case value.Kind != yaml.ScalarNode:
		var items []string
		for _, item := range value.Content {
			items = append(items, item.Value)
		}
		return strings.Join(items, ", "), false
	case tag == "!!null":
		return "", false
	case !strings.HasPrefix(tag, "!!"):
		// An exclusion such as !team-ext is a tag to YAML.
		return strings.TrimSpace(tag + " " + value.Value), false
	case tag == "!!str" && value.Style == 0:
		// kubectl reads YAML 1.1, which has more booleans.
		return value.Value, !slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(value.Value))
	default:
		return value.Value, tag == "!!str" || tag == "!!timestamp" || tag == "!!binary"
	}
}

// merge says how to write several values of one key as one.
func merge(key string, values []string) string {
	write := func(key, value string) string { return fmt.Sprintf("write one line, %s: %.200q", key, value) }
	switch key {
	case policy.ReplicateTo, policy.ReplicateKeys, policy.KubedContexts, policy.AcceptFrom, policy.PullableBy:
		return write(key, strings.Join(values, ", "))
	case policy.ReplicateToMatching:
		return write(key, strings.Join(values, "; "))
	case policy.KubedSync:
		if selector, ok := anyOf(values); ok {
			return write(key, selector)
		}
		if !slices.Contains(values, "") && !slices.Contains(values, "true") {
			return write(policy.ReplicateToMatching, strings.Join(values, "; "))
		}
	}
	return "remove one"
}

// anyOf joins selectors that each give one value of the same label.
func anyOf(selectors []string) (string, bool) {
	label, _, _ := strings.Cut(selectors[0], "=")
	var values []string
	for _, selector := range selectors {
		value, ok := strings.CutPrefix(selector, label+"=")
		if !ok || strings.ContainsAny(selector, ",!()") {
			return "", false
		}
		values = append(values, strings.Trim(value, "= "))
	}
	return fmt.Sprintf("%s in (%s)", strings.TrimSpace(label), strings.Join(values, ",")), true
}
