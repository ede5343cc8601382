package replicator

import (
	"os"
	"strings"

	"github.com/decklog/decklog/internal/core/checkup"
)

// describe is this replica's answer to `decklog status`.
func (r *Replicator) describe() checkup.Replicator {
	copies := r.view.count()
	failing := r.attempts.count(copies.conflicts)
	report := checkup.Replicator{
		Wanted: copies.wanted, InStep: copies.inSync, Conflicts: len(copies.conflicts), Failing: failing, Refused: copies.refused,
		Lag: r.lag.Load(),
	}
	report.Name, _ = os.Hostname()
	for _, dialect := range r.rules.Dialects {
		report.Dialects = append(report.Dialects, string(dialect))
	}
	if err := r.Ready(); err != nil {
		report.Problems = strings.Split(err.Error(), "\n")
	}
	if r.view.lacksDialects() {
		report.Problems = append(report.Problems, olderCollector)
	}
	for range r.unreadGenerators.Range {
		report.Problems = append(report.Problems, "generated Secrets are not served: let the replicator list secretgenerators.decklog.io")
		break
	}
	return report
}
