// Package typename reads the ways in which kubectl lets people spell a kind.
package typename

import (
	"regexp"
	"strings"

	"github.com/decklog/decklog/record"
)

var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// Name is a spelling such as deploy, Deployment or deployments.v1.apps, in lower case.
type Name struct {
	// Word is what stands before the first dot, and Qualifier what follows it.
	Word, Qualifier string
	Qualified       bool
	// Group is Qualifier without its version, since a kind has one history across its versions.
	Group string
}

// Parse splits a spelling.
func Parse(text string) (n Name) {
	n.Word, n.Qualifier, n.Qualified = strings.Cut(strings.ToLower(text), ".")
	n.Group = versionPrefix.ReplaceAllString(n.Qualifier, "")
	return n
}

// IsGroup reports whether the name spells out group in full.
func (n Name) IsGroup(group string) bool {
	return n.Qualifier == group || n.Group == group || n.Group == "core" && group == ""
}

// AllowsGroup reports whether the name has no group, or has group or its first labels.
func (n Name) AllowsGroup(group string) bool {
	return !n.Qualified || n.IsGroup(group) || strings.HasPrefix(group, n.Group+".")
}

// FullNames returns the words for a kind other than its short names.
func FullNames(kind record.Coverage) []string {
	return []string{kind.Resource, kind.Singular, strings.ToLower(kind.KindName)}
}
