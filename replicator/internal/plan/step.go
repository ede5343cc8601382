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
	// Release takes a source's keys out of an object that has others, and leaves it to its owner.
	Release Action = "release"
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
	// Paused is set if the place holds a copy that is neither updated nor deleted until an annotation or a refusal is dealt with.
	Paused bool
	// Existing is what the decision was made on, and Copy is what to write.
	Existing, Copy *Object
	// Recheck is set if the place may know of a later source than the plan
	// does. The step holds only if a fresh read finds the source unchanged.
	Recheck bool
	// Tampered is set if the copy differs although the source has not changed since it was written.
	Tampered bool
	// Unproven is set if the step adopts a copy that names no source. It holds only after [Source.Confirm].
	Unproven bool
	// Pull is set if the place asks for the source's data. Its notice is then for the object with PullerUID.
	Pull      bool
	PullerUID string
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

// inPlace does an update of an object that must not be deleted and made again, unless the API server would refuse it.
func (step Step) inPlace(action Action) Step {
	switch want := step.Copy; {
	case step.Existing.Immutable && !sameValues(step.Existing, want):
		step.Copy = nil
		return step.skip(ReasonImmutable, "the object is immutable, so it keeps its old data: delete it, and make it again if it pulls")
	case !suitsType(want):
		step.Copy = nil
		return step.skip(ReasonMissingKey,
			"the object's type requires a key that the source does not give: add it there, or delete the object, and make it Opaque if it pulls")
	}
	return step.do(action)
}

const noKeys = "the source has none of the keys in " + policy.ReplicateKeys

// Step decides on a place in namespace that holds existing, which may be nil.
func (s *Source) Step(namespace policy.Namespace, place Ref, existing *Object) Step {
	step := Step{Place: place, Existing: existing}
	if namespace.Terminating || place == s.Ref && s.cluster == "" {
		return step
	}
	if existing != nil {
		noted := existing.Annotations[sourceVersion]
		_, notedVersion, _ := strings.Cut(noted, "/")
		step.Recheck = s.Object == nil || Older(s.Object.ResourceVersion, notedVersion)
		if pull, _ := existing.pull(s.rules.Dialects); pull != nil && s.cluster == "" && pull.Namespace == s.Namespace && pull.Name == s.Name {
			return s.servePull(step, namespace, pull)
		}
		step.Tampered = s.owns(existing) && (noted == "" || noted == s.Object.Version())
	}
	if s.frozen {
		return s.pause(step)
	}
	if place != s.Place(place.Namespace) || !s.Targets(namespace) {
		if s.Policy != nil && s.Policy.Faults != nil {
			// The pattern that cannot be read may be the one that means this namespace.
			return s.pause(step)
		}
		return s.withdraw(step)
	}
	refusal, err := s.rules.Refusal(s.Namespace, namespace)
	switch {
	case err != nil:
		return s.pause(step).skip(ReasonInvalid, err.Error())
	case refusal == "":
		return s.supply(step, namespace)
	}
	if step = s.withdraw(step); !step.Action.Writes() {
		return step.skip(ReasonRefused, refusal)
	}
	step.Notice = Notice{ReasonRefused, refusal}
	return step
}

// pause leaves a place as it is, and notes whether it holds this source's copy.
// One that is yet to be adopted counts, if it names the source.
func (s *Source) pause(step Step) Step {
	existing, dialects := step.Existing, s.rules.Dialects
	if existing == nil || existing.Terminating || existing.Pulls(dialects) {
		return step
	}
	owned := s.owns(existing) && dialects.Obeys(existing.Dialect())
	step.Paused = owned || s.leftByKubed(existing) || existing.reflectorSource(dialects) == s.String()
	return step
}

// owns reports whether an object is this source's copy. The field manager outranks the markers.
func (s *Source) owns(o *Object) bool {
	if o.Manager != "" {
		return o.Manager == managerFor(o.Dialect(), s.Ref, s.cluster)
	}
	return o.Annotations[feed.SourceAnnotation] == s.String() && o.Annotations[sourceCluster] == s.cluster &&
		o.Labels[feed.CopyLabel] == "true"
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

// leftBehind reports whether another tool made an object as a copy of this source, or for mittwald's may have.
func (s *Source) leftBehind(o *Object, namespace policy.Namespace) bool {
	if s.cluster != "" {
		return s.leftByKubed(o)
	}
	return s.leftByKubed(o) || o.reflectorSource(s.rules.Dialects) == s.String() && !o.Deployed ||
		o.LeftByMittwald(s.rules.Dialects) && o.Name == s.Name && s.Policy.SelectsIn(policy.Mittwald, namespace)
}

func (s *Source) supply(step Step, namespace policy.Namespace) Step {
	step.Wanted = true
	existing := step.Existing
	if s.values == nil {
		return step.skip(ReasonMissingKey, noKeys)
	}
	dialect := s.dialectFor(namespace, existing)
	if existing == nil {
		step.Copy = s.render(step.Place, nil, dialect)
		return step.do(Create)
	}
	owned, offered := s.owns(existing), s.offered(existing)
	if existing.isToken() || existing.Pulls(s.rules.Dialects) ||
		!owned && !offered && (has(existing.Annotations, policy.Adopt) || !s.leftBehind(existing, namespace)) {
		return step.skip(ReasonConflict, s.describeConflict(existing))
	}
	if existing.Terminating {
		return step.skip(ReasonConflict, "the old copy is being deleted, and a finalizer holds it: it is made again once it is gone")
	}
	step.Copy = s.render(step.Place, existing, dialect)
	step.Unproven = !offered && existing.LeftByMittwald(s.rules.Dialects)
	action := Adopt
	if owned {
		action, step.Notice = Update, rewrittenBy(dialect, existing)
	}
	switch {
	case owned && step.Reason == "" && intact(existing, step.Copy):
		step.Copy = nil
		return step.do(Keep)
	case dialect == policy.Native:
		if existing.Type == step.Copy.Type && (!existing.Immutable || sameValues(existing, step.Copy)) {
			return step.do(action)
		}
	case !owned || s.Policy.Keys == nil || existing.isShared(s.rules.Dialects) || step.inPlace(action).Action.Writes():
		// The other tools never make a copy anew. decklog does, if a key that the source withholds could not be taken out otherwise.
		return step.inPlace(action)
	}
	template := s.templates[dialect]
	step.Copy.UID, step.Copy.ResourceVersion, step.Copy.Live = "", "", nil
	step.Copy.Type, step.Copy.Immutable = template.Type, template.Immutable
	return step.do(Replace)
}

func (s *Source) describeConflict(existing *Object) string {
	offer := fmt.Sprintf("annotate it with %s=%s", policy.Adopt, s)
	switch {
	case existing.isToken():
		return "a token Secret has that name, and is never replaced: choose another with " + policy.ReplicateAs
	case existing.Pulls(s.rules.Dialects):
		return "the object of that name pulls from elsewhere: remove the annotation with which it does, or leave this namespace out"
	case existing.kubedSource() == s.String():
		return "kubed made the object there for another cluster name: set --kubed-cluster-name to its origin.cluster label, or " + offer
	case existing.Deployed && existing.reflectorSource(s.rules.Dialects) == s.String():
		return "Reflector marked an object that someone deploys there as its copy: set its auto-reflects to False to have it pulled, or " + offer
	case existing.Manager != "" || existing.kubedSource() != "" || existing.reflectorSource(s.rules.Dialects) != "":
		return "another source's copy has that name: choose another with " + policy.ReplicateAs + ", or " + offer
	}
	return fmt.Sprintf("a %s that decklog does not own has that name: delete it, or %s", s.KindName(), offer)
}

// LeftByMittwald is the message for a copy of mittwald's that no source sends.
const LeftByMittwald = "mittwald's replicator left a copy that no source sends there, so it is not updated: delete it if it is not needed"

func (s *Source) withdraw(step Step) Step {
	existing, dialects := step.Existing, s.rules.Dialects
	if existing == nil || existing.Terminating || existing.Pulls(dialects) {
		return step
	}
	switch {
	case existing.kubedSource() == s.String():
		return step.skip(ReasonLeftAlone,
			"kubed left a copy that the source does not send there, and decklog did not make it: delete it if it is not needed")
	case existing.reflectorSource(dialects) == s.String():
		return step.skip(ReasonLeftAlone, "Reflector marked a copy that the source does not send there, and decklog did not make it: "+
			"delete it if it is not needed, or set its auto-reflects to False to have it pulled")
	case existing.LeftByMittwald(dialects) && s.cluster == "":
		return step.skip(ReasonLeftAlone, LeftByMittwald)
	case !s.owns(existing) || s.retains(existing):
	case !dialects.Obeys(existing.Dialect()):
		// The source's wishes are not being read, and the dialect's own tool may have the copy again.
	case s.Policy == nil && s.GeneratorsUnread != "" && existing.Annotations[sourceGenerator] != "":
		return step.skip(ReasonGenerator, s.GeneratorsUnread)
	case existing.Manager == "":
		return step.skip(ReasonLeftAlone, "an object has this source's markers, but decklog did not write it: delete it or remove the markers")
	case existing.Annotations[feed.SourceAnnotation] == "" && (s.Policy == nil || dialects.IsSource(existing.Annotations)):
		// Stripping the markers is how one keeps a retained copy, or makes it a source.
	case existing.isShared(dialects):
		return release(step)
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
