package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// selector is a label selector on namespaces, and where it was written.
type selector struct {
	labels.Selector
	annotation, text string
}

func (p *Policy) addSelector(annotation, text string) error {
	written, err := labels.ParseToRequirements(text)
	if err != nil {
		return badSelector(text)
	}
	merged := mergeEqualities(written)
	if len(merged) < len(written) {
		p.Remarks = append(p.Remarks, fmt.Sprintf("%s: a label has one value, so %s is read as %s; write that to be explicit",
			annotation, quote(text), quote(merged.String())))
	}
	p.selectors = append(p.selectors, selector{labels.NewSelector().Add(merged...), annotation, text})
	return nil
}

// mergeEqualities turns "a=x,a=y", which nothing could match, into "a in (x,y)".
func mergeEqualities(written []labels.Requirement) labels.Requirements {
	values := map[string][]string{}
	for _, r := range written {
		if isEquality(r) {
			values[r.Key()] = append(values[r.Key()], r.ValuesUnsorted()...)
		}
	}
	var merged labels.Requirements
	for _, r := range written {
		switch all := values[r.Key()]; {
		case !isEquality(r) || len(all) == 1:
			merged = append(merged, r)
		case len(all) > 1:
			// The key and the values have been parsed once already.
			anyOf, _ := labels.NewRequirement(r.Key(), selection.In, all)
			merged, values[r.Key()] = append(merged, *anyOf), nil
		}
	}
	return merged
}

func isEquality(r labels.Requirement) bool {
	return r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals
}

func (s selector) hints(namespaces []Namespace) []string {
	var matched bool
	var annotated []string
	for _, namespace := range namespaces {
		if s.Matches(labels.Set(namespace.Labels)) {
			matched = true
		} else if s.Matches(labels.Merge(namespace.Annotations, namespace.Labels)) {
			annotated = append(annotated, namespace.Name)
		}
	}
	if len(annotated) > 0 {
		slices.Sort(annotated)
		return []string{fmt.Sprintf("%s: %s matches an annotation of %s, but selectors read labels: use `kubectl label namespace`",
			s.annotation, quote(s.text), Enumerate(annotated))}
	}
	if matched {
		return nil
	}
	return []string{fmt.Sprintf("%s: no other namespace has labels that match %s; %s", s.annotation, quote(s.text), s.remedy(namespaces))}
}

// remedy guesses what a selector that matches nothing was meant to say.
func (s selector) remedy(namespaces []Namespace) string {
	// The parser sorts requirements, so the order of the words comes from the text.
	words := splitList(spacedEquals.ReplaceAllString(s.text, "="))
	if len(words) == 0 {
		return "copies will be made when there is one"
	}
	key, value, equality := strings.Cut(strings.Replace(words[0], "==", "=", 1), "=")
	bare := !strings.ContainsAny(strings.Join(words[1:], ""), "=!()<>") && !strings.Contains(key, "!")
	switch {
	case bare && equality && len(words) > 1:
		return fmt.Sprintf("a comma means AND, so for any of these values write %s",
			quote(key+" in ("+value+","+strings.Join(words[1:], ",")+")"))
	case s.annotation == KubedSync && strings.EqualFold(strings.TrimSpace(s.text), "true"):
		return `for every namespace write exactly "true"`
	case bare && !equality && slices.ContainsFunc(namespaces, func(n Namespace) bool { return slices.Contains(words, n.Name) }):
		return "to name namespaces use " + ReplicateTo
	}
	return "copies will be made when one has"
}

// Enumerate joins the first few names and counts the rest, so that a message stays short.
func Enumerate(names []string) string {
	const shown = 5
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
