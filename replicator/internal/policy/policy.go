// Package policy reads what a source's annotations ask for, and decides which
// namespaces may have it. Each annotation dialect is a parser to one [Policy].
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/core/feed"
)

// Deletion says what becomes of copies when their source is deleted.
type Deletion string

// The deletion policies. The zero value leaves the choice to [Rules].
const (
	Delete Deletion = "Delete"
	Retain Deletion = "Retain"
)

// ParseDeletion reads a deletion policy in any case.
func ParseDeletion(text string) (Deletion, error) {
	for _, known := range []Deletion{Delete, Retain} {
		if strings.EqualFold(strings.TrimSpace(text), string(known)) {
			return known, nil
		}
	}
	return "", fmt.Errorf("%s is not a deletion policy: write Delete or Retain", quote(text))
}

// Key is one key of a source, and its name in the copies.
type Key struct{ From, To string }

// Policy is what a source asks for.
type Policy struct {
	// Keys is nil for all of them.
	Keys []Key
	// Name is the copies' name, or empty for the source's own.
	Name     string
	Deletion Deletion
	// Contexts are kubeconfig contexts that each get one copy.
	Contexts []string
	// Kubed is set if the copies carry kubed's markers too.
	Kubed bool
	// Remarks tell how ambiguous annotations were read.
	Remarks []string
	// Faults are patterns and selectors that were left out. The policy may then select less than its author meant.
	Faults []string
	// Ignored tells of annotations that do nothing.
	Ignored []string

	names, pullers Globs
	selectors      []selector
	// metadata is nil if each dialect's own rule holds.
	metadata   *bool
	reflection reflection
	mittwald   mittwald
}

// maxAnnotation bounds the work that one source can cause for each namespace.
const maxAnnotation = 64 << 10

// Parse reads a Secret's or ConfigMap's annotations. It returns nil if they ask for no replication.
func (d Dialects) Parse(annotations map[string]string) (*Policy, error) {
	if !d.IsSource(annotations) {
		return nil, nil
	}
	for key, value := range annotations {
		if (feed.IsReplicationKey(key) || len(d) > 0 && feed.IsDialectKey(key)) && len(value) > maxAnnotation {
			return nil, fmt.Errorf("%s is longer than %d KiB: use a glob or a label selector", key, maxAnnotation>>10)
		}
	}
	policy := &Policy{Ignored: d.Unread(annotations)}
	if err := cmp.Or(policy.readDecklog(annotations), policy.readKubed(annotations)); err != nil {
		return nil, err
	}
	if d.Obeys(Reflector) {
		policy.readReflector(annotations)
	}
	if d.Obeys(Mittwald) {
		policy.readMittwald(annotations)
	}
	return policy, nil
}

// Selects reports whether the policy asks for a copy in a namespace other than the source's.
func (p *Policy) Selects(namespace Namespace) bool {
	return p.SelectsIn(Native, namespace) || p.SelectsIn(Reflector, namespace) || p.SelectsIn(Mittwald, namespace)
}

// SelectsIn is [Policy.Selects] for the annotations of one dialect.
func (p *Policy) SelectsIn(dialect Dialect, namespace Namespace) bool {
	switch {
	case p.names.excludes(namespace.Name):
		return false
	case dialect == Reflector:
		return p.reflection.auto.has(namespace) && p.reflection.allowed.has(namespace)
	case dialect == Mittwald:
		return p.mittwald.push.has(namespace)
	}
	matches := func(s selector) bool { return s.Matches(labels.Set(namespace.Labels)) }
	return p.names.Match(namespace.Name) || slices.ContainsFunc(p.selectors, matches)
}

// Inherits tells whether a dialect's copies take the source's labels and annotations.
func (p *Policy) Inherits(dialect Dialect) (labels, annotations bool) {
	if p.metadata != nil {
		return *p.metadata, *p.metadata
	}
	return dialect == Native || dialect == Mittwald && !p.mittwald.stripLabels, dialect == Native
}

// Names reports whether the policy spells out a namespace, with no glob or selector.
func (p *Policy) Names(namespace string) bool {
	return slices.Contains(p.names.include, namespace) && !p.names.excludes(namespace)
}

// Literals returns the namespaces that the policy spells out.
func (p *Policy) Literals() []string {
	names := slices.DeleteFunc(slices.Clone(p.names.include), func(name string) bool { return strings.ContainsAny(name, "*?[") })
	if p.reflection.auto.all {
		names = append(names, p.reflection.allowed.literals()...)
	}
	return slices.Concat(names, p.reflection.auto.literals(), p.mittwald.push.literals())
}

// ReadsAny reports whether a selector looks at one of these label keys.
func (p *Policy) ReadsAny(keys []string) bool {
	for _, s := range p.selectors {
		requirements, _ := s.Requirements()
		if slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return slices.Contains(keys, r.Key()) }) {
			return true
		}
	}
	return false
}

// Hints explains selections that are probably not what their author meant.
// others is every namespace but the source's.
func (p *Policy) Hints(others []Namespace) []string {
	var hints []string
	for _, s := range p.selectors {
		hints = append(hints, s.hints(others)...)
	}
	switch {
	case len(p.selectors) > 0 || slices.ContainsFunc(others, p.Selects):
	case len(p.names.include) > 0:
		hints = append(hints, fmt.Sprintf("%s: no other namespace matches %s; copies will be made when one does", ReplicateTo,
			quote(strings.Join(p.names.include, ", "))))
	case len(p.names.exclude) > 0:
		hints = append(hints, ReplicateTo+` only excludes, which selects nothing: put "*" first to mean all the others`)
	case len(p.Faults) > 0:
	case p.reflection.auto.all || p.reflection.auto.patterns != nil || p.reflection.auto.selector != nil:
		hints = append(hints, fmt.Sprintf("no other namespace is in both %s and %s; %s", reflectionAllowedIn, reflectionAutoTarget,
			cmp.Or(p.reflection.auto.advice(), p.reflection.allowed.advice(), "copies will be made when one is")))
	case p.mittwald.push.patterns != nil || p.mittwald.push.selector != nil:
		hints = append(hints, fmt.Sprintf("no other namespace matches %s or its -matching; %s",
			mittwaldTo, cmp.Or(p.mittwald.push.advice(), "copies will be made when one does")))
	}
	return hints
}

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	if len(text) > 120 {
		text = strings.ToValidUTF8(text[:120], "") + "..."
	}
	return fmt.Sprintf("%q", text)
}
