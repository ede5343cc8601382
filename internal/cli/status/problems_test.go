package status

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/indexapi"
)

func TestProblemsOfTheIndexAndOfReplication(t *testing.T) {
	indexBehind := func(seconds float64) *Index {
		return &Index{Replicas: []indexapi.Status{{Name: "a"}, {Name: "b", LagMessages: 7, LagSeconds: seconds}}}
	}
	replicating := func(second checkup.Replicator, feed checkup.Feed) *Replication {
		return &Replication{Replicators: []checkup.Replicator{{Name: "a"}, second}, Feed: &feed}
	}
	for name, test := range map[string]struct {
		report           Report
		problem, printed string
	}{
		"an index a minute behind": {Report{Index: indexBehind(60)}, "", "b is 7 messages"},
		"an index further behind":  {Report{Index: indexBehind(61)}, "the index is behind the log", "b is 7 messages"},
		"a replicator that hangs":  {Report{Replication: &Replication{Unanswering: true}}, "no replicator answers", "does not answer"},
		"one replicator of two has a problem": {
			Report{Replication: replicating(checkup.Replicator{Problems: []string{"cannot read namespaces"}}, checkup.Feed{})},
			"a replicator cannot do its job", "cannot read namespaces",
		},
		"a replicator without a feed": {
			Report{Replication: &Replication{Replicators: []checkup.Replicator{{Name: "a"}}}}, "no collector writes the sync feed", "--sync-feed",
		},
		"a feed that is behind": {
			Report{Replication: replicating(checkup.Replicator{}, checkup.Feed{Problem: "sync feed of secrets: forbidden"})},
			"the sync feed is not up to date", "sync feed of secrets: forbidden",
		},
	} {
		test.report.Collectors = []history.Collector{{Alive: true}}
		var printed strings.Builder
		if err := test.report.Print(&printed); err != nil || !strings.Contains(printed.String(), test.printed) {
			t.Errorf("%s: want %q, got %v and:\n%s", name, test.printed, err, &printed)
		}
		if got := strings.Join(test.report.Problems(), ", "); got != test.problem {
			t.Errorf("%s: the problems are %q, want %q", name, got, test.problem)
		}
	}
}
