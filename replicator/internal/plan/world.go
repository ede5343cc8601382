package plan

import (
	"maps"
	"slices"

	"github.com/decklog/decklog/replicator/internal/policy"
)

// World is a whole cluster, as far as replication is concerned.
type World struct {
	Namespaces map[string]policy.Namespace
	Objects    map[Ref]*Object
}

// Outcome is the plan for one source.
type Outcome struct {
	Source *Source
	// Notices are the source's own, and its hints.
	Notices []Notice
	Steps   []Step
	// Idle are the source's copies that it neither updates nor deletes.
	Idle []*Object
}

// Places returns, in order, every place that the source targets, and those in claimed.
func (s *Source) Places(namespaces map[string]policy.Namespace, claimed []Ref) []Ref {
	places := slices.Clone(claimed)
	for _, namespace := range namespaces {
		if s.Targets(namespace) {
			places = append(places, s.Place(namespace.Name))
		}
	}
	slices.SortFunc(places, Ref.Compare)
	return slices.Compact(places)
}

// Strays returns those of mittwald's copies that none of the sources targets.
func Strays(copies []Ref, sources []*Source, namespaces map[string]policy.Namespace) []Ref {
	return slices.DeleteFunc(slices.Clone(copies), func(place Ref) bool {
		return slices.ContainsFunc(sources, func(s *Source) bool {
			return s.Place(place.Namespace) == place && s.Targets(namespaces[place.Namespace])
		})
	})
}

// Settle plans for every source, and changes the world as its steps would.
// Where sources compete for a free place, the first by name gets it.
func (w *World) Settle(rules *policy.Rules) []Outcome {
	// The keys of unnamed and namesakes have no namespace.
	claimed, unnamed, namesakes := map[Ref][]Ref{}, map[Ref][]Ref{}, map[Ref][]*Object{}
	for place, object := range w.Objects {
		if object.IsSource(rules.Dialects) {
			if _, seen := claimed[place]; !seen {
				claimed[place] = nil
			}
			namesakes[place.Anywhere()] = append(namesakes[place.Anywhere()], object)
		} else if object.LeftByMittwald(rules.Dialects) {
			unnamed[place.Anywhere()] = append(unnamed[place.Anywhere()], place)
		}
		for _, source := range object.Claims(rules.Dialects) {
			claimed[source] = append(claimed[source], place)
		}
	}
	strays := map[Ref][]Ref{}
	for name, copies := range unnamed {
		var sources []*Source
		for _, object := range namesakes[name] {
			sources = append(sources, NewSource(object.Ref, object, rules))
		}
		strays[name] = Strays(copies, sources, w.Namespaces)
	}

	var outcomes []Outcome
	for _, ref := range slices.SortedFunc(maps.Keys(claimed), Ref.Compare) {
		source := NewSource(ref, w.Objects[ref], rules)
		outcome := Outcome{Source: source, Notices: slices.Concat(source.Notices, source.Hints(w.Namespaces))}
		for _, place := range source.Places(w.Namespaces, slices.Concat(claimed[ref], strays[ref.Anywhere()])) {
			namespace, existing := w.Namespaces[place.Namespace], w.Objects[place]
			step := source.Step(namespace, place, existing)
			if step.Unproven {
				step = source.Confirm(step, namespace, namesakes[ref.Anywhere()])
			}
			if step.Action != "" {
				outcome.Steps = append(outcome.Steps, step)
				w.apply(step)
			} else if existing != nil && !existing.Terminating && !namespace.Terminating && source.owns(existing) {
				outcome.Idle = append(outcome.Idle, existing)
			}
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

func (w *World) apply(step Step) {
	if step.Action == Delete {
		delete(w.Objects, step.Place)
	} else if step.Action.Writes() {
		w.Objects[step.Place] = step.Copy
	}
}
