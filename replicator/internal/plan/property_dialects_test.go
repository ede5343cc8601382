package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

const (
	reflectorAllowed = feed.ReflectorPrefix + "reflection-allowed-namespaces"
	reflectorAuto    = feed.ReflectorPrefix + "reflection-auto-enabled"
	mittwaldTo       = feed.MittwaldPrefix + "replicate-to"
	mittwaldAllows   = feed.MittwaldPrefix + "replication-allowed"
	mittwaldAllowed  = feed.MittwaldPrefix + "replication-allowed-namespaces"
)

// actInDialect does to an object what people do who pull, or who use the other tools.
func (m *model) actInDialect(o *Object, other Ref) {
	set := func(key string, values ...string) { o.Annotations = with(o.Annotations, key, oneOf(m, values...)) }
	// Most pulls of a source chosen at random would be refused.
	for range 5 {
		if source := m.Objects[other]; source == nil || !policy.AllDialects().IsSource(source.Annotations) {
			other = m.anyRef()
		}
	}
	written, _ := o.writtenIn()
	choice := m.random.IntN(10)
	if written == policy.Mittwald {
		choice = oneOf(m, choice, 9)
	}
	switch choice {
	case 0:
		set(policy.PullableBy, "*", "*", "a,b", "*,!b", "", "[")
	case 1, 2:
		set(policy.ReflectionAllowed, "true", "true", "1")
		set(reflectorAllowed, "", "a,b", ",", "c,(")
		set(reflectorAuto, "true", "true", "false")
	case 3, 4:
		set(mittwaldTo, ".*", "a,b", "", "c,(")
	case 5:
		set(mittwaldAllows, "true", "true", "no")
		set(mittwaldAllowed, ".*", "a,b", "")
	case 6:
		set(oneOf(m, feed.PullFrom, feed.ReplicateFrom), other.String())
	case 7:
		o.Requested = true
		set(feed.Reflects, other.String())
		set(feed.AutoReflects, "False", "True")
	default:
		key := fmt.Sprint("own-", m.version)
		o.Data = with(o.Data, key, "theirs")
		if written == policy.Mittwald || m.asksBy(o) != nil {
			m.ownKey[o.UID] = key
		}
	}
}

// leaveCopy makes an object look as another tool left it, and returns the sources that may take it over.
func (m *model) leaveCopy(o *Object, other Ref) []Ref {
	if m.random.IntN(2) == 0 {
		other.Name = o.Name
		o.Annotations = map[string]string{feed.Reflects: other.String(), feed.AutoReflects: "True", reflectedVersion: "1"}
		return []Ref{other}
	}
	o.Annotations = map[string]string{replicatedKeys: oneOf(m, "tls.crt,tls.key", "tls.crt"), replicatedVersion: "1"}
	var namesakes []Ref
	for namespace := range m.Namespaces {
		namesakes = append(namesakes, Ref{o.Kind, namespace, o.Name})
	}
	return namesakes
}

// asksBy returns the annotations with which an object's owner has asked for a pull.
func (m *model) asksBy(o *Object) (keys []string) {
	if o == nil {
		return nil
	}
	for key, on := range map[string]bool{
		feed.PullFrom: true, feed.ReplicateFrom: m.rules.Dialects.Obeys(policy.Mittwald),
		feed.Reflects: m.rules.Dialects.Obeys(policy.Reflector) && (o.Requested || o.Annotations[feed.AutoReflects] == "False"),
	} {
		if on && o.Annotations[key] != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// lists reads the few lists that the model writes, without the policy package.
func lists(list, namespace string) bool {
	entries := strings.Split(list, ",")
	return !slices.Contains(entries, "!"+namespace) &&
		slices.ContainsFunc(entries, func(entry string) bool { return entry == namespace || entry == "*" || entry == ".*" })
}

func reflects(source map[string]string, namespace string) bool {
	return source[policy.ReflectionAllowed] == "true" && (source[reflectorAllowed] == "" || lists(source[reflectorAllowed], namespace))
}

// pushes reports whether a source's annotations ask for a copy in a namespace.
func (m *model) pushes(source map[string]string, namespace string) bool {
	selector, synced := source[policy.KubedSync]
	return lists(source[policy.ReplicateTo], namespace) || synced && (selector == "" || m.Namespaces[namespace].Labels["tier"] == "1") ||
		m.rules.Dialects.Obeys(policy.Mittwald) && lists(source[mittwaldTo], namespace) ||
		m.rules.Dialects.Obeys(policy.Reflector) && source[reflectorAuto] == "true" && reflects(source, namespace)
}

func (m *model) checkPull(source *Source, step Step) error {
	existing, written, namespace := step.Existing, step.Copy, step.Place.Namespace
	if step.Action != Update || source.Object == nil {
		return errors.New("it does more than update an object that pulls")
	}
	offered := source.Object.Annotations
	permitted := map[string]bool{
		feed.PullFrom:      lists(offered[policy.PullableBy], namespace),
		feed.Reflects:      reflects(offered, namespace),
		feed.ReplicateFrom: offered[mittwaldAllows] == "true" && lists(offered[mittwaldAllowed], namespace),
	}
	asked := m.asksBy(existing)
	switch {
	case !slices.ContainsFunc(asked, func(key string) bool { return permitted[key] && existing.Annotations[key] == source.String() }):
		return errors.New("the object has not asked for it, or the source does not allow it")
	case strings.Contains(offered[policy.PullableBy], "!"+namespace):
		return errors.New("the source excludes the namespace")
	case written.UID != existing.UID || written.Labels["team"] != existing.Labels["team"] || feed.IsCopier(written.Manager):
		return errors.New("it takes the object from its owner")
	case slices.Contains(asked, feed.Reflects):
		// Reflector's rule is to replace the data whole.
		delete(m.ownKey, existing.UID)
	}
	return nil
}

// checkOwnKey checks that a key which the owner added to an object that merges is not lost.
func (m *model) checkOwnKey(step Step) error {
	key := m.ownKey[step.Existing.UID]
	if dialect, _ := step.Existing.writtenIn(); !step.Pull && dialect != policy.Mittwald {
		// Its owner has since handed it over whole.
		delete(m.ownKey, step.Existing.UID)
	} else if key != "" && (step.Action == Delete || !has(step.Copy.Data, key)) {
		return fmt.Errorf("it loses %s of %v", key, slices.Collect(maps.Keys(step.Existing.Data)))
	}
	return nil
}

// checkTheirs checks that an object into which mittwald's replicator merged is never deleted or labelled, whatever becomes of its keys.
func (m *model) checkTheirs(step Step) error {
	o := step.Existing
	left := o.Annotations[replicatedVersion] == "1" && o.Annotations[replicatedKeys] == "tls.crt"
	if step.Action == Adopt && left && !has(o.Annotations, policy.Adopt) {
		m.theirs[o.UID] = true
	}
	if m.theirs[o.UID] && (step.Action == Delete || step.Action == Replace || !maps.Equal(step.Copy.Labels, o.Labels)) {
		return errors.New("it takes the object from its owner")
	}
	if step.Action == Release {
		delete(m.theirs, o.UID)
	}
	return nil
}
