package catalog

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/typename"
	"github.com/decklog/decklog/record"
)

// Pattern names kinds as kubectl does, such as deploy, Deployment or
// deployments.apps, or by a glob such as *.cert-manager.io.
type Pattern string

var patternForm = regexp.MustCompile(`^[a-z0-9*][-a-z0-9.*]*$`)

// ParsePattern checks a pattern's form. Whether it matches anything can change as CRDs come and go.
func ParsePattern(text string) (Pattern, error) {
	tidy := strings.ToLower(strings.TrimSpace(text))
	if !patternForm.MatchString(tidy) {
		return "", fmt.Errorf("%q is not a type: write it as in pods, Deployment, deployments.apps or *.cert-manager.io", text)
	}
	return Pattern(tidy), nil
}

// Matches reports whether the pattern names kind.
func (p Pattern) Matches(kind record.Coverage) bool {
	name := typename.Parse(string(p))
	globs := func(pattern string, candidates ...string) bool {
		return slices.ContainsFunc(candidates, func(candidate string) bool {
			matched, _ := path.Match(pattern, candidate) // The form admits no bad pattern.
			return matched
		})
	}
	if !globs(name.Word, slices.Concat(typename.FullNames(kind), kind.ShortNames, kind.Categories)...) {
		return false
	}
	inSubgroup := name.Word == "*" && strings.HasSuffix(kind.Group, "."+name.Group)
	return name.AllowsGroup(kind.Group) || globs(name.Qualifier, kind.Group) || globs(name.Group, kind.Group) || inSubgroup
}
