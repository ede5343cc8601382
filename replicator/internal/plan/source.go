package plan

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Reason is why a person should look, in the form of an Event's reason.
type Reason string

// The reasons.
const (
	ReasonInvalid        Reason = "InvalidAnnotation"
	ReasonRefused        Reason = "Refused"
	ReasonConflict       Reason = "Conflict"
	ReasonLeftAlone      Reason = "LeftAlone"
	ReasonMissingKey     Reason = "MissingKey"
	ReasonNothingMatched Reason = "NothingMatched"
	ReasonSelectorRead   Reason = "SelectorReinterpreted"
	ReasonUnknownContext Reason = "UnknownContext"
	ReasonFailed         Reason = "CopyFailed"
	ReasonContested      Reason = "Contested"
	ReasonRestored       Reason = "Restored"
	ReasonImmutable      Reason = "Immutable"
	ReasonNotObeyed      Reason = "NotObeyed"
	ReasonGenerator      Reason = "GeneratorUnknown"
	ReasonBadMessage     Reason = "BadFeedMessage"
)

// Notice is something that a person must know, with its remedy. It never holds a value.
type Notice struct {
	Reason  Reason
	Message string
}

// Source is a name that may have copies, with what it asks for.
type Source struct {
	Ref
	// Object is nil if the source does not exist.
	Object *Object
	// Policy is nil if the source asks for nothing, or is refused.
	Policy *policy.Policy
	// Notices concern the source as a whole.
	Notices []Notice
	// KeepCopies leaves the copies of a source that is absent or asks for nothing, and is expected back.
	KeepCopies bool
	// GeneratorsUnread says why it is not known whether a generator makes the source, or is "". Copies of a generated one then stay.
	GeneratorsUnread string

	rules *policy.Rules
	// frozen is set when the source cannot be obeyed. Its copies then stay as they are.
	frozen bool
	// asked is the policy, also of a source that is refused.
	asked *policy.Policy
	// values holds what may leave the source, and is nil if that is nothing. templates has each dialect's copy, without a namespace.
	values    *Object
	templates map[policy.Dialect]*Object
	// cluster and listed are set by ForRemote.
	cluster string
	listed  bool
}

// NewSource reads what the object at ref asks for. The object is nil if there is none.
func NewSource(ref Ref, object *Object, rules *policy.Rules) *Source {
	s := &Source{Ref: ref, Object: object, rules: rules}
	if object == nil || !object.IsSource(rules.Dialects) {
		return s
	}
	if _, err := object.pull(rules.Dialects); err != nil {
		return s.freeze(ReasonInvalid, err.Error())
	}
	asked, err := rules.Dialects.Parse(object.Annotations)
	s.asked = asked
	if refusal := s.refusal(); refusal != "" {
		return s.freeze(ReasonRefused, refusal)
	}
	if err != nil {
		return s.freeze(ReasonInvalid, err.Error()+". Its copies stay as they are until then")
	}
	s.Policy = asked
	for _, fault := range s.Policy.Faults {
		s.Notices = append(s.Notices, Notice{ReasonInvalid, fault + ". Until then it matches nothing, and no copy is deleted for that"})
	}
	for _, ignored := range s.Policy.Ignored {
		s.Notices = append(s.Notices, Notice{ReasonNotObeyed, ignored})
	}
	for _, remark := range s.Policy.Remarks {
		s.Notices = append(s.Notices, Notice{ReasonSelectorRead, remark})
	}
	var missing []string
	if s.values, missing = s.chooseValues(); len(missing) > 0 {
		s.Notices = append(s.Notices, Notice{ReasonMissingKey,
			fmt.Sprintf("%s names %s, which the source lacks: add the key or correct the name", policy.ReplicateKeys, policy.Enumerate(missing))})
	}
	if s.values != nil {
		s.templates = map[policy.Dialect]*Object{}
		for _, dialect := range everyDialect {
			s.templates[dialect] = s.newTemplate(dialect)
		}
	}
	return s
}

func (s *Source) freeze(reason Reason, message string) *Source {
	s.frozen, s.Notices = true, []Notice{{reason, message}}
	return s
}

func (s *Source) refusal() string {
	const chain = "it is itself a copy, and copies are not copied: annotate its source, or remove %s to make it a source of its own"
	switch kubed := s.Object.kubedSource(); {
	case s.Object.Annotations[feed.SourceAnnotation] != "":
		return fmt.Sprintf(chain, "its "+feed.SourceAnnotation+" annotation")
	case kubed != "" && kubed != s.String():
		return fmt.Sprintf(chain, "its "+kubedOrigin+" labels")
	case s.Object.reflectorSource(s.rules.Dialects) != "":
		return fmt.Sprintf(chain, "its "+feed.Reflects+" annotation")
	case s.Object.Pulls(s.rules.Dialects):
		return "it pulls from another source itself, and pulls do not form chains or loops: " +
			"have every receiver use the first source, or remove the annotation with which this one pulls"
	case strings.HasPrefix(s.Object.Type, "helm.sh") && s.rules.Dialects.Obeys(policy.Reflector) &&
		policy.IsReflectorTrue(s.Object.Annotations[policy.ReflectionAllowed]):
		return "Reflector does not copy Helm's release Secrets: remove " + policy.ReflectionAllowed
	case s.Object.isToken():
		return fmt.Sprintf("a Secret of type %s is never copied, since creating one grants access: give each namespace its own", s.Object.Type)
	case !s.rules.AllowsSource(s.Namespace):
		return s.outsideSources()
	}
	return ""
}

func (s *Source) outsideSources() string {
	return fmt.Sprintf("sources may not live in %s: move it to a namespace that --source-namespaces names, or add this one", s.Namespace)
}

// ForRemote returns the source as another cluster sees it. cluster identifies the
// source's own, and listed tells whether the source asks for a copy over there.
func (s *Source) ForRemote(cluster string, listed bool) *Source {
	remote := *s
	remote.cluster, remote.listed = cluster, listed
	return &remote
}

// Place returns where the copy for a namespace goes.
func (s *Source) Place(namespace string) Ref {
	if s.Policy == nil {
		return Ref{s.Kind, namespace, s.Name}
	}
	return Ref{s.Kind, namespace, cmp.Or(s.Policy.Name, s.Name)}
}

// Targets reports whether the source asks for a copy in a namespace, allowed or not.
func (s *Source) Targets(namespace policy.Namespace) bool {
	switch {
	case s.Policy == nil:
		return false
	case s.cluster != "":
		return s.listed
	case namespace.Name == s.Namespace:
		return s.Place(s.Namespace) != s.Ref && s.Policy.Names(s.Namespace)
	}
	return s.Policy.Selects(namespace)
}

// Hints explains what the source's selection misses among all the namespaces of its cluster.
func (s *Source) Hints(namespaces map[string]policy.Namespace) []Notice {
	if s.Policy == nil {
		return nil
	}
	others := make([]policy.Namespace, 0, len(namespaces))
	for _, namespace := range namespaces {
		if namespace.Name != s.Namespace || s.Targets(namespace) {
			others = append(others, namespace)
		}
	}
	var notices []Notice
	for _, hint := range s.Policy.Hints(others) {
		notices = append(notices, Notice{ReasonNothingMatched, hint})
	}
	return notices
}
