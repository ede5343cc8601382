package index

import (
	"slices"
	"strings"
)

// filter is the tokens of a NATS filter, less the log's prefix.
type filter []string

func parseFilter(text string) (f filter, valid bool) {
	f = strings.Split(text, ".")
	return f, !slices.Contains(f, "") && !slices.Contains(f[:len(f)-1], ">")
}

// name returns the one name that the filter matches, as [split] gives it, or "".
func (f filter) name() string {
	if last := f[len(f)-1]; last != "*" && last != ">" {
		return last + " "
	}
	return ""
}

// groupPrefix starts every group that the filter matches.
func (f filter) groupPrefix() (prefix string) {
	for _, token := range f[:len(f)-1] {
		if token == "*" {
			break
		}
		prefix += token + "."
	}
	return prefix
}

func (f filter) matchesGroup(group string) bool {
	for _, want := range f[:len(f)-1] {
		token, rest, found := strings.Cut(group, ".")
		if !found || want != "*" && want != token {
			return false
		}
		group = rest
	}
	return group == " " || f[len(f)-1] == ">"
}

func (f filter) matches(group, name string) bool {
	return f.matchesGroup(group) && (f.name() == "" || f.name() == name)
}
