package diff

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// YAML writes a JSON object as kubectl would, with exact numbers and with control characters escaped.
func YAML(manifest []byte) (string, error) {
	value, err := decode(manifest)
	if err != nil {
		return "", err
	}
	return toYAML(value)
}

func toYAML(value object) (string, error) {
	if value == nil {
		return "", nil
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(node(value)); err != nil {
		return "", fmt.Errorf("write YAML: %w", err)
	}
	if err := encoder.Close(); err != nil || !strings.ContainsFunc(out.String(), hidden) {
		return out.String(), err
	}
	// The encoder leaves these raw, but node has put them inside double quotes.
	var escaped strings.Builder
	for _, r := range out.String() {
		if hidden(r) {
			fmt.Fprintf(&escaped, `\u%04X`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String(), nil
}

func hidden(r rune) bool {
	return r != '\n' && r != '\t' && unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// misread matches strings that kubectl's YAML 1.1 would take for something
// else, and those that a block would not keep exactly.
var misread = regexp.MustCompile(`^(?:(?i:y|n|yes|no|on|off)|<<|=|[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.[\d_]*)?)$|^\s`)

func node(value any) *yaml.Node {
	switch value := value.(type) {
	case object:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			mapping.Content = append(mapping.Content, node(key), node(value[key]))
		}
		return mapping
	case []any:
		sequence := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			sequence.Content = append(sequence.Content, node(item))
		}
		return sequence
	case string:
		scalar := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
		if misread.MatchString(value) || strings.ContainsFunc(value, hidden) {
			scalar.Style = yaml.DoubleQuotedStyle
		}
		return scalar
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(encode(value))}
}
