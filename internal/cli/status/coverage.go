package status

import (
	"context"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
)

// current returns the reasons why the log may not show the cluster as it is now.
// Kinds that are left out on purpose, opt-outs and the retention are not among them.
func current(ctx context.Context, log *history.Log, namespace string, kinds []record.Coverage) ([]history.Warning, error) {
	q := history.Query{Namespace: namespace, Since: history.Moment{Time: time.Now()}}
	for _, kind := range kinds {
		if kind.State == record.Covered || kind.State == record.Failing {
			q.Kinds = append(q.Kinds, kind.Kind)
		}
	}
	warnings, err := log.Check(ctx, q)
	return slices.DeleteFunc(warnings, func(w history.Warning) bool {
		return w.Cause == history.NotRecorded || w.Cause == history.Expired
	}), err
}

func (r *Report) currentLines() (lines []string) {
	if len(r.Warnings) == 0 {
		return []string{"yes: every covered kind is up to date"}
	}
	for _, w := range r.Warnings {
		lines = append(lines, "warning: "+w.Text)
	}
	return lines
}

func (r *Report) warns(cause history.Cause) bool {
	return slices.ContainsFunc(r.Warnings, func(w history.Warning) bool { return w.Cause == cause })
}
