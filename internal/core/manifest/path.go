package manifest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Path selects fields. Each step is a key, a list index, or "*" for any.
type Path []string

const anyStep = "*"

var pathStep = regexp.MustCompile(`^(?:\.?\[(?:'([^']+)'|"([^"]+)"|([^\]'"?:,]*))\]|\.((?:\\.|[^.\[\]\\\s])+))`)

// ParseAnyPath reads a path as kubectl's JSONPath spells it, without filters:
// spec.password, {.spec.env[*].value}, data['tls.key'] or data.tls\.key.
func ParseAnyPath(text string) (Path, error) {
	rest := strings.TrimPrefix(strings.Trim(strings.TrimSpace(text), "{}"), "$")
	if !strings.HasPrefix(rest, ".") {
		rest = "." + rest
	}
	var path Path
	for rest != "" {
		match := pathStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%q is not a field path: write it as in spec.password, spec.env[*].value or data['tls.key']", text)
		}
		step := match[1] + match[2] + match[3] + strings.ReplaceAll(match[4], `\`, "")
		path, rest = append(path, cmp.Or(step, anyStep)), rest[len(match[0]):]
	}
	return path, nil
}

// ParsePath is [ParseAnyPath] for a field to redact.
func ParsePath(text string) (Path, error) {
	path, err := ParseAnyPath(text)
	if err != nil {
		return nil, err
	}
	identity := []string{anyStep, "name", "namespace", "uid", "resourceVersion"}
	coversType := slices.Contains([]string{anyStep, "apiVersion", "kind"}, path[0])
	coversName := path[0] == "metadata" && (len(path) == 1 || slices.Contains(identity, path[1]))
	if coversType || coversName {
		return nil, fmt.Errorf("%q covers the object's identity, which every record shows: name a field such as spec or data", text)
	}
	return path, nil
}

type action int

const (
	descend action = iota
	drop
	// digest replaces a value, or each value of an object, whose keys stay.
	digest
	digestAnnotations
	readManagers
)

// rule is a tree of paths, with what to do at their ends.
type rule struct {
	action   action
	children map[string]*rule
}

func (r *rule) add(action action, path ...string) {
	for _, step := range path {
		if r.children[step] == nil {
			if r.children == nil {
				r.children = map[string]*rule{}
			}
			r.children[step] = &rule{}
		}
		r = r.children[step]
	}
	r.action = action
}

// match appends the rules that apply below key. A key with dots in it also
// matches as several steps: data.app.properties must not silently miss its secret.
func (r *rule) match(found []*rule, key []byte) []*rule {
	if child := r.children[anyStep]; child != nil {
		found = append(found, child)
	}
	if child := r.children[string(key)]; child != nil {
		found = append(found, child)
	}
	for i, c := range key {
		if c == '.' && r.children[string(key[:i])] != nil {
			found = r.children[string(key[:i])].match(found, key[i+1:])
		}
	}
	return found
}
