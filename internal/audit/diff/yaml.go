package diff

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"

	"github.com/decklog/decklog/internal/core/escape"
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
	err := encoder.Close()
	// The encoder leaves these raw, but node has put them inside double quotes.
	return escape.Runes(out.String(), hidden, func(r rune) string { return fmt.Sprintf(`\u%04X`, r) }), err
}

func hidden(r rune) bool { return r != '\n' && r != '\t' && escape.IsControl(r) }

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

// Unified returns the hunks of a unified diff between two manifests as YAML, less
// the fields that change with every write. Either manifest may be nil.
func Unified(before, after []byte) (string, error) {
	old, current, err := decodeBoth(before, after)
	if err != nil {
		return "", err
	}
	maskIncomparable(old, current)
	oldText, err := toYAML(old)
	if err != nil {
		return "", err
	}
	newText, err := toYAML(current)
	if err != nil {
		return "", err
	}
	unified, err := udiff.ToUnified("a", "b", oldText, udiff.Lines(oldText, newText), udiff.DefaultContextLines)
	return strings.TrimPrefix(unified, "--- a\n+++ b\n"), err
}

// maskIncomparable keeps a change of key from looking like a change of every value.
func maskIncomparable(before, after any) {
	const mask = "(redacted, unknown whether changed)"
	switch old := before.(type) {
	case object:
		current, _ := after.(object)
		for key := range old {
			if incomparable(old[key], current[key]) {
				old[key], current[key] = mask, mask
			}
			maskIncomparable(old[key], current[key])
		}
	case []any:
		current, _ := after.([]any)
		for i := range min(len(old), len(current)) {
			if incomparable(old[i], current[i]) {
				old[i], current[i] = mask, mask
			}
			maskIncomparable(old[i], current[i])
		}
	}
}
