package heal_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
)

// etcd has one kind's objects at every revision.
type etcd struct {
	states []map[string]manifest.Identity
	// events has what a watch would have delivered at each revision, or "" for a write to another kind.
	events []string
	// noBudget refuses every search.
	noBudget bool
	// padding makes manifests too large to keep them all.
	padding string
}

func describe(origin journal.Origin, id manifest.Identity) string { return fmt.Sprint(origin, id) }

func randomHistory(rng *rand.Rand) *etcd {
	e := &etcd{states: []map[string]manifest.Identity{{}}, events: []string{""}}
	for revision := 1; revision < 60; revision++ {
		state, name, event := maps.Clone(e.states[revision-1]), strconv.Itoa(rng.IntN(5)), ""
		id, exists := state[name]
		id.Name, id.ResourceVersion = name, strconv.Itoa(revision)
		switch roll := rng.IntN(4); {
		case roll == 0:
		case !exists:
			id.UID = "uid-" + id.ResourceVersion
			state[name], event = id, describe(journal.Added, id)
		case roll == 1:
			delete(state, name)
			event = describe(journal.Deleted, id)
		default:
			state[name], event = id, describe(journal.Modified, id)
		}
		e.states, e.events = append(e.states, state), append(e.events, event)
	}
	return e
}

func (e *etcd) List(q heal.Query, visit func(manifest.Identity, []byte)) error {
	for name, id := range e.states[q.Revision] {
		if q.Name == "" || q.Name == name {
			visit(id, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}%s`, id.ResourceVersion, e.padding))
		}
	}
	return nil
}

func (*etcd) Readable(uint64) error { return nil }
func (*etcd) Needed(string) bool    { return true }
func (*etcd) Explained(uint64) bool { return false }
func (*etcd) Explain(uint64)        {}
func (e *etcd) Reserve(int) bool    { return !e.noBudget }

// shortLived reports whether the change at a revision is to an object that exists neither at from nor at to.
func (e *etcd) shortLived(revision, from, to int) bool {
	for _, state := range e.states[revision-1 : revision+1] {
		for name, id := range state {
			changed := e.states[revision-1][name] != e.states[revision][name]
			if changed && (e.states[from][name].UID == id.UID || e.states[to][name].UID == id.UID) {
				return false
			}
		}
	}
	return true
}

func TestHealingGivesWhatAWatchWouldHave(t *testing.T) {
	fetchedAgain := 0
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		cluster := randomHistory(rng)
		cluster.noBudget = seed%4 == 0
		if seed%50 == 1 {
			cluster.padding = strings.Repeat(" ", 200_000)
		}
		from := rng.IntN(len(cluster.states))
		to := from + rng.IntN(len(cluster.states)-from)

		healing := heal.New(cluster, heal.Step{From: uint64(from), To: uint64(to)})
		answer, err := healing.Answer(time.Now)
		healed, ok := answer.(tracker.Healed)
		if !ok {
			t.Fatalf("seed %d: %+v, %v", seed, answer, err)
		}
		events, complete := healed.Events, healed.ShortLived == tracker.Found
		if healed.ShortLived == tracker.StillSearching {
			searched := healing.Finish(time.Now)
			events, complete = append(events, searched.Events...), searched.Complete
		}

		var got, want []string
		for _, event := range events {
			got = append(got, describe(event.Origin, event.Identity))
			if event.Manifest == nil {
				event.Manifest, _ = heal.Manifest(cluster, event.Origin, event.Identity)
				fetchedAgain++
			}
			if version := manifest.Text(event.Manifest, "metadata", "resourceVersion"); version != event.Identity.ResourceVersion {
				t.Errorf("seed %d: the manifest of %v has the version %s", seed, event.Identity, version)
			}
		}
		for revision := from + 1; revision <= to; revision++ {
			if cluster.events[revision] != "" && (complete || !cluster.shortLived(revision, from, to)) {
				want = append(want, cluster.events[revision])
			}
		}
		if !slices.Equal(got, want) || !complete && !cluster.noBudget {
			t.Fatalf("seed %d, complete %t:\n got %q\nwant %q", seed, complete, got, want)
		}
	}
	if fetchedAgain == 0 {
		t.Error("every manifest was kept in memory")
	}
}

func TestDeletesThatShareARevisionAreAllRecovered(t *testing.T) {
	expiring := map[string]manifest.Identity{}
	for i, name := range []string{"a", "b", "c"} {
		expiring[name] = manifest.Identity{Name: name, UID: name, ResourceVersion: strconv.Itoa(i + 1)}
	}
	cluster := &etcd{states: []map[string]manifest.Identity{3: expiring, 4: {}}}
	answer, err := heal.New(cluster, heal.Step{From: 3, To: 4}).Answer(time.Now)
	healed, _ := answer.(tracker.Healed)
	for _, event := range healed.Events {
		if event.Origin == journal.Deleted && event.Identity.ResourceVersion == "4" {
			delete(expiring, event.Identity.Name)
		}
	}
	if len(expiring) > 0 || len(healed.Events) != 3 {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestASearchPastItsBudgetStillFindsAllButTheBriefestObjects(t *testing.T) {
	const revisions, lifetime = 3000, 40
	for name, c := range map[string]struct {
		// The object that exists is changed at every revision that is a multiple of this.
		changeEvery int
		want        tracker.ShortLived
	}{
		"most revisions are other kinds'": {lifetime, tracker.NotFound},
		"the finds explain the rest":      {1, tracker.Found},
	} {
		// One name passes from object to object, with one revision in between at which none has it.
		cluster, want := &etcd{states: []map[string]manifest.Identity{{}}}, 0
		for revision := 1; revision < revisions; revision++ {
			state := maps.Clone(cluster.states[revision-1])
			switch {
			case revision%lifetime == 0:
				delete(state, "job")
				want++
			case revision%lifetime == 1 || revision%c.changeEvery == 0:
				state["job"] = manifest.Identity{Name: "job", UID: fmt.Sprint("uid-", revision/lifetime), ResourceVersion: strconv.Itoa(revision)}
				want++
			}
			cluster.states = append(cluster.states, state)
		}
		answer, err := heal.New(cluster, heal.Step{To: revisions - 1}).Answer(time.Now)
		if healed, _ := answer.(tracker.Healed); len(healed.Events) != want || healed.ShortLived != c.want {
			t.Errorf("%s: got %d changes and outcome %d, want %d and %d: %v", name, len(healed.Events), healed.ShortLived, want, c.want, err)
		}
	}
}

func TestABacklogIsHealedEvenIfOnlyShortAttemptsSucceed(t *testing.T) {
	const longestThatSucceeds, writesPerAttempt = 300, 50
	var step heal.Step
	from, to := uint64(1), uint64(5000)
	for attempt := 0; from < to; attempt++ {
		if attempt == 200 {
			t.Fatalf("%d revisions are still waiting", to-from)
		}
		to += writesPerAttempt
		step = step.Next(from, to)
		if step.From != from || step.To > to || step.Partial != (step.To < to) {
			t.Fatalf("%+v is no step from %d towards %d", step, from, to)
		}
		if step.To-step.From <= longestThatSucceeds {
			from = step.To
		}
	}
	if next := step.Next(from, from+100_000); next.Partial {
		t.Errorf("the next outage begins with the short step %+v", next)
	}
}
