package coverage

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const worldMinutes = 60

// at dates a half minute. Changes and notes have even numbers, and questions odd ones, so that no end is in doubt.
func at(half int) time.Time {
	return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(half) * 30 * time.Second)
}

// change happened at one time. Its record bears another if it was seen late, and there is none if seen is 0.
type change struct {
	kind           subjects.Kind
	happened, seen int
}

// world is a cluster whose kinds change every minute, and the notes of a collector that keeps its contract.
type world struct {
	facts   Facts
	kinds   []subjects.Kind
	changes []change
	// troubled has the half minutes in which a kind had any trouble.
	troubled map[subjects.Kind]map[int]bool
}

func newWorld(random *rand.Rand) *world {
	const end = 2 * worldMinutes
	w := &world{troubled: map[subjects.Kind]map[int]bool{}}
	w.facts = Facts{Now: at(end + 1), Namespaces: []Namespace{{Name: "shop", Periods: []Period{{From: at(0)}}}}}
	note := progress.Note{Seen: at(end), UpTo: 1000, Next: at(end + 2)}
	for i, resource := range []string{"pods", "secrets", "services"} {
		kind := subjects.Kind{Resource: resource}
		watch := Watch{Kind: kind, Cursor: Cursor{Cursor: record.Cursor{Owner: "one", Seen: at(0)}, Sequence: uint64(500 + i)}}
		state := func(s record.CoverageState, half int) {
			watch.States = append(watch.States, KindState{record.Coverage{Kind: kind, State: s}, at(half)})
		}
		state(record.Covered, 0)
		w.troubled[kind] = map[int]bool{}
		for now := 2; now <= end; now += 2 {
			if random.IntN(20) > 0 {
				w.changes = append(w.changes, change{kind, now, now})
				continue
			}
			// An outage begins after the last change that was stored, and may last to the end.
			from, to, lost := now-2, now+2*random.IntN(8), random.IntN(2) == 0
			if watch.Cursor.Seen = at(from); random.IntN(2) == 0 {
				state(record.Failing, now)
			}
			for half := from; half <= to+1; half++ {
				w.troubled[kind][half] = half <= to || to > end
			}
			for ; now <= min(to, end); now += 2 {
				if lost || to > end {
					w.changes = append(w.changes, change{kind, now, 0})
				} else {
					w.changes = append(w.changes, change{kind, now, to})
				}
			}
			if to > end {
				note.Behind = append(note.Behind, watch.Cursor.Sequence)
				break
			}
			interval := Interval{Interval: record.Interval{Kind: kind, From: at(from), To: at(to)}, Type: record.Delayed}
			if lost {
				interval.Type = record.Gap
			}
			w.facts.Intervals, watch.Cursor.Seen, now = append(w.facts.Intervals, interval), at(to), to
			state(record.Covered, to)
		}
		w.kinds, w.facts.Watches = append(w.kinds, kind), append(w.facts.Watches, watch)
	}
	w.facts.Progress = map[string]progress.Note{"one": note}
	return w
}

// eachQuestion asks about random windows of seeded worlds.
func eachQuestion(t *testing.T, check func(w *world, q Question, from, to int) bool) {
	t.Helper()
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(random)
		for range 30 {
			from, to := 1+2*random.IntN(worldMinutes), 1+2*random.IntN(worldMinutes)
			from, to = min(from, to), max(from, to)
			q := Question{Namespace: "shop", Kinds: w.kinds[random.IntN(len(w.kinds)):], Window: Span{at(from), at(to)}}
			if !check(w, q, from, to) {
				t.Fatalf("seed %d, %v from %d to %d: %+v", seed, q.Kinds, from, to, Judge(w.facts, q))
			}
		}
	}
}

func TestAListWithoutAWarningEqualsTheTruth(t *testing.T) {
	passed := 0
	eachQuestion(t, func(w *world, q Question, from, to int) bool {
		if len(Judge(w.facts, q).Holes) > 0 {
			return true
		}
		passed++
		return !slices.ContainsFunc(w.changes, func(c change) bool {
			return q.Concerns(c.kind) && (from <= c.happened && c.happened <= to) != (from <= c.seen && c.seen <= to)
		})
	})
	if passed < 1000 {
		t.Errorf("only %d questions passed", passed)
	}
}

func TestAStateIsWarnedOfExactlyInsideAnOutage(t *testing.T) {
	eachQuestion(t, func(w *world, q Question, _, to int) bool {
		q.Form, q.Window.From = State, q.Window.To
		troubled := slices.ContainsFunc(q.Kinds, func(kind subjects.Kind) bool { return w.troubled[kind][to] })
		return troubled == (len(Judge(w.facts, q).Holes) > 0)
	})
}

func TestTheVouchedTimesAreThoseOutsideEveryOutage(t *testing.T) {
	eachQuestion(t, func(w *world, q Question, from, to int) bool {
		vouched := Judge(w.facts, q).Vouched
		for half := from; half <= to; half += 2 {
			troubled := slices.ContainsFunc(q.Kinds, func(kind subjects.Kind) bool { return w.troubled[kind][half] })
			if troubled == slices.ContainsFunc(vouched, func(s Span) bool { return s.holds(at(half)) }) {
				return false
			}
		}
		return true
	})
}

func TestDelaysInsideAWindowAreNoWarning(t *testing.T) {
	eachQuestion(t, func(w *world, q Question, from, to int) bool {
		lost := slices.ContainsFunc(w.changes, func(c change) bool {
			return q.Concerns(c.kind) && c.seen == 0 && from <= c.happened && c.happened <= to+1
		})
		atAnEnd := slices.ContainsFunc(q.Kinds, func(kind subjects.Kind) bool { return w.troubled[kind][from] || w.troubled[kind][to] })
		return lost || atAnEnd || len(Judge(w.facts, q).Holes) == 0
	})
}

func TestMergingLosesNoTimeAndNoKind(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		var holes []Hole
		for range 12 {
			from := random.IntN(100)
			kind := subjects.Kind{Resource: string(rune('a' + random.IntN(5)))}
			when := Span{at(from), at(from + random.IntN(30))}
			holes = append(holes, Hole{Reason: Reason(random.IntN(int(Hidden))), Span: when, Kinds: []subjects.Kind{kind}})
		}
		merged := Merge(holes)
		for _, hole := range holes {
			if !slices.ContainsFunc(merged, func(m Hole) bool {
				return m.Reason <= hole.Reason && m.holds(hole.From) && m.holds(hole.To) && slices.Contains(m.AllKinds(), hole.Kinds[0])
			}) {
				t.Fatalf("seed %d: %+v is not in %+v", seed, hole, merged)
			}
		}
	}
}
