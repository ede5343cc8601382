package plan

import (
	"fmt"
	"slices"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// pulledKeys lists the keys that came from the source, on an object that pulls with decklog's own annotation.
const pulledKeys = "decklog.io/pulled-keys"

// pull returns the object's request for a source's data, or nil.
func (o *Object) pull(dialects policy.Dialects) (*policy.Pull, error) {
	pull, err := dialects.ParsePull(o.Annotations, o.isPushedReflection())
	if pull != nil && pull.Namespace == o.Namespace && pull.Name == o.Name {
		return nil, fmt.Errorf("it pulls from itself: name another %s", o.KindName())
	}
	return pull, err
}

// Pulls reports whether an object asks for data, correctly or not. It is then its owner's, whatever else marks it.
func (o *Object) Pulls(dialects policy.Dialects) bool {
	pull, err := o.pull(dialects)
	return pull != nil || err != nil
}

// servePull decides on an object that asks for this source's data. It never deletes, and changes only data and markers.
func (s *Source) servePull(step Step, namespace policy.Namespace, pull *policy.Pull) Step {
	existing := step.Existing
	step.Pull, step.PullerUID = true, existing.UID
	refusal, err := s.rules.Refusal(s.Namespace, namespace)
	allowedIn := slices.IndexFunc(pull.Dialects, func(d policy.Dialect) bool { return s.asked != nil && s.asked.AllowsPull(d, namespace) })
	switch {
	case existing.Terminating:
		return Step{Place: step.Place}
	case existing.isToken():
		return step.skip(ReasonRefused, "a token Secret is never written to: pull into a Secret of another type")
	case !s.rules.AllowsSource(s.Namespace):
		return step.skip(ReasonRefused, s.outsideSources())
	case err != nil:
		return step.skip(ReasonInvalid, err.Error())
	case refusal != "":
		return step.skip(ReasonRefused, refusal)
	case allowedIn < 0:
		// Nothing up to here may depend on whether the source exists.
		return step.skip(ReasonRefused, fmt.Sprintf("%s %s does not exist or does not allow this namespace to pull it: "+
			"check the name, and have its owner annotate it with %s", s.KindName(), s, policy.PullPermission(pull.Dialects[0], namespace.Name)))
	case s.frozen:
		return step.skip(ReasonRefused, fmt.Sprintf("%s %s cannot be pulled: %s", s.KindName(), s, s.Notices[0].Message))
	}

	step.Wanted = true
	if s.values == nil {
		return step.skip(ReasonMissingKey, noKeys)
	}
	dialect := pull.Dialects[allowedIn]
	step.Copy = s.renderPull(existing, dialect)
	step.Tampered = existing.Annotations[sourceVersion] == s.Object.Version()
	if step.Notice = rewrittenBy(dialect, existing); step.Reason == "" && existing.Manager == "" && intact(existing, step.Copy) {
		step.Copy = nil
		return step.do(Keep)
	}
	return step.inPlace(Update)
}

func (s *Source) renderPull(existing *Object, dialect policy.Dialect) *Object {
	want := *existing
	want.Manager = feed.DataManager
	// The object may have been a pushed copy before its owner claimed it.
	want.Labels, want.Annotations = without(existing.Labels, isCopyMarker), without(existing.Annotations, isCopyMarker)
	want.Annotations[feed.PulledFrom], want.Annotations[sourceVersion] = s.String(), s.Object.Version()
	marks := markersOf[dialect]
	if dialect == policy.Native {
		marks.keys = pulledKeys
	}
	marks.mark(want.Annotations, s.values)
	if want.Data, want.BinaryData = s.values.Data, s.values.BinaryData; marks.keys != "" {
		want.Data, want.BinaryData = mergeValues(existing, marks.keys, s.values)
	}
	if dialect == policy.Reflector {
		want.Annotations[feed.AutoReflects] = "False"
	}
	return &want
}
