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

// Settle plans for every source, and changes the world as its steps would.
// Where sources compete for a free place, the first by name gets it.
func (w *World) Settle(rules *policy.Rules) []Outcome {
	claimed := map[Ref][]Ref{}
	for place, object := range w.Objects {
		if _, seen := claimed[place]; !seen && policy.IsSource(object.Annotations) {
			claimed[place] = nil
		}
		for _, source := range object.Claims() {
			claimed[source] = append(claimed[source], place)
		}
	}
	var outcomes []Outcome
	for _, ref := range slices.SortedFunc(maps.Keys(claimed), Ref.Compare) {
		source := NewSource(ref, w.Objects[ref], rules)
		outcome := Outcome{Source: source, Notices: slices.Concat(source.Notices, source.Hints(w.Namespaces))}
		for _, place := range source.Places(w.Namespaces, claimed[ref]) {
			if step := source.Step(w.Namespaces[place.Namespace], place, w.Objects[place]); step.Action != "" {
				outcome.Steps = append(outcome.Steps, step)
				w.apply(step)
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
