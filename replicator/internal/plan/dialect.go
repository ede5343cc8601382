package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// The other tools' markers on a copy, beside [feed.Reflects] and [feed.AutoReflects].
// decklog writes them too, so that the tool can take its copies back.
const (
	reflectedVersion  = feed.ReflectorPrefix + "reflected-version"
	reflectedAt       = feed.ReflectorPrefix + "reflected-at"
	replicatedVersion = feed.MittwaldPrefix + "replicated-from-version"
	replicatedAt      = feed.MittwaldPrefix + "replicated-at"
	replicatedKeys    = feed.MittwaldPrefix + "replicated-keys"
)

// markers are what differs between the dialects in how a copy is marked.
type markers struct {
	managerPrefix string
	// version holds the source's resourceVersion, and time the moment of the write in timeLayout.
	version, time, timeLayout string
	// keys lists the keys that came from the source. A dialect without it replaces the data whole.
	keys string
	all  []string
}

var (
	// everyDialect is in order of precedence.
	everyDialect = []policy.Dialect{policy.Native, policy.Reflector, policy.Mittwald}

	markersOf = map[policy.Dialect]markers{
		policy.Native: {managerPrefix: feed.ManagerPrefix},
		policy.Reflector: {
			managerPrefix: feed.ReflectorManagerPrefix,
			version:       reflectedVersion, time: reflectedAt, timeLayout: "2006-01-02T15:04:05.0000000-07:00",
			all: []string{feed.Reflects, feed.AutoReflects, reflectedVersion, reflectedAt},
		},
		policy.Mittwald: {
			managerPrefix: feed.MittwaldManagerPrefix,
			version:       replicatedVersion, time: replicatedAt, timeLayout: time.RFC3339, keys: replicatedKeys,
			all: []string{replicatedVersion, replicatedAt, replicatedKeys},
		},
	}
)

// mark adds the version and the keys of a source's values. The time stays empty until [Object.Stamped].
func (m markers) mark(annotations map[string]string, values *Object) {
	if m.version != "" {
		annotations[m.version], annotations[m.time] = values.ResourceVersion, ""
	}
	if m.keys != "" {
		annotations[m.keys] = strings.Join(values.keys(), ",")
	}
}

// Stamped returns the object with the time of the write filled in, if its dialect notes that.
func (o *Object) Stamped(now time.Time) *Object {
	stamped := *o
	for _, m := range markersOf {
		if at, noted := o.Annotations[m.time]; noted && at == "" {
			stamped.Annotations = maps.Clone(stamped.Annotations)
			// Whole seconds leave most copies alike, so that they share memory in the view.
			stamped.Annotations[m.time] = now.UTC().Truncate(time.Second).Format(m.timeLayout)
		}
	}
	return &stamped
}

// writtenIn returns the dialect and the source that the object's field manager names.
func (o *Object) writtenIn() (dialect policy.Dialect, source string) {
	if o.Manager == "" {
		return policy.Native, ""
	}
	for _, dialect := range everyDialect {
		if source, ok := strings.CutPrefix(o.Manager, markersOf[dialect].managerPrefix); ok {
			return dialect, source
		}
	}
	return policy.Native, ""
}

// Dialect returns the one in which the replicator wrote a copy.
func (o *Object) Dialect() policy.Dialect {
	dialect, _ := o.writtenIn()
	return dialect
}

func (o *Object) isDecklogs() bool {
	return o.Manager != "" || o.Annotations[feed.SourceAnnotation] != ""
}

// isPushedReflection tells a copy that Reflector's rules made from a user's object that pulls, which has the same markers.
func (o *Object) isPushedReflection() bool {
	return policy.IsReflectorTrue(o.Annotations[feed.AutoReflects]) && !o.Requested &&
		(o.isDecklogs() || strings.HasSuffix(strings.TrimSpace(o.Annotations[feed.Reflects]), "/"+o.Name))
}

// reflectorSource returns the source that Reflector pushed this object from, or "".
func (o *Object) reflectorSource(dialects policy.Dialects) string {
	if !dialects.Obeys(policy.Reflector) || o.isDecklogs() || !o.isPushedReflection() {
		return ""
	}
	return strings.TrimSpace(o.Annotations[feed.Reflects])
}

// LeftByMittwald reports whether mittwald's replicator pushed this object. Its markers do not say from where.
// It has also marked sources and objects that pull.
func (o *Object) LeftByMittwald(dialects policy.Dialects) bool {
	return dialects.Obeys(policy.Mittwald) && has(o.Annotations, replicatedKeys) &&
		(has(o.Annotations, replicatedVersion) || has(o.Annotations, replicatedAt)) &&
		!o.isDecklogs() && !has(o.Annotations, feed.PulledFrom) && !o.Pulls(dialects) && !dialects.IsSource(o.Annotations)
}

// IsDeployed reports whether someone made an object with Helm, Argo CD or kubectl apply. Neither Reflector nor mittwald's
// replicator copies annotations, so their markers on such an object show only that they have written into it.
func IsDeployed(annotations map[string]string) bool {
	applied, wasApplied := annotations["kubectl.kubernetes.io/last-applied-configuration"]
	// What was applied with the markers in it is a copy that was restored from a backup.
	restored := strings.Contains(applied, feed.AutoReflects) || strings.Contains(applied, replicatedKeys)
	return wasApplied && !restored || has(annotations, "meta.helm.sh/release-name") || has(annotations, "argocd.argoproj.io/tracking-id")
}

// isOwnersObject reports a target of mittwald's that someone else made, and has not handed over. Its marker
// keeps it theirs also once the source's keys have covered their own.
func (o *Object) isOwnersObject(dialects policy.Dialects) bool {
	// kubed did copy annotations, those of the tool that deployed its source included.
	if has(o.Annotations, policy.Adopt) || o.kubedSource() != "" {
		return false
	}
	return o.Dialect() == policy.Mittwald && has(o.Annotations, merged) ||
		o.LeftByMittwald(dialects) && (o.Deployed || o.hasOwnKeys(dialects))
}

// isShared reports a target of mittwald's that is never deleted or replaced whole.
func (o *Object) isShared(dialects policy.Dialects) bool {
	return o.isOwnersObject(dialects) || o.hasOwnKeys(dialects)
}

// hasOwnKeys reports a target of mittwald's that also holds keys that did not come from the source.
func (o *Object) hasOwnKeys(dialects policy.Dialects) bool {
	if o.Dialect() != policy.Mittwald && (!dialects.Obeys(policy.Mittwald) || !has(o.Annotations, replicatedKeys)) {
		return false
	}
	copied := o.listed(replicatedKeys)
	return slices.ContainsFunc(o.keys(), func(key string) bool { return !copied[key] })
}

// dialectFor returns the dialect whose rules hold for a wanted copy. One that is there keeps its dialect while that selects it.
func (s *Source) dialectFor(namespace policy.Namespace, existing *Object) policy.Dialect {
	if s.cluster != "" {
		return policy.Native
	}
	present := policy.Native
	switch dialects := s.rules.Dialects; {
	case existing == nil:
	case existing.isShared(dialects):
		return policy.Mittwald
	case existing.reflectorSource(dialects) != "":
		present = policy.Reflector
	case existing.LeftByMittwald(dialects):
		present = policy.Mittwald
	default:
		present = existing.Dialect()
	}
	for _, dialect := range [...]policy.Dialect{present, policy.Native, policy.Reflector} {
		if s.Policy.SelectsIn(dialect, namespace) {
			return dialect
		}
	}
	return policy.Mittwald
}

// Confirm decides an [Step.Unproven] step, given the objects of the source's kind and name in all namespaces.
func (s *Source) Confirm(step Step, namespace policy.Namespace, namesakes []*Object) Step {
	step.Unproven = false
	var rivals []string
	for _, other := range namesakes {
		if other.Ref == s.Ref || other.Ref == step.Place || !policy.AsksMittwaldToPush(other.Annotations) || other.Pulls(s.rules.Dialects) {
			continue
		}
		// A source that decklog refuses or cannot read may still have made the copy.
		if asked, err := s.rules.Dialects.Parse(other.Annotations); err != nil || asked.SelectsIn(policy.Mittwald, namespace) {
			rivals = append(rivals, other.String())
		}
	}
	if rivals == nil {
		return step
	}
	slices.Sort(rivals)
	step.Copy = nil
	return step.skip(ReasonConflict, fmt.Sprintf("mittwald's copy there names no source, and could also be from %s: "+
		"narrow the targets of one, or annotate the copy with %s=%s", policy.Enumerate(rivals), policy.Adopt, s))
}

// rewrittenBy returns a notice if the dialect's own tool has written to an object after decklog did.
func rewrittenBy(dialect policy.Dialect, o *Object) Notice {
	_, written, _ := strings.Cut(o.Annotations[sourceVersion], "/")
	if found := o.Annotations[markersOf[dialect].version]; found == "" || written == "" || found == written {
		return Notice{}
	}
	return Notice{ReasonContested, dialect.Tool() + " has written to the copy after decklog did: stop it, if it is still running"}
}

// release takes the source's keys and decklog's markers out of a shared object, which stays.
func release(step Step) Step {
	want := *step.Existing
	want.Manager = feed.DataManager
	want.Data, want.BinaryData = mergeValues(step.Existing, replicatedKeys, new(Object))
	if want.Immutable || !suitsType(&want) {
		return step.skip(ReasonLeftAlone,
			"the object is its owner's too, and Kubernetes does not let the source's keys be taken out of it: delete it if it is not needed")
	}
	copied := want.listed(copiedAnnotations)
	want.Labels, want.Annotations = without(want.Labels, isCopyMarker), without(want.Annotations, func(key string) bool {
		return copied[key] || isCopyMarker(key) || slices.Contains(markersOf[policy.Mittwald].all, key)
	})
	step.Copy = &want
	return step.do(Release)
}
