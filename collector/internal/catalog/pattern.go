package catalog

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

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
	name, qualifier, qualified := strings.Cut(string(p), ".")
	globs := func(pattern string, candidates ...string) bool {
		return slices.ContainsFunc(candidates, func(candidate string) bool {
			matched, _ := path.Match(pattern, candidate) // The form admits no bad pattern.
			return matched
		})
	}
	if !globs(name, slices.Concat([]string{kind.Resource, kind.Singular, strings.ToLower(kind.KindName)}, kind.ShortNames, kind.Categories)...) {
		return false
	}
	// A version is ignored, since a kind has one history across its versions.
	group := versionPrefix.ReplaceAllString(qualifier, "")
	return !qualified || globs(qualifier, kind.Group) || globs(group, kind.Group) || group == "core" && kind.Group == "" ||
		group != "" && strings.HasPrefix(kind.Group, group+".") || name == "*" && strings.HasSuffix(kind.Group, "."+group)
}

var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)
