// Package redaction keeps a log's redaction rules in the log, so that every
// collector applies them, whatever flags it was started with.
package redaction

import (
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/manifest"
)

// Rules say what is digested, beyond the values of Secrets.
type Rules struct {
	// Fields are TYPE:PATH, as --redact takes them.
	Fields []string `json:"redact,omitempty"`
	// Harmless are the annotation keys that stay readable, as --harmless-annotations takes them.
	Harmless []string `json:"harmlessAnnotations,omitempty"`
}

// Strictest returns the rules that hide whatever either set hides: the fields of both, and the keys that both call harmless.
func (r Rules) Strictest(other Rules) Rules {
	merged := Rules{Fields: slices.Clone(r.Fields)}
	for _, field := range other.Fields {
		if !merged.Redacts(field) {
			merged.Fields = append(merged.Fields, field)
		}
	}
	for _, key := range r.Harmless {
		if slices.Contains(other.Harmless, key) {
			merged.Harmless = append(merged.Harmless, key)
		}
	}
	return merged
}

// Redacts reports whether field is among the rules, however its path is spelled.
func (r Rules) Redacts(field string) bool {
	return slices.ContainsFunc(r.Fields, func(own string) bool { return SameField(own, field) })
}

// Equal reports whether two sets of rules are the same, as written.
func (r Rules) Equal(other Rules) bool {
	return slices.Equal(r.Fields, other.Fields) && slices.Equal(r.Harmless, other.Harmless)
}

// SameField reports whether two TYPE:PATH name one field. Types are compared
// as text, since only a cluster can tell that cm and configmaps are one kind.
func SameField(a, b string) bool {
	typeA, textA, _ := strings.Cut(a, ":")
	typeB, textB, _ := strings.Cut(b, ":")
	pathA, errA := manifest.ParsePath(textA)
	pathB, errB := manifest.ParsePath(textB)
	if errA != nil || errB != nil {
		return a == b
	}
	return strings.EqualFold(strings.TrimSpace(typeA), strings.TrimSpace(typeB)) && slices.Equal(pathA, pathB)
}

// Lines describes each rule for people.
func (r Rules) Lines() (lines []string) {
	for _, field := range r.Fields {
		lines = append(lines, "digested: "+field)
	}
	for _, key := range r.Harmless {
		lines = append(lines, "readable annotation: "+key)
	}
	return lines
}
