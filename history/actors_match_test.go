package history

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/record"
)

func atMilli(n int) time.Time { return time.UnixMilli(1_700_000_000_000 + int64(n)) }

func seenAt(milli int, kind record.Type, version string) change {
	return change{kind: kind, uid: "u", version: version, earliest: atMilli(milli).Add(-watchLag), seen: atMilli(milli)}
}

// audited is a request at the Metadata level, to which traits add what else is known.
func audited(user string, effect record.Type, began, ended int, traits ...func(*write)) *write {
	w := &write{Actor: record.Actor{User: user, Effect: effect, Source: record.FromAudit, Began: atMilli(began), Ended: atMilli(ended)}}
	for _, trait := range traits {
		trait(w)
	}
	return w
}

func answeredWith(version string) func(*write) {
	return func(w *write) { w.UID, w.Version = "u", version }
}

func admitted(user string, effect record.Type, milli int, from string) *write {
	return audited(user, effect, milli, milli, func(w *write) { w.Source, w.UID, w.FromVersion = record.FromAdmission, "u", from })
}

func judgeAll(changes []change, list []*write) []verdict {
	var own, unnamed writes
	for _, w := range list {
		if w.unnamed {
			unnamed.add(w)
		} else {
			own.add(w)
		}
	}
	return judge(changes, &own, &unnamed)
}

func TestWhoGetsTheCredit(t *testing.T) {
	const created, updated, deleted = record.Created, record.Updated, record.Deleted
	gone := func(w *write) { w.UID, w.Gone = "u", true }
	maybeDryRun := func(w *write) { w.MaybeDryRun = true }
	unnamed := func(w *write) { w.unnamed = true }
	inferred := func(c change) change { c.inferred = true; return c }
	oneUpdate := []change{seenAt(-60_000, record.Snapshot, "9"), seenAt(1000, updated, "10")}
	heldDelete := append(slices.Clone(oneUpdate), seenAt(900_000, deleted, "11"))
	for _, test := range []struct {
		name    string
		changes []change
		writes  []*write
		// want has a word for each change: "-" for unknown, and a "!" after an exact name.
		want string
	}{
		{"a no-op answered with the same version", oneUpdate,
			[]*write{audited("bob", updated, 1001, 1005, answeredWith("10")), audited("alice", updated, 990, 999, answeredWith("10"))}, "- alice!"},
		{"a no-op whose real writer is missing", oneUpdate, []*write{audited("bob", updated, 1500, 1505, answeredWith("10"))}, "- -"},
		{"a no-op that overlaps the real write", oneUpdate,
			[]*write{audited("bob", updated, 990, 1005, answeredWith("10")), audited("alice", updated, 991, 999, answeredWith("10"))}, "- -"},
		{"a no-op after a create", []change{seenAt(1000, created, "10")}, []*write{audited("bob", updated, 1001, 1005, answeredWith("10"))}, "-"},
		{"an inferred update", []change{inferred(seenAt(1000, updated, "10"))}, []*write{audited("bob", updated, 990, 999, answeredWith("10"))}, "-"},
		{"an inferred delete", []change{inferred(seenAt(900_000, deleted, "10"))}, []*write{audited("bob", deleted, 990, 999, gone)}, "bob!"},
		{"opting out", []change{seenAt(9000, record.Stopped, "10")}, []*write{audited("bob", updated, 990, 999, answeredWith("10"))}, "bob!"},
		{"a recording that starts with the collector", []change{seenAt(90_000, record.Started, "10")}, []*write{audited("bob", updated, 990, 999, answeredWith("10"))}, "-"},
		{"name and time", oneUpdate, []*write{audited("bob", updated, -9000, -8990), audited("alice", updated, 990, 999)}, "- alice"},
		{"two users for one change", oneUpdate, []*write{audited("bob", updated, 500, 510), audited("alice", updated, 990, 999)}, "- -"},
		{"turns taken faster than the watch", []change{seenAt(1000, created, "9"), seenAt(1001, updated, "10"), seenAt(1002, updated, "11")},
			[]*write{audited("alice", created, 900, 910), audited("bob", updated, 911, 920), audited("alice", updated, 921, 930)}, "alice bob alice"},
		{"one request for two changes", []change{seenAt(1000, updated, "10"), seenAt(1050, updated, "11")}, []*write{audited("bob", updated, 1040, 1049)}, "- -"},
		{"generateName", []change{seenAt(1000, created, "10")}, []*write{audited("bob", created, 990, 999, unnamed)}, "bob"},
		{"a deletecollection of other objects", oneUpdate, []*write{audited("bob", deleted, 990, 999, unnamed)}, "- -"},
		{"a deletecollection held by a finalizer", heldDelete, []*write{audited("bob", deleted, 990, 999, unnamed, maybeDryRun)}, "- bob bob"},
		{"a finalizer, and a second delete", heldDelete, []*write{
			audited("alice", deleted, 990, 999, answeredWith("10")), audited("bob", deleted, 1010, 1020, answeredWith("10")),
			audited("controller", updated, 899_990, 899_999, answeredWith("10")),
		}, "- alice! alice!"},
		{"an eviction that the kubelet completes", heldDelete,
			[]*write{audited("alice", deleted, 990, 999), audited("kubelet", deleted, 899_990, 899_999, answeredWith("11"))}, "- alice alice"},
		{"an eviction that makes two updates", slices.Insert(slices.Clone(heldDelete), 1, seenAt(995, updated, "9")), []*write{
			audited("alice", deleted, 990, 999, func(w *write) { w.Subresource = "eviction" }), audited("kubelet", deleted, 899_990, 899_999, answeredWith("11")),
		}, "- alice alice alice"},
		{"a held delete just before a deletecollection", heldDelete,
			[]*write{audited("alice", deleted, 990, 999), audited("bob", deleted, 1001, 1010, unnamed)}, "- - alice"},
		{"a dry run that the audit log does not show", []change{seenAt(1000, deleted, "10")},
			[]*write{audited("bob", deleted, 900, 910, gone, maybeDryRun), audited("alice", deleted, 990, 999, gone, maybeDryRun)}, "alice"},
		{"such a dry run long before", []change{seenAt(90_000, deleted, "10")}, []*write{audited("bob", deleted, 900, 910, gone, maybeDryRun)}, "-"},
		{"admission", oneUpdate, []*write{admitted("alice", updated, 995, "9"), admitted("bob", updated, 1001, "10")}, "- alice"},
		{"two attempts on one version", oneUpdate, []*write{admitted("alice", updated, 995, "9"), admitted("bob", updated, 996, "9")}, "- -"},
		{"of which the audit log confirms one", oneUpdate,
			[]*write{admitted("alice", updated, 995, "9"), admitted("bob", updated, 996, "9"), audited("bob", updated, 990, 999)}, "- bob"},
		{"an attempt on an older version", oneUpdate, []*write{admitted("alice", updated, 995, "8")}, "- -"},
		{"a finalizer seen by admission", heldDelete, []*write{admitted("alice", deleted, 995, "9"), admitted("controller", updated, 899_995, "10")}, "- alice alice"},
		{"a refused delete, and later a real one", heldDelete,
			[]*write{admitted("bob", deleted, 900, "9"), admitted("alice", updated, 995, "9"), admitted("carol", deleted, 899_995, "10")}, "- - carol"},
	} {
		var got []string
		for _, v := range judgeAll(test.changes, test.writes) {
			switch {
			case v.by == nil:
				got = append(got, "-")
			case v.exact:
				got = append(got, v.by.User+"!")
			default:
				got = append(got, v.by.User)
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

// raceOnOneObject models users who patch one object at once: some change nothing, and some attempts fail.
func raceOnOneObject(random *rand.Rand) (changes []change, authors []string, evidence map[string][]*write) {
	evidence = map[string][]*write{}
	changes, authors = []change{seenAt(-60_000, record.Snapshot, "1")}, []string{""}
	pace := []int{5, 100, 10_000}[random.IntN(3)]
	skew, version, now, seen := random.IntN(90), 1, 0, 0
	for range 30 {
		now += 1 + random.IntN(pace)
		user, from := []string{"alice", "bob", "carol"}[random.IntN(3)], strconv.Itoa(version)
		began, ended := now-random.IntN(20)+skew, now+random.IntN(20)+skew
		outcome := random.IntN(5)
		if outcome != 0 {
			evidence["admission"] = append(evidence["admission"], admitted(user, record.Updated, now, from))
		}
		if outcome == 1 {
			continue
		}
		if outcome != 0 {
			version += 1 + random.IntN(3)
			seen = max(seen, now+random.IntN(300))
			changes, authors = append(changes, seenAt(seen, record.Updated, strconv.Itoa(version))), append(authors, user)
		}
		evidence["bodies"] = append(evidence["bodies"], audited(user, record.Updated, began, ended, answeredWith(strconv.Itoa(version))))
		evidence["metadata"] = append(evidence["metadata"], audited(user, record.Updated, began, ended))
	}
	evidence["metadata and admission"] = slices.Concat(evidence["metadata"], evidence["admission"])
	return changes, authors, evidence
}

func TestRacingUsersAreNeverMistaken(t *testing.T) {
	named, total := map[string]int{}, 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		changes, authors, evidence := raceOnOneObject(random)
		total += len(changes) - 1
		for source, list := range evidence {
			// The order of arrival must not matter.
			slices.SortFunc(list, func(a, b *write) int { return cmp.Compare(a.User, b.User) })
			for i, v := range judgeAll(changes, list) {
				if v.by == nil {
					continue
				}
				if named[source]++; v.by.User != authors[i] {
					t.Fatalf("seed %d, %s: change %d is credited to %s, but %q made it", seed, source, i, v.by.User, authors[i])
				}
			}
		}
	}
	t.Logf("named of %d: %v", total, named)
	for source, share := range map[string]float64{"bodies": 0.85, "admission": 0.7, "metadata": 0.25, "metadata and admission": 0.75} {
		if float64(named[source]) < share*float64(total) {
			t.Errorf("%s names only %d of %d changes", source, named[source], total)
		}
	}
}
