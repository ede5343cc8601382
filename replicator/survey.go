package replicator

import (
	"maps"
	"slices"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// guess is the plan for one place, going by the feed alone.
type guess struct {
	plan.Step
	// seen is the resourceVersion of the feed's last word on the place, tombstones included.
	seen      string
	disturbed bool
}

// source returns a source as the feed shows it. The caller holds the lock, as for step.
func (v *view) source(ref plan.Ref) *plan.Source {
	if source := v.sources[ref]; source != nil {
		return source
	}
	return plan.NewSource(ref, v.objects[ref].live(), v.rules)
}

// step plans one place. It says Keep only if the digests prove it.
func (v *view) step(source *plan.Source, place plan.Ref) plan.Step {
	seen := v.objects[place]
	namespace, known := v.namespaces[place.Namespace]
	if !known {
		namespace.Name = place.Namespace
	}
	step := source.Step(namespace, place, seen.live())
	if origin := v.objects[source.Ref]; step.Action == plan.Keep && (origin.live() != source.Object || seen.keyID == "" || seen.keyID != origin.keyID) {
		step.Action = plan.Update
	}
	if step.Action == plan.Create && seen != nil && v.incumbentReturns(source, seen, namespace) {
		step.Action, step.Notice = plan.Skip, plan.Notice{Reason: plan.ReasonConflict, Message: "another source's copy has that name, and is being restored"}
	}
	// Surveys are large, and only live steps are carried out.
	step.Copy = nil
	return step
}

// incumbentReturns keeps a rival from taking a place in the moment between a copy's deletion and its return.
func (v *view) incumbentReturns(rival *plan.Source, tombstone *sighting, namespace policy.Namespace) bool {
	claims := tombstone.Claims()
	return len(claims) > 0 && claims[0] != rival.Ref && v.source(claims[0]).Step(namespace, tombstone.Ref, nil).Action == plan.Create
}

// survey plans every place of a live source against the feed. It reports false while the view is not whole.
func (v *view) survey(source *plan.Source) ([]guess, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if twin := v.sources[source.Ref]; twin != nil && twin.Object.Version() == source.Object.Version() && v.objects[source.Ref].keyID != "" {
		// The same version with digests for values, which can be compared with the copies'.
		source = twin
	}
	places := source.Places(v.namespaces, slices.Collect(maps.Keys(v.claimed[source.Ref])))
	guesses := make([]guess, len(places))
	for i, place := range places {
		guesses[i].Step = v.step(source, place)
		if seen := v.objects[place]; seen != nil {
			guesses[i].seen, guesses[i].disturbed = seen.ResourceVersion, seen.disturbed
		}
	}
	return guesses, v.loaded
}

// mayHint reports whether the live namespaces could give a hint about a source's selection.
func (v *view) mayHint(source *plan.Source) bool {
	if source.Policy == nil {
		return false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, keys := range v.annotationKeys {
		if source.Policy.ReadsAny(keys) {
			return true
		}
	}
	return len(source.Hints(v.namespaces)) > 0
}

// affected returns the sources for which an entry, already in the view, leaves something to do or to report.
func (v *view) affected(entry *feed.Entry) []plan.Ref {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if entry.Kind == feed.Namespaces {
		return v.affectedByNamespace(entry)
	}
	place := refOf(entry)
	if !place.Valid() {
		return nil
	}
	var affected []plan.Ref
	if entry.Partial || policy.IsSource(entry.Annotations) || v.claimed[place] != nil {
		affected = append(affected, place)
	}
	candidates := sight(entry).Claims()
	for ref, source := range v.sources {
		if source.Policy != nil && source.Place(place.Namespace) == place && !slices.Contains(candidates, ref) {
			candidates = append(candidates, ref)
		}
	}
	for _, ref := range candidates {
		if unsettled(v.step(v.source(ref), place)) {
			affected = append(affected, ref)
		}
	}
	return affected
}

func (v *view) affectedByNamespace(entry *feed.Entry) []plan.Ref {
	var affected []plan.Ref
	for ref, source := range v.sources {
		hinting := source.Policy != nil && source.Policy.ReadsAny(entry.AnnotationKeys)
		if !entry.Gone && (hinting || unsettled(v.step(source, source.Place(entry.Name)))) {
			affected = append(affected, ref)
		}
	}
	return affected
}

func unsettled(step plan.Step) bool { return step.Action != "" && step.Action != plan.Keep }

// census counts the copies that should exist and those that are as they should be, and lists the places in conflict.
func (v *view) census() (wanted, inSync int, conflicts map[[2]plan.Ref]bool) {
	v.mu.RLock()
	sources := slices.Collect(maps.Values(v.sources))
	v.mu.RUnlock()
	conflicts = map[[2]plan.Ref]bool{}
	for _, source := range sources {
		guesses, _ := v.survey(source)
		for _, g := range guesses {
			if g.Wanted {
				wanted++
			}
			if g.Action == plan.Keep {
				inSync++
			} else if g.Reason == plan.ReasonConflict {
				conflicts[[2]plan.Ref{source.Ref, g.Place}] = true
			}
		}
	}
	return wanted, inSync, conflicts
}
