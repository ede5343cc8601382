package replicator

import (
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

func sourceAt(version string) *plan.Source {
	ref := plan.Ref{Kind: feed.Secrets, Namespace: "home", Name: "db"}
	return plan.NewSource(ref, &plan.Object{Ref: ref, UID: "u", ResourceVersion: version,
		Annotations: map[string]string{policy.ReplicateTo: "away"}}, new(policy.Rules))
}

// looks reports whether a reconciliation would read the copy, which the feed shows damaged at version seen.
func looks(l *attempts, source *plan.Source, seen string, retry bool, now time.Time) bool {
	_, toCheck, _ := l.triage(source, []prediction{{Step: update(source), seen: seen}}, retry, now)
	return len(toCheck) > 0
}

func update(source *plan.Source) plan.Step {
	return plan.Step{Place: source.Place("away"), Action: plan.Update, Wanted: true}
}

func TestAWriteIsTrustedOnlyUntilTheFeedCouldShowIt(t *testing.T) {
	source, now := sourceAt("1"), time.Now()
	for name, test := range map[string]struct {
		source *plan.Source
		seen   string
		later  time.Duration
		reread bool
		looks  bool
	}{
		"the feed is behind":      {source: source, seen: "9"},
		"the feed has nothing":    {source: source},
		"the feed is past it":     {source: source, seen: "11", looks: true},
		"the feed stays silent":   {source: source, later: trustWriteFor, looks: true},
		"the feed was read anew":  {source: source, reread: true, looks: true},
		"the source is different": {source: sourceAt("2"), looks: true},
	} {
		l := newAttempts()
		looks(l, source, "", false, now)
		l.record(source, []result{{Step: update(source), resourceVersion: "10"}}, now)
		if test.reread {
			l.forgetWrites()
		}
		if got := looks(l, test.source, test.seen, false, now.Add(test.later)); got != test.looks {
			t.Errorf("%s: looks is %t", name, got)
		}
	}
}

func TestConstantEditsSlowRestoringButNotANewValue(t *testing.T) {
	l, source, start := newAttempts(), sourceAt("1"), time.Now()
	now, repairs := start, 0
	for ; now.Sub(start) < time.Hour; now = now.Add(100 * time.Millisecond) {
		if looks(l, source, "11", false, now) || looks(l, source, "11", true, now) {
			repairs++
			l.record(source, []result{{Step: update(source), resourceVersion: "10", restored: true}}, now)
		}
	}
	if repairs < 15 || repairs > 30 {
		t.Errorf("%d repairs in an hour of constant edits", repairs)
	}
	if !looks(l, sourceAt("2"), "11", true, now) {
		t.Error("a new value waits for the backoff")
	}
}
