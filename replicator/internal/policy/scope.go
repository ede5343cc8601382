package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// scope is the namespaces that a list of regular expressions and a label selector choose between them. The zero value is none.
type scope struct {
	all      bool
	patterns []pattern
	// selector is nil if there is none.
	selector labels.Selector
}

// pattern is one entry of a list.
type pattern struct {
	text  string
	match func(name string) bool
}

func (s scope) has(namespace Namespace) bool {
	return s.all || s.selector != nil && s.selector.Matches(labels.Set(namespace.Labels)) ||
		slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.match(namespace.Name) })
}

func (s scope) literals() (names []string) {
	for _, p := range s.patterns {
		if len(validation.IsDNS1123Label(p.text)) == 0 {
			names = append(names, p.text)
		}
	}
	return names
}

// advice names the usual reasons why a list matches nothing, if it has one of them.
func (s scope) advice() string {
	for _, p := range s.patterns {
		switch {
		case strings.Count(p.text, "{") != strings.Count(p.text, "}"):
			return "the list is split at every comma, also inside {1,3}: write the repeat without one"
		case globStar.MatchString(p.text):
			return "the entries are regular expressions, so write team-.* for team-*"
		}
	}
	return ""
}

var (
	globStar    = regexp.MustCompile(`[a-z0-9-]\*`)
	repeatCount = regexp.MustCompile(`\{(\d+)\}`)
)

// maxListCost bounds the size of one list once it is compiled.
const maxListCost = 2 * maxAnnotation

// readPatterns splits a list at every comma, as both tools do. An entry that cannot be used is left out, and noted as a fault.
func (p *Policy) readPatterns(key, list string, compile func(entry string) (func(string) bool, error)) (patterns []pattern) {
	cost := 0
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if cost += compiledSize(entry); cost > maxListCost {
			p.fault(key, errors.New("the list is too large with its repeats written out: use + or * for {n}, or a label selector"))
			break
		}
		if match, err := compile(entry); err != nil {
			p.fault(key, fmt.Errorf("%s is not a regular expression that Go can read: "+
				"write one such as team-.* or .*, without look-around, back-references or classes within classes", quote(entry)))
		} else {
			patterns = append(patterns, pattern{entry, match})
		}
	}
	return patterns
}

// compiledSize is an upper estimate. The compiler writes out counted repeats, up to a thousand times.
func compiledSize(entry string) int {
	repeats := 1
	for _, match := range repeatCount.FindAllStringSubmatch(entry, -1) {
		count, _ := strconv.Atoi(match[1]) // A count that is too large comes back as the largest int.
		repeats = min(repeats*min(max(count, 1), 1000), 1000)
	}
	return len(entry) * repeats
}

// fault notes a part of an annotation that is left out.
func (p *Policy) fault(key string, err error) {
	const most = 5
	if len(p.Faults) < most {
		p.Faults = append(p.Faults, fmt.Sprintf("%s: %v", key, err))
	}
}

func badSelector(text string) error {
	return fmt.Errorf("%s is not a label selector: write one such as tls=dev, or tls in (dev,dev2) for several values", quote(text))
}
