package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Action is what a step does.
type Action string

// The actions. The zero value has nothing to do and nothing to say.
const (
	// Keep is a copy that is as it should be.
	Keep   Action = "keep"
	Create Action = "create"
	Update Action = "update"
	// Adopt is an update of an object that was not this source's copy before.
	Adopt Action = "adopt"
	// Replace deletes and creates, for what an update cannot change.
	Replace Action = "replace"
	Delete  Action = "delete"
	// Skip writes nothing, for the reason in the step's notice.
	Skip Action = "skip"
)

// Writes reports whether the action changes the cluster.
func (a Action) Writes() bool { return a != "" && a != Keep && a != Skip }

// Step is the decision for one place.
type Step struct {
	Place  Ref
	Action Action
	// Wanted is set if the place should hold a copy, whether or not it can.
	Wanted bool
	// Existing is what the decision was made on, and Copy is what to write.
	Existing, Copy *Object
	// Recheck is set if the place may know of a later source than the plan
	// does. The step holds only if a fresh read finds the source unchanged.
	Recheck bool
	// Tampered is set if the copy differs although the source has not changed since it was written.
	Tampered bool
	Notice
}

func (step Step) do(action Action) Step {
	step.Action = action
	return step
}

func (step Step) skip(reason Reason, message string) Step {
	step.Notice = Notice{reason, message}
	return step.do(Skip)
}

// Step decides on a place in namespace that holds existing, which may be nil.
func (s *Source) Step(namespace policy.Namespace, place Ref, existing *Object) Step {
	step := Step{Place: place, Existing: existing}
	if s.frozen || namespace.Terminating || place == s.Ref && s.cluster == "" {
		return step
	}
	if existing != nil {
		noted := existing.Annotations[sourceVersion]
		_, notedVersion, _ := strings.Cut(noted, "/")
		step.Recheck = s.Object == nil || Older(s.Object.ResourceVersion, notedVersion)
		step.Tampered = s.owns(existing) && (noted == "" || noted == s.Object.Version())
	}
	if place != s.Place(place.Namespace) || !s.Targets(namespace) {
		return s.withdraw(step)
	}
	refusal, err := s.rules.Refusal(s.Namespace, namespace)
	switch {
	case err != nil:
		return step.skip(ReasonInvalid, err.Error())
	case refusal == "":
		return s.supply(step)
	}
	if step = s.withdraw(step); step.Action != Delete {
		return step.skip(ReasonRefused, refusal)
	}
	step.Notice = Notice{ReasonRefused, refusal}
	return step
}

// owns reports whether an object is this source's copy. The field manager outranks the markers.
func (s *Source) owns(o *Object) bool {
	if o.Manager != "" {
		return o.Manager == s.manager
	}
	return o.Annotations[feed.SourceAnnotation] == s.String() && o.Annotations[sourceCluster] == s.cluster && o.Labels[feed.CopyLabel] == "true"
}

// offered reports whether an object's owner has handed it to this source.
func (s *Source) offered(o *Object) bool {
	return strings.TrimSpace(o.Annotations[policy.Adopt]) == s.String()
}

func (s *Source) leftByKubed(o *Object) bool {
	cluster := o.Labels[kubedCluster]
	// "unicorn" is the default of kubed's Helm chart.
	return o.kubedSource() == s.String() && (cluster == s.rules.KubedCluster || cluster == "" || cluster == "unicorn")
}

func (s *Source) supply(step Step) Step {
	step.Wanted = true
	existing := step.Existing
	if s.template == nil {
		return step.skip(ReasonMissingKey, "the source has none of the keys in "+policy.ReplicateKeys)
	}
	if existing == nil {
		step.Copy = s.render(step.Place, nil)
		return step.do(Create)
	}
	owned := s.owns(existing)
	if offeredAway := has(existing.Annotations, policy.Adopt) && !s.offered(existing); existing.isToken() ||
		!owned && !s.offered(existing) && (offeredAway || !s.leftByKubed(existing)) {
		return step.skip(ReasonConflict, s.describeConflict(existing))
	}
	if existing.Terminating {
		return step.skip(ReasonConflict, "the old copy is being deleted, and a finalizer holds it: it is made again once it is gone")
	}
	step.Copy = s.render(step.Place, existing)
	switch {
	case owned && intact(existing, step.Copy):
		step.Copy = nil
		return step.do(Keep)
	case existing.Type != step.Copy.Type || existing.Immutable && !sameValues(existing, step.Copy):
		step.Copy.UID, step.Copy.ResourceVersion, step.Copy.Live, step.Copy.Immutable = "", "", nil, s.template.Immutable
		return step.do(Replace)
	case owned:
		return step.do(Update)
	}
	return step.do(Adopt)
}

func (s *Source) describeConflict(existing *Object) string {
	offer := fmt.Sprintf("annotate it with %s=%s", policy.Adopt, s)
	switch {
	case existing.isToken():
		return "a token Secret has that name, and is never replaced: choose another with " + policy.ReplicateAs
	case existing.kubedSource() == s.String():
		return "kubed made the object there for another cluster name: set --kubed-cluster-name to its origin.cluster label, or " + offer
	case existing.Manager != "" || existing.kubedSource() != "":
		return "another source's copy has that name: choose another with " + policy.ReplicateAs + ", or " + offer
	}
	return fmt.Sprintf("a %s that decklog does not own has that name: delete it, or %s", s.KindName(), offer)
}

func (s *Source) withdraw(step Step) Step {
	switch existing := step.Existing; {
	case existing == nil || existing.Terminating:
	case existing.kubedSource() == s.String():
		return step.skip(ReasonLeftAlone, "kubed left a copy that the source does not send there, and decklog did not make it: delete it if it is not needed")
	case !s.owns(existing) || s.retains(existing):
	case existing.Manager == "":
		return step.skip(ReasonLeftAlone, "an object has this source's markers, but decklog did not write it: delete it or remove the markers")
	case existing.Annotations[feed.SourceAnnotation] == "" && (s.Policy == nil || policy.IsSource(existing.Annotations)):
		// Stripping the markers is how one keeps a retained copy, or makes it a source.
	default:
		return step.do(Delete)
	}
	return step
}

// retains reports whether a copy outlives the source that it was made from.
// A new source that has yet to be annotated does not end that.
func (s *Source) retains(existing *Object) bool {
	if s.Policy == nil && s.KeepCopies {
		return true
	}
	notedUID, _, _ := strings.Cut(existing.Annotations[sourceVersion], "/")
	orphaned := s.Object == nil || s.Policy == nil && s.Object.UID != notedUID
	return orphaned && cmp.Or(policy.Deletion(existing.Annotations[onSourceDeletion]), s.rules.Deletion) == policy.Retain
}
