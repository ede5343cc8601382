package replicator

import (
	"maps"
	"slices"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// prediction is the plan for one place, going by the feed alone.
type prediction struct {
	plan.Step
	// seen is the resourceVersion of the feed's last entry for the copy, tombstones included.
	seen     string
	tampered bool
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
	origin := v.objects[source.Ref]
	if step.Action == plan.Keep && (origin.live() != source.Object || seen.keyID == "" || seen.keyID != origin.keyID) {
		step.Action = plan.Update
	}
	if step.Reason == plan.ReasonImmutable || step.Reason == plan.ReasonContested {
		// Only the live object can show these.
		step.Action, step.Notice = plan.Update, plan.Notice{}
	}
	if step.Action == plan.Create && seen != nil && v.isBeingRestored(source, seen, namespace) {
		step.Action, step.Notice = plan.Skip,
			plan.Notice{Reason: plan.ReasonConflict, Message: "another source's copy has that name, and is being restored"}
	}
	// A source can have thousands of predictions, and only live steps are carried out.
	step.Copy = nil
	return step
}

// isBeingRestored reports whether a deleted copy is about to be restored, so that another source must not take its name.
func (v *view) isBeingRestored(other *plan.Source, tombstone *feedObject, namespace policy.Namespace) bool {
	claims := tombstone.Claims(v.rules.Dialects)
	return len(claims) > 0 && claims[0] != other.Ref && v.source(claims[0]).Step(namespace, tombstone.Ref, nil).Action == plan.Create
}

// predict plans every place of a live source against the feed. It reports false while the feed is still being loaded.
func (v *view) predict(source *plan.Source) ([]prediction, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	inFeed := v.sources[source.Ref]
	if inFeed != nil && inFeed.Object.Version() == source.Object.Version() && v.objects[source.Ref].keyID != "" &&
		asksAlike(inFeed.Object, source.Object) {
		// The same version with digests for values, which can be compared with the copies'.
		source = inFeed
	}
	places := source.Places(v.namespaces, slices.AppendSeq(v.strays(source), maps.Keys(v.claimed[source.Ref])))
	predictions := make([]prediction, len(places))
	for i, place := range places {
		predictions[i].Step = v.step(source, place)
		if seen := v.objects[place]; seen != nil {
			predictions[i].seen, predictions[i].tampered = seen.ResourceVersion, seen.tampered
		}
	}
	return predictions, v.loaded
}

// asksAlike reports whether the feed has the annotations that the replicator reads. An older collector's lacks some.
func asksAlike(inFeed, live *plan.Object) bool {
	for key, value := range live.Annotations {
		if found, ok := inFeed.Annotations[key]; feed.IsPlain(key) && (!ok || found != value) {
			return false
		}
	}
	return true
}

// asksOtherwise reports whether the feed shows a later state of a source, which is gone or has other replication annotations.
// A new value alone does not count, or a source that changes often would never reach its last namespaces.
func (v *view) asksOtherwise(source *plan.Object) bool {
	if source == nil {
		return false
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	later := v.objects[source.Ref]
	return later != nil && plan.Older(source.ResourceVersion, later.ResourceVersion) &&
		(later.gone || !asksAlike(later.Object, source) || !asksAlike(source, later.Object))
}

// strays returns the copies of a source's name that mittwald's replicator left where no source sends one.
func (v *view) strays(source *plan.Source) []plan.Ref {
	left := v.unnamed[source.Anywhere()]
	if left == nil {
		return nil
	}
	return plan.Strays(slices.Collect(maps.Keys(left)), slices.Collect(maps.Values(v.sources)), v.namespaces)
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
	// Only valid names get into the view, and looking there is cheaper.
	if v.objects[place] == nil && !place.Valid() {
		return nil
	}
	var affected []plan.Ref
	object := newFeedObject(entry)
	if entry.Partial || object.IsSource(v.rules.Dialects) || v.claimed[place] != nil {
		affected = append(affected, place)
	}
	candidates := object.Claims(v.rules.Dialects)
	for ref, source := range v.sources {
		if source.Policy != nil && source.Place(place.Namespace) == place && !slices.Contains(candidates, ref) {
			candidates = append(candidates, ref)
		}
	}
	for _, ref := range candidates {
		if needsAttention(v.step(v.source(ref), place)) {
			affected = append(affected, ref)
		}
	}
	return affected
}

func (v *view) affectedByNamespace(entry *feed.Entry) []plan.Ref {
	var affected []plan.Ref
	for ref, source := range v.sources {
		hinting := source.Policy != nil && source.Policy.ReadsAny(entry.AnnotationKeys)
		if !entry.Gone && (hinting || needsAttention(v.step(source, source.Place(entry.Name)))) {
			affected = append(affected, ref)
		}
	}
	for place, ref := range v.pulls[entry.Name] {
		if !entry.Gone && needsAttention(v.step(v.source(ref), place)) {
			affected = append(affected, ref)
		}
	}
	return affected
}

// affectedGenerated returns the Secrets whose generators should run again because of an entry.
func (v *view) affectedGenerated(entry *feed.Entry) []plan.Ref {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var secrets []plan.Ref
	if entry.Kind == feed.Generators {
		secrets = appendGenerated(secrets, entry)
	}
	for _, g := range v.generators[entry.Namespace] {
		if entry.Kind == feed.Secrets && (g.Generator.Secret == entry.Name || slices.Contains(g.Generator.Inputs, entry.Name)) {
			secrets = appendGenerated(secrets, g)
		}
	}
	return secrets
}

func needsAttention(step plan.Step) bool { return step.Action != "" && step.Action != plan.Keep }

// tally is how the copies of the whole cluster stand.
type tally struct {
	// wanted includes the paused copies, which are never in sync.
	wanted, inSync int
	// refused counts the sources and the pulls that are refused, or whose annotations cannot be read.
	refused int
	// conflicts has a source and a place as its keys.
	conflicts map[[2]plan.Ref]bool
}

func (v *view) count() tally {
	v.mu.RLock()
	sources := slices.Collect(maps.Values(v.sources))
	for ref := range v.claimed {
		if v.sources[ref] == nil {
			sources = append(sources, v.source(ref))
		}
	}
	v.mu.RUnlock()
	t := tally{conflicts: map[[2]plan.Ref]bool{}}
	isRefusal := func(n plan.Notice) bool { return n.Reason == plan.ReasonRefused || n.Reason == plan.ReasonInvalid }
	for _, source := range sources {
		if slices.ContainsFunc(source.Notices, isRefusal) {
			t.refused++
		}
		predictions, _ := v.predict(source)
		for _, g := range predictions {
			if g.Wanted || g.Paused {
				t.wanted++
			}
			switch {
			case g.Action == plan.Keep:
				t.inSync++
			case g.Reason == plan.ReasonConflict:
				t.conflicts[[2]plan.Ref{source.Ref, g.Place}] = true
			case g.Pull && isRefusal(g.Notice):
				t.refused++
			}
		}
	}
	return t
}
