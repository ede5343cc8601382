package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/core/feed"
)

// Reflector's annotations on a source. Each list has a twin that ends in -selector.
const (
	ReflectionAllowed    = feed.ReflectorPrefix + "reflection-allowed"
	reflectionAllowedIn  = feed.ReflectorPrefix + "reflection-allowed-namespaces"
	reflectionAuto       = feed.ReflectorPrefix + "reflection-auto-enabled"
	reflectionAutoTarget = feed.ReflectorPrefix + "reflection-auto-namespaces"
)

// reflection is what a source asks of Reflector. It pushes where both scopes agree.
type reflection struct{ allowed, auto scope }

// IsReflectorTrue reads a flag as Reflector does, to which "1" and "yes" are false.
func IsReflectorTrue(text string) bool { return strings.EqualFold(strings.TrimSpace(text), "true") }

func (p *Policy) readReflector(annotations map[string]string) {
	if !IsReflectorTrue(annotations[ReflectionAllowed]) {
		return
	}
	p.reflection.allowed = p.readReflectorScope(annotations, reflectionAllowedIn)
	if IsReflectorTrue(annotations[reflectionAuto]) {
		p.reflection.auto = p.readReflectorScope(annotations, reflectionAutoTarget)
	}
}

func (p *Policy) readReflectorScope(annotations map[string]string, key string) scope {
	list, selector := strings.TrimSpace(annotations[key]), strings.TrimSpace(annotations[key+"-selector"])
	s := scope{all: list == "" && selector == "", patterns: p.readPatterns(key, list, compileReflector)}
	if selector != "" {
		var err error
		if s.selector, err = parseReflectorSelector(selector); err != nil {
			p.fault(key+"-selector", badSelector(selector))
		}
	}
	return s
}

// nestedClass finds [a-z-[aeiou]] and [[:alpha:]], which both Go and .NET accept, with different meanings.
var nestedClass = regexp.MustCompile(`\[[^\]]*\[`)

// compileReflector adds no anchors: the leftmost match must be the whole name, so dev|dev2 misses dev2.
func compileReflector(entry string) (func(string) bool, error) {
	if nestedClass.MatchString(entry) {
		return nil, errors.New("a class within a class")
	}
	expression, err := regexp.Compile(entry)
	return func(name string) bool { return expression.FindString(name) == name }, err
}

// selectorTerm finds what stands between the commas that are outside parentheses.
var selectorTerm = regexp.MustCompile(`(?:[^,(]|\([^)]*\))+`)

// parseReflectorSelector takes no < or >, and of several equalities for one label only the last.
func parseReflectorSelector(text string) (labels.Selector, error) {
	if _, err := labels.Parse(text); err != nil || strings.ContainsAny(text, "<>") {
		return nil, errors.New("not a selector")
	}
	var kept []labels.Requirement
	for _, term := range selectorTerm.FindAllString(text, -1) {
		requirements, err := labels.ParseToRequirements(term)
		if err != nil {
			return nil, err
		}
		for _, next := range requirements {
			replaced := func(r labels.Requirement) bool { return isEquality(r) && isEquality(next) && r.Key() == next.Key() }
			kept = append(slices.DeleteFunc(kept, replaced), next)
		}
	}
	return labels.NewSelector().Add(kept...), nil
}
