package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
)

// Dialect is a set of annotations, with its own rules for what a copy holds.
type Dialect string

// The dialects. Native is decklog's annotations and kubed's, which are always obeyed.
const (
	Native    Dialect = ""
	Reflector Dialect = "reflector"
	Mittwald  Dialect = "mittwald"
)

// Tool names the program whose dialect it is.
func (d Dialect) Tool() string {
	return map[Dialect]string{Native: "decklog", Reflector: "Reflector", Mittwald: "mittwald's replicator"}[d]
}

// Dialects are those that are obeyed besides [Native].
type Dialects []Dialect

// AllDialects returns every dialect that can be turned on.
func AllDialects() Dialects { return Dialects{Reflector, Mittwald} }

// ParseDialects reads names in any case, split at commas or white space.
func ParseDialects(text string) (Dialects, error) {
	var dialects Dialects
	for _, word := range splitList(text) {
		dialect := Dialect(strings.ToLower(word))
		if !slices.Contains(AllDialects(), dialect) {
			return nil, fmt.Errorf("%s is not a dialect: write reflector, mittwald or both; kubed's annotations are always obeyed", quote(word))
		}
		dialects = append(dialects, dialect)
	}
	return dialects, nil
}

// Obeys reports whether a dialect is on.
func (d Dialects) Obeys(dialect Dialect) bool {
	return dialect == Native || slices.Contains(d, dialect)
}

// IsSource reports whether annotations offer an object to other namespaces, correctly or not.
func (d Dialects) IsSource(annotations map[string]string) bool {
	for key, value := range annotations {
		if dialect, offers := offeringDialect(key, value); offers && d.Obeys(dialect) {
			return true
		}
	}
	return false
}

func offeringDialect(key, value string) (dialect Dialect, offers bool) {
	switch key {
	case PullableBy, KubedSync, KubedContexts:
		return Native, true
	case ReflectionAllowed:
		return Reflector, IsReflectorTrue(value)
	case mittwaldTo, mittwaldToMatching, mittwaldAllowed:
		return Mittwald, true
	}
	return Native, strings.HasPrefix(key, replicatePrefix)
}

// Unread explains the annotations that look like a request in an obeyed dialect, and do nothing.
func (d Dialects) Unread(annotations map[string]string) (messages []string) {
	var unknown []string
	for key := range annotations {
		if !feed.IsPlain(key) && (strings.HasPrefix(key, pullPrefix) ||
			d.Obeys(Reflector) && strings.HasPrefix(key, feed.ReflectorPrefix) || d.Obeys(Mittwald) && strings.HasPrefix(key, feed.MittwaldPrefix)) {
			unknown = append(unknown, key)
		}
	}
	if slices.Sort(unknown); unknown != nil {
		// To Reflector, a list of namespaces under a misspelt name is no list, and so means all of them.
		messages = append(messages, Enumerate(unknown)+" is not known, so it neither asks for nor limits anything: correct or remove it")
	}
	if !d.Obeys(Reflector) {
		return messages
	}
	for _, key := range []string{ReflectionAllowed, reflectionAuto} {
		if text, set := annotations[key]; set && !IsReflectorTrue(text) && !strings.EqualFold(strings.TrimSpace(text), "false") {
			messages = append(messages, fmt.Sprintf("%s: %s counts as false: write true or false", key, quote(text)))
		}
	}
	if _, set := annotations[ReflectionAllowed]; !set && IsReflectorTrue(annotations[reflectionAuto]) {
		messages = append(messages, reflectionAuto+" does nothing by itself: add "+ReflectionAllowed+"=true")
	}
	return messages
}

// Ignored returns the dialects that are off, and in which annotations offer or ask for something.
func (d Dialects) Ignored(annotations map[string]string) (ignored Dialects) {
	for key, value := range annotations {
		dialect, speaks := offeringDialect(key, value)
		if key == feed.ReplicateFrom {
			dialect, speaks = Mittwald, true
		} else if key == feed.Reflects && !IsReflectorTrue(annotations[feed.AutoReflects]) {
			dialect, speaks = Reflector, true
		}
		if speaks && !d.Obeys(dialect) && !slices.Contains(ignored, dialect) {
			ignored = append(ignored, dialect)
		}
	}
	slices.Sort(ignored)
	return ignored
}
