package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// model is a small cluster in which people do random things. It knows by its
// own bookkeeping, and not from markers, which objects are the replicator's.
type model struct {
	World
	random  *rand.Rand
	rules   *policy.Rules
	version int
	// holder is the source that made or adopted the object with a uid, or was given it by its owner.
	holder map[string][]Ref
	// ownKey is a key that the owner added to the object with a uid, while decklog merged into it.
	ownKey map[string]string
	// theirs holds the uids of the objects that had keys of their owner's when decklog took over from mittwald's replicator.
	theirs map[string]bool
}

func oneOf[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) anyRef() Ref {
	return Ref{feed.Secrets, oneOf(m, "a", "b", "c", "system"), oneOf(m, "x", "x", "y")}
}

func (m *model) store(o Object) *Object {
	m.version++
	if o.ResourceVersion = fmt.Sprint(m.version); o.UID == "" {
		o.UID = "uid" + o.ResourceVersion
	}
	m.Objects[o.Ref] = &o
	return &o
}

func with(pairs map[string]string, key, value string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, pairs)
	changed[key] = value
	return changed
}

func (m *model) act() {
	ref, other := m.anyRef(), m.anyRef()
	existing := m.Objects[ref]
	if existing == nil {
		m.create(ref, other)
		return
	}
	o := *existing
	if m.random.IntN(2) == 0 {
		m.actInDialect(&o, other)
		m.store(o)
		return
	}
	switch m.random.IntN(14) {
	case 0:
		delete(m.Objects, ref)
		return
	case 1:
		o.Data = with(o.Data, oneOf(m, "tls.crt", "tls.key"), fmt.Sprint(m.version))
	case 2:
		o.Labels, o.Annotations, o.Requested = nil, nil, false
		delete(m.theirs, o.UID)
	case 3:
		o.Labels = with(o.Labels, oneOf(m, "team", "helm.sh/chart"), fmt.Sprint(m.version))
	case 4:
		o.Immutable = true
	case 5:
		o.Annotations = with(o.Annotations, policy.Adopt, other.String())
		m.holder[o.UID] = append(m.holder[o.UID], other)
		delete(m.theirs, o.UID)
	case 6:
		o.Annotations = with(o.Annotations, policy.ReplicateKeys, oneOf(m, "tls.crt", "tls.crt=ca", "missing"))
	case 7:
		o.Annotations = with(o.Annotations, policy.ReplicateAs, other.Name)
	case 8:
		o.Annotations = with(o.Annotations, policy.DeletionPolicy, oneOf(m, "Retain", "Delete"))
	case 9:
		o.Annotations = with(o.Annotations, policy.KubedSync, oneOf(m, "", "tier=1", "("))
	case 10:
		namespace := m.Namespaces[other.Namespace]
		namespace.Labels = map[string]string{"tier": oneOf(m, "1", "2")}
		namespace.Annotations = oneOf(m, nil, map[string]string{policy.AcceptFrom: oneOf(m, "a", "", "*", "[")})
		m.Namespaces[other.Namespace] = namespace
	default:
		o.Annotations = with(o.Annotations, policy.ReplicateTo, oneOf(m, "*", "*,!b", "a,b", "c", "", "["))
	}
	m.store(o)
}

func (m *model) create(ref, other Ref) {
	o := Object{Ref: ref, Data: map[string]string{"tls.crt": fmt.Sprint("crt", m.version), "tls.key": fmt.Sprint("key", m.version)}}
	o.Type = oneOf(m, "Opaque", "Opaque", "kubernetes.io/tls", "kubernetes.io/service-account-token")
	var given []Ref
	switch m.random.IntN(9) {
	case 0:
		// Pasted markers let the source write, where it wants a copy. They never let it withdraw one.
		o.Labels, o.Annotations = map[string]string{feed.CopyLabel: "true"}, map[string]string{feed.SourceAnnotation: other.String()}
		given = []Ref{other}
	case 1:
		cluster := oneOf(m, "", "elsewhere")
		o.Labels = map[string]string{kubedName: other.Name, kubedNamespace: other.Namespace, kubedCluster: cluster}
		if cluster == "" {
			given = []Ref{other}
		}
	case 4, 5:
		given = m.leaveCopy(&o, other)
	case 6:
		o.Annotations = map[string]string{policy.PullableBy: "*"}
	case 2, 3:
		o.Annotations = map[string]string{policy.ReplicateTo: oneOf(m, "*", "b,c")}
	}
	m.holder[m.store(o).UID] = given
}

// replicate plans, checks each write against the model, and stores it as an API server would. It returns the writes.
func (m *model) replicate(t *testing.T, counts map[Action]int) (writes []Step) {
	planned := World{Namespaces: m.Namespaces, Objects: maps.Clone(m.Objects)}
	for _, outcome := range planned.Settle(m.rules) {
		source := outcome.Source
		for _, step := range outcome.Steps {
			// A step that was planned on a place or a source since written would fail its precondition.
			if counts[step.Action]++; !step.Action.Writes() || step.Existing != m.Objects[step.Place] || source.Object != m.Objects[source.Ref] {
				continue
			}
			writes = append(writes, step)
			if err := m.check(source, step); err != nil {
				t.Fatalf("%s of %s for %s: %v\nsource %+v\nexisting %+v",
					step.Action, step.Place, source.Ref, err, dump(source.Object), dump(step.Existing))
			}
			if delete(m.Objects, step.Place); step.Action != Delete {
				m.storeWrite(source, step, counts)
			}
		}
	}
	return writes
}

// dump gets round the String method that an object has from its Ref.
func dump(o *Object) string {
	text, _ := json.Marshal(o)
	return string(text)
}

// pulled is what counts holds the writes to objects that pull under.
const pulled Action = "pull"

func (m *model) storeWrite(source *Source, step Step, counts map[Action]int) {
	written := *step.Copy.Stamped(time.Time{})
	written.Requested = step.Existing != nil && step.Existing.Requested && has(written.Annotations, feed.Reflects)
	if !feed.IsCopier(written.Manager) {
		written.Manager = ""
	}
	if stored := m.store(written); step.Pull {
		counts[pulled]++
	} else if step.Action == Replace {
		// An offer to another source is carried over with the annotations.
		m.holder[stored.UID] = append(slices.Clone(m.holder[step.Existing.UID]), source.Ref)
	} else {
		m.holder[stored.UID] = append(m.holder[stored.UID], source.Ref)
	}
}

func (m *model) check(source *Source, step Step) error {
	existing, copied := step.Existing, step.Copy
	pulls := m.asksBy(existing) != nil
	if pulls {
		if err := m.checkPull(source, step); err != nil {
			return err
		}
	}
	if existing != nil {
		if err := errors.Join(m.checkOwnKey(step), m.checkTheirs(step)); err != nil {
			return err
		}
	}
	switch {
	case step.Place == source.Ref:
		return fmt.Errorf("it touches the source")
	case existing != nil && !pulls && !slices.Contains(m.holder[existing.UID], source.Ref):
		return fmt.Errorf("it touches what is not the source's")
	case step.Action == Delete && existing.Manager == "":
		return fmt.Errorf("it deletes what the replicator never wrote")
	case step.Action == Delete || step.Action == Release:
		return nil
	case !pulls && !m.pushes(source.Object.Annotations, step.Place.Namespace):
		return fmt.Errorf("the source does not send it there")
	case m.asksBy(source.Object) != nil:
		return fmt.Errorf("it passes on what was pulled")
	case strings.HasSuffix(source.Object.Type, "token"):
		return fmt.Errorf("it copies a token")
	case source.Object.Annotations[policy.ReplicateKeys] != "" && has(copied.Data, "tls.key") &&
		(existing == nil || copied.Data["tls.key"] != existing.Data["tls.key"]):
		return fmt.Errorf("it copies a key that was not chosen")
	case copied.UID != "" && (existing.Type != copied.Type || existing.Immutable && (!copied.Immutable || !sameValues(existing, copied))):
		return fmt.Errorf("the API server would refuse the update")
	}
	accepts, stated := m.Namespaces[step.Place.Namespace].Annotations[policy.AcceptFrom]
	if from := source.Namespace; from != step.Place.Namespace && (stated || step.Place.Namespace == "system") && accepts != "*" &&
		accepts != from {
		return fmt.Errorf("the namespace has not agreed")
	}
	return nil
}

func TestPlansTouchOnlyTheirOwnAndLeaveNothingToDo(t *testing.T) {
	protected, _ := policy.ParseGlobs("system")
	counts := map[Action]int{}
	for seed := range uint64(400) {
		m := &model{random: rand.New(rand.NewPCG(seed, 0)), holder: map[string][]Ref{}, ownKey: map[string]string{}, theirs: map[string]bool{}}
		m.World = World{Namespaces: map[string]policy.Namespace{}, Objects: map[Ref]*Object{}}
		m.rules = &policy.Rules{Protected: protected, Deletion: oneOf(m, policy.Delete, policy.Delete, policy.Retain)}
		for _, name := range []string{"a", "b", "c", "system"} {
			m.Namespaces[name] = policy.Namespace{Name: name}
		}
		for i := range 20 {
			if i%8 == 0 {
				m.rules.Dialects = oneOf(m, policy.AllDialects(), policy.AllDialects(), policy.Dialects{policy.Mittwald}, nil)
			}
			for range 1 + m.random.IntN(4) {
				m.act()
			}
			// One source's writes can free a place for another, so the cluster may take a few rounds.
			for round := 0; ; round++ {
				writes := m.replicate(t, counts)
				if len(writes) == 0 {
					break
				}
				if round == 4 {
					t.Fatalf("seed %d does not settle: %+v", seed, writes)
				}
				m.assertDone(t, seed, writes[len(writes)-1])
			}
		}
	}
	t.Log(counts)
	for _, action := range []Action{Keep, Create, Update, Adopt, Replace, Delete, Release, Skip, pulled} {
		if counts[action] == 0 {
			t.Errorf("no plan had a %s", action)
		}
	}
}

// assertDone checks that a copy just written needs no second write.
func (m *model) assertDone(t *testing.T, seed uint64, written Step) {
	// If the source's keys have covered the owner's, the copy can go on to another dialect.
	if written.Action == Delete || written.Action == Release || written.Existing != nil && written.Existing.hasOwnKeys(m.rules.Dialects) {
		return
	}
	copied := m.Objects[written.Place]
	ref := copied.Claims(m.rules.Dialects)[0]
	if again := NewSource(ref, m.Objects[ref], m.rules).Step(m.Namespaces[copied.Namespace], copied.Ref, copied); again.Action != Keep {
		t.Fatalf("seed %d: after a %s comes a %s of %s, which was %s", seed, written.Action, again.Action, dump(copied), dump(written.Existing))
	}
}

func TestACopyOfALaterSourceIsRechecked(t *testing.T) {
	ref, namespace, rules := Ref{feed.Secrets, "home", "db"}, policy.Namespace{Name: "away"}, new(policy.Rules)
	at := func(version, targets string) *Source {
		return NewSource(ref, &Object{Ref: ref, UID: "u", ResourceVersion: version, Data: map[string]string{"k": version},
			Annotations: map[string]string{policy.ReplicateTo: targets}}, rules)
	}
	place := Ref{feed.Secrets, "away", "db"}
	copied := at("10", "away").Step(namespace, place, nil).Copy
	for name, test := range map[string]struct {
		source  *Source
		action  Action
		recheck bool
	}{
		"newer source":            {at("11", "away"), Update, false},
		"older source":            {at("9", "away"), Update, true},
		"older list of targets":   {at("9", ""), Delete, true},
		"source that was not yet": {NewSource(ref, nil, rules), Delete, true},
	} {
		if step := test.source.Step(namespace, place, copied); step.Action != test.action || step.Recheck != test.recheck {
			t.Errorf("%s: %s with recheck %t", name, step.Action, step.Recheck)
		}
	}
}
