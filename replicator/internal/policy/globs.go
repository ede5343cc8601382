package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Globs is a list of namespace names and patterns. The zero value matches nothing.
type Globs struct{ include, exclude []string }

// ParseGlobs reads names and globs that are split at commas or white space. A leading "!" excludes.
func ParseGlobs(text string) (Globs, error) {
	var globs Globs
	for _, word := range splitList(text) {
		pattern, excluded := strings.CutPrefix(word, "!")
		// A shell negates a class with "!", and path.Match with "^".
		pattern = strings.ReplaceAll(pattern, "[!", "[^")
		if remedy := checkGlob(pattern); remedy != "" {
			return Globs{}, fmt.Errorf("%s is not a namespace name or glob: %s", quote(word), remedy)
		}
		if excluded {
			globs.exclude = append(globs.exclude, pattern)
		} else {
			globs.include = append(globs.include, pattern)
		}
	}
	return globs, nil
}

// checkGlob returns how to correct a pattern, or "" if it is sound.
func checkGlob(pattern string) string {
	_, err := path.Match(pattern, "")
	switch {
	case pattern == "":
		return `put the name right after the "!"`
	case strings.Contains(pattern, "="):
		return "label selectors go in " + ReplicateToMatching
	case strings.ContainsAny(pattern, `.+|()$\`) || pattern[0] == '^':
		return "write a glob such as team-*, not a regular expression"
	case err != nil || strings.Count(pattern, "[") != strings.Count(pattern, "]") || isBracketed(pattern):
		return "write a plain list such as dev, team-*, with brackets only around a class as in dev[0-9]"
	case strings.Trim(pattern, "abcdefghijklmnopqrstuvwxyz0123456789-*?[]^") != "":
		return "use lower-case letters, digits, hyphens, * and ?, with commas between names"
	}
	return ""
}

// isBracketed spots "[dev]", which is meant as a list and would match the namespaces d, e and v.
func isBracketed(pattern string) bool {
	return pattern[0] == '[' && strings.IndexByte(pattern, ']') == len(pattern)-1
}

// Match reports whether a whole name is included and not excluded.
func (g Globs) Match(name string) bool { return matchAny(g.include, name) && !g.excludes(name) }

func (g Globs) excludes(name string) bool { return matchAny(g.exclude, name) }

func matchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // ParseGlobs checked the pattern.
		return matched
	})
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
