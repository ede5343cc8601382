package history

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/decklog/decklog/subjects"
)

// Patterns selects names. Its zero value matches every name.
type Patterns struct {
	texts, include, exclude []string
}

// listItem is the text between two commas that have no backslash before them.
var listItem = regexp.MustCompile(`(?:\\.|[^,])+`)

// ParsePatterns reads lists such as "alice,bob", "web-*" or "!system:*". A name matches if it fits any of
// the globs, or there are none, and fits none of those that start with "!". Globs are those of [path.Match],
// except that "*" also matches a slash. A name also matches a text that is exactly that name.
func ParsePatterns(texts ...string) (p Patterns, err error) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		p.texts = append(p.texts, text)
		globs := len(p.include) + len(p.exclude)
		for _, item := range listItem.FindAllString(text, -1) {
			glob, excluded := strings.CutPrefix(strings.TrimSpace(item), "!")
			if _, err := path.Match(withoutSlashes(glob), ""); err != nil {
				return Patterns{}, fmt.Errorf(`%q is not a glob: close its bracket, or write \[ or \\ for the character itself`, item)
			}
			switch glob = strings.TrimSpace(glob); {
			case glob == "":
			case excluded:
				p.exclude = append(p.exclude, glob)
			default:
				p.include = append(p.include, glob)
			}
		}
		if len(p.include)+len(p.exclude) == globs {
			return Patterns{}, fmt.Errorf("%q names nothing: write a list such as alice,bob or web-*,!web-canary", text)
		}
	}
	return p, nil
}

// withoutSlashes replaces the one character that [path.Match] treats as a separator.
func withoutSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// IsZero reports whether there is no pattern.
func (p Patterns) IsZero() bool { return len(p.texts) == 0 }

// String returns a form that [ParsePatterns] reads.
func (p Patterns) String() string { return strings.Join(p.texts, ",") }

// Match reports whether the patterns select a name.
func (p Patterns) Match(name string) bool {
	if p.IsZero() {
		return true
	}
	included := len(p.include) == 0 || slices.Contains(p.texts, name) || fitsAny(p.include, name)
	return included && !fitsAny(p.exclude, name)
}

func (p Patterns) excludes(name string) bool { return name != "" && fitsAny(p.exclude, name) }

func fitsAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(withoutSlashes(glob), withoutSlashes(name)) // The glob was checked.
		return matched || glob == name
	})
}

// Select returns q with the kinds and names of TYPE[/NAME]. It is [Log.Resolve], but NAME may be
// [Patterns]. If the log holds an object that is really called NAME, such as a Role "*", it selects only that.
func (l *Log) Select(ctx context.Context, q Query, text string) (_ Query, err error) {
	q.Kinds, q.Name, err = l.Resolve(ctx, q.Namespace, text)
	if err != nil || !strings.ContainsAny(q.Name, `*?[,!\`) {
		return q, err
	}
	// No object has a slash in its name, so the second half of deploy/web,cm/settings would silently select nothing.
	if _, more, _ := strings.Cut(q.Name, ","); strings.Contains(more, "/") {
		return q, fmt.Errorf("%q has more than one TYPE/NAME: list the types and then the names, as in deploy,cm/web,settings", text)
	}
	for _, kind := range q.Kinds {
		filter := l.Source.Log().Filter(subjects.Object{Namespace: q.Namespace, Kind: kind, Name: q.Name})
		exact, err := l.latest(ctx, filter, true)
		if len(exact) > 0 || err != nil && !errors.Is(err, ErrDenied) {
			return q, err
		}
	}
	q.Names, err = ParsePatterns(q.Name)
	q.Name = ""
	return q, err
}
