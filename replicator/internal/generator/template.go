package generator

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	corev1 "k8s.io/api/core/v1"
)

// maxTemplateWork bounds the bytes that the functions of one template may go through.
const maxTemplateWork = 16 * corev1.MaxSecretSize

var (
	errTooLarge    = errors.New("it gives more than the 1 MiB that a Secret can hold; shorten it")
	errUnsupported = errors.New(`only {{ .key }}, {{ index . "key" }} and functions of one argument, such as {{ .key | b64enc }}, ` +
		`are supported`)
	parserLine = regexp.MustCompile(`^template: :(\d+):`)
)

// render fills in a template written in Go's syntax. It walks the parsed tree
// itself, since text/template would let one tenant loop for ever in a shared
// process, and its errors quote the template.
func render(text string, values map[string][]byte) ([]byte, error) {
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck
	trees := map[string]*parse.Tree{}
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		line := "1"
		if match := parserLine.FindStringSubmatch(err.Error()); match != nil {
			line = match[1]
		}
		return nil, fmt.Errorf(`line %s cannot be parsed; close each {{ with }}, `+
			`and write a key that has - or . in it as {{ index . "my-key" }}`, line)
	}
	if len(trees) > 1 {
		return nil, errUnsupported
	}
	e := evaluation{values: values}
	output := []byte{}
	for _, node := range tree.Root.Nodes {
		piece, err := e.evaluate(node)
		if err == nil && len(output)+len(piece) > corev1.MaxSecretSize {
			err = errTooLarge
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:node.Position()], "\n"), err)
		}
		output = append(output, piece...)
	}
	return output, nil
}

type evaluation struct {
	values map[string][]byte
	work   int
}

func (e *evaluation) evaluate(node parse.Node) (string, error) {
	switch node := node.(type) {
	case *parse.TextNode:
		return string(node.Text), nil
	case *parse.StringNode:
		return node.Text, nil
	case *parse.FieldNode:
		return e.lookUp(strings.Join(node.Ident, "."))
	case *parse.ActionNode:
		return e.evaluate(node.Pipe)
	case *parse.PipeNode:
		if len(node.Decl) == 0 && len(node.Cmds) > 0 {
			return e.pipeline(node.Cmds)
		}
	}
	return "", errUnsupported
}

func (e *evaluation) pipeline(commands []*parse.CommandNode) (string, error) {
	value, err := e.command(commands[0].Args)
	for _, next := range commands[1:] {
		if err != nil {
			break
		}
		if len(next.Args) != 1 {
			return "", errUnsupported
		}
		value, err = e.call(next.Args[0], value)
	}
	return value, err
}

func (e *evaluation) command(words []parse.Node) (string, error) {
	switch len(words) {
	case 1:
		return e.evaluate(words[0])
	case 2:
		argument, err := e.evaluate(words[1])
		if err != nil {
			return "", err
		}
		return e.call(words[0], argument)
	case 3:
		if key, ok := words[2].(*parse.StringNode); ok && words[0].String() == "index" && words[1].Type() == parse.NodeDot {
			return e.lookUp(key.Text)
		}
	}
	return "", errUnsupported
}

func (e *evaluation) lookUp(key string) (string, error) {
	value, ok := e.values[key]
	if !ok {
		return "", fmt.Errorf("it uses a field that does not exist, or a template that comes later; the fields so far are %v",
			slices.Sorted(maps.Keys(e.values)))
	}
	return string(value), e.spend(len(value))
}

func (e *evaluation) spend(bytes int) error {
	if e.work += bytes; bytes > corev1.MaxSecretSize || e.work > maxTemplateWork {
		return errTooLarge
	}
	return nil
}

func (e *evaluation) call(function parse.Node, text string) (string, error) {
	if err := e.spend(len(text)); err != nil {
		return "", err
	}
	switch function.String() {
	case "b64enc":
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case "urlquery":
		// A plus sign means a space only in a query, and passwords go before the @ too.
		return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
	case "quote", "toJson":
		var quoted strings.Builder
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(text)
		return strings.TrimSuffix(quoted.String(), "\n"), err
	case "sha256sum":
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:]), nil
	case "upper":
		return strings.ToUpper(text), nil
	case "lower":
		return strings.ToLower(text), nil
	case "trim":
		return strings.TrimSpace(text), nil
	}
	return "", errors.New("unknown function; there are b64enc, urlquery, quote, toJson, sha256sum, upper, lower and trim")
}
