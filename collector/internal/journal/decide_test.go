package journal

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// subject is one object's records, written by the rules alone.
type subject struct {
	rule    func(uint64, head, *Change) step
	records []record.Record
}

func (s *subject) head() head {
	if len(s.records) == 0 {
		return head{}
	}
	return headOf(&s.records[len(s.records)-1])
}

// stepOnce writes the next record that c calls for, and reports whether there was one.
func (s *subject) stepOnce(t *testing.T, epoch uint64, c Change) bool {
	next := s.rule(epoch, s.head(), &c)
	if next == (step{}) {
		return false
	}
	r := record.Record{UID: c.Identity.UID, ResourceVersion: c.Identity.ResourceVersion}
	if len(s.records) > 0 {
		last := s.records[len(s.records)-1]
		if a, b := last.Position, next.position; a.Epoch == b.Epoch && !versions.After(b.Version, a.Version) && (a.Version != b.Version || a.Rank >= b.Rank) {
			t.Fatalf("position %s follows %s in %s", b, a, s)
		}
		if next.aboutHead {
			r = last
		}
	}
	r.Sequence, r.Type, r.Position, r.Inferred = uint64(len(s.records)+1), next.recordType, next.position, next.inferred
	s.records = append(s.records, r)
	return true
}

func (s *subject) apply(t *testing.T, epoch uint64, c Change) {
	for steps := 0; s.stepOnce(t, epoch, c); steps++ {
		if steps > 4 {
			t.Fatalf("%+v is never done: %s", c, s)
		}
	}
}

func (s *subject) String() string {
	var parts []string
	for _, r := range s.records {
		parts = append(parts, string(r.Type)+map[bool]string{true: "?"}[r.Inferred]+":"+r.UID+r.ResourceVersion)
	}
	return strings.Join(parts, " ")
}

func event(origin Origin, uid string, version int) Change {
	text := strconv.Itoa(version)
	return Change{Origin: origin, AsOf: text, Identity: manifest.Identity{UID: uid, ResourceVersion: text}, Wanted: true}
}

func found(uid string, version, asOf int) Change {
	c := event(Found, uid, version)
	c.AsOf, c.Inferred = strconv.Itoa(asOf), true
	return c
}

func with(c Change, edit func(*Change)) Change {
	edit(&c)
	return c
}

func TestHardOrderings(t *testing.T) {
	unwanted := func(c Change) Change { return with(c, func(c *Change) { c.Wanted = false }) }
	for name, c := range map[string]struct {
		namespace bool
		changes   []Change
		want      string
	}{
		"a replay writes nothing": {
			changes: []Change{event(Added, "a", 1), event(Modified, "a", 2), event(Added, "a", 1), event(Modified, "a", 2)}, want: "created:a1 updated:a2"},
		"a name with another uid ends just before it begins": {
			changes: []Change{event(Added, "a", 1), found("b", 5, 9), event(Modified, "b", 10)}, want: "created:a1 deleted?:a1 created?:b5 updated:b10"},
		"a stale list ends nothing": {
			changes: []Change{event(Added, "a", 7), {Origin: Absent, AsOf: "5"}}, want: "created:a7"},
		"a late writer cannot undo an inferred end": {
			changes: []Change{event(Added, "a", 1), {Origin: Absent, AsOf: "9"}, event(Modified, "a", 4)}, want: "created:a1 deleted?:a1"},
		"a list corrects a head that the cluster does not know": {
			changes: []Change{event(Modified, "a", 8), found("a", 3, 9), found("a", 3, 9)}, want: "updated:a8 updated?:a3"},
		"an unchanged object is written again once for a new recording": {
			changes: slices.Repeat([]Change{with(found("a", 1, 9), func(c *Change) { c.FreshSequence, c.Inferred = 2, false })}, 3), want: "snapshot:a1 snapshot:a1"},
		"a namespace from birth to death, replayed": {namespace: true,
			changes: slices.Repeat([]Change{event(Added, "a", 1), event(Modified, "a", 2), event(Deleted, "a", 3)}, 2), want: "started:a1 created:a1 updated:a2 deleted:a3 stopped:a3"},
		"a namespace opts in and out": {namespace: true,
			changes: []Change{unwanted(event(Added, "a", 1)), event(Modified, "a", 2), unwanted(event(Modified, "a", 3)), unwanted(event(Deleted, "a", 4))}, want: "started:a2 stopped:a3"},
		"flags opt a namespace out and in at one version": {namespace: true,
			changes: []Change{found("a", 1, 5), unwanted(found("a", 1, 5)), found("a", 1, 5)}, want: "started:a1 stopped:a1 started:a1"},
		"a namespace was replaced in a gap": {namespace: true,
			changes: []Change{found("a", 1, 5), found("b", 7, 9)}, want: "started:a1 deleted?:a1 stopped:a1 started:b7"},
	} {
		s := &subject{rule: decide}
		if c.namespace {
			s.rule = decideNamespace
		}
		for _, change := range c.changes {
			s.apply(t, 0, change)
		}
		if s.String() != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, s, c.want)
		}
	}
}

func TestANewEpochRecordsLowerVersions(t *testing.T) {
	s := &subject{rule: decide}
	s.apply(t, 0, event(Added, "a", 9))
	s.apply(t, 1, event(Modified, "a", 2))
	if want := "created:a9 updated:a2"; s.String() != want {
		t.Errorf("got %s", s)
	}
}

// randomLife returns the events of one name, and what a list would say after each.
func randomLife(rng *rand.Rand) (events, lists []Change) {
	uid := ""
	for version := 1; version <= 12; version++ {
		origin := []Origin{Modified, Modified, Deleted}[rng.IntN(3)]
		if uid == "" {
			origin, uid = Added, string(rune('a'+version))
		}
		events, lists = append(events, event(origin, uid, version)), append(lists, found(uid, version, version))
		if origin == Deleted {
			uid, lists[version-1] = "", Change{Origin: Absent, AsOf: strconv.Itoa(version)}
		}
	}
	return events, lists
}

// Three writers take turns at random, a record at a time. Each may fall back to
// an earlier cursor and, in half of the runs, jump ahead over a gap by listing.
func TestWritersInAnyOrderRecordEachChangeOnce(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		events, lists := randomLife(rng)
		s, gaps := &subject{rule: decide}, seed%2 == 0
		var at [3]int
		inGap := map[string]bool{}
		for slices.Min(at[:]) < len(events) {
			switch writer, roll := &at[rng.IntN(len(at))], rng.IntN(20); {
			case *writer == len(events):
			case roll == 0:
				*writer = rng.IntN(*writer + 1)
			case roll == 1 && gaps:
				to := *writer + rng.IntN(len(events)-*writer)
				for _, skipped := range events[*writer : to+1] {
					inGap[skipped.AsOf] = true
				}
				s.apply(t, 0, lists[to])
				*writer = to + 1
			case !s.stepOnce(t, 0, events[*writer]):
				*writer++
			}
		}
		counts := map[string]int{}
		for _, r := range s.records {
			if !r.Inferred || r.Type != record.Deleted {
				counts[r.ResourceVersion]++
			}
		}
		for _, e := range events {
			if count := counts[e.AsOf]; count > 1 || count == 0 && !inGap[e.AsOf] {
				t.Fatalf("seed %d: version %s is there %d times: %s", seed, e.AsOf, count, s)
			}
		}
		final, h := lists[len(lists)-1], s.head()
		if exists := final.Origin == Found; exists != (h.state == live) || exists && h.version != fingerprint(final.Identity.ResourceVersion) {
			t.Fatalf("seed %d: the log does not end in the cluster's state: %s", seed, s)
		}
	}
}
