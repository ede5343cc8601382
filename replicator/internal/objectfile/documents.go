package objectfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth is far beyond any manifest.
const maxDepth = 1000

// documents parses a file into trees that keep line numbers and repeated keys.
func documents(content []byte) ([]*yaml.Node, error) {
	content, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	// Files joined with cat have more marks.
	content = bytes.ReplaceAll(content, []byte("\n\ufeff"), []byte("\n"))
	// A YAML parser refuses some JSON: several values in a row, and some escapes.
	if roots, err := jsonDocuments(content); err == nil {
		return roots, nil
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, explainSyntax(err, content)
		}
		roots = append(roots, document.Content...)
	}
}

// decodeText returns UTF-8. PowerShell's > writes UTF-16, and other Windows tools put a mark before UTF-8.
func decodeText(content []byte) ([]byte, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	return content, err
}

// IsTemplate reports whether a file that cannot be read looks like a template for Helm.
func IsTemplate(content []byte) bool { return bytes.Contains(content, []byte("{{")) }

var slashComment = regexp.MustCompile(`\n\s*//`)

func explainSyntax(err error, content []byte) error {
	cause, remedy := strings.TrimPrefix(err.Error(), "yaml: "), "indent with spaces, and quote any value that starts with *, ! or {"
	if strings.HasPrefix(cause, "unknown anchor") {
		// The rest of this message is a value, which may be a password that starts with *.
		cause = "a value starts with *"
	}
	switch text := "\n" + string(content); {
	case IsTemplate(content):
		remedy = "render templates first, as with `helm template ... | decklog plan -f -`"
	case strings.Contains(text, "\n```"):
		remedy = "remove the Markdown fences"
	case slashComment.MatchString(text):
		remedy = "start comments with #, not //"
	case strings.Contains(text, "\u00a0"):
		remedy = "replace the no-break spaces with plain ones"
	}
	return fmt.Errorf("neither YAML nor JSON (%s): %s", cause, remedy)
}

// jsonReader builds the same trees from JSON.
type jsonReader struct {
	*json.Decoder
	content      []byte
	offset, line int
}

func jsonDocuments(content []byte) ([]*yaml.Node, error) {
	reader := &jsonReader{Decoder: json.NewDecoder(bytes.NewReader(content)), content: content, line: 1}
	reader.UseNumber()
	var roots []*yaml.Node
	for reader.More() {
		root, err := reader.node(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	if _, err := reader.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the last value")
	}
	return roots, nil
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	token, err := r.Token()
	if err != nil || depth > maxDepth {
		return nil, errors.Join(errors.New("not JSON"), err)
	}
	r.line += bytes.Count(r.content[r.offset:r.InputOffset()], []byte("\n"))
	r.offset = int(r.InputOffset())
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch value := token.(type) {
	case string:
		node.Value, node.Style = value, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = value.String()
	case bool:
		node.Value = strconv.FormatBool(value)
	case json.Delim:
		if node.Kind = yaml.MappingNode; value == '[' {
			node.Kind = yaml.SequenceNode
		}
		for r.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = r.Token()
	}
	return node, err
}

// field returns the last value of a key in a mapping, as the cluster would take it, or nil.
func field(mapping *yaml.Node, key string) *yaml.Node {
	var value *yaml.Node
	for name, found := range entries(mapping) {
		if name.Value == key {
			value = found
		}
	}
	return value
}

// entries yields the keys and values that are written in a node, if it is a mapping.
func entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
			if key := mapping.Content[i]; key.Value != "<<" && !yield(key, resolve(mapping.Content[i+1])) {
				return
			}
		}
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// dropRepeats keeps the last of each repeated key, as kubectl does.
func dropRepeats(node *yaml.Node) {
	if node.Kind == yaml.MappingNode {
		last := map[string]int{}
		for i := 0; i < len(node.Content); i += 2 {
			last[node.Content[i].Value] = i
		}
		var kept []*yaml.Node
		for i := 0; i < len(node.Content); i += 2 {
			if last[node.Content[i].Value] == i {
				kept = append(kept, node.Content[i:i+2]...)
			}
		}
		node.Content = kept
	}
	for _, child := range node.Content {
		dropRepeats(child)
	}
}
