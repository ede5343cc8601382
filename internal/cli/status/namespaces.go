package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
)

// mostNamespaces is how many namespaces in one state get a line each.
const mostNamespaces = 10

// namespaceState is how a namespace's last recording stands, and since when.
type namespaceState struct {
	name, state, preposition string
	since                    time.Time
}

func stateOf(namespace history.Namespace) namespaceState {
	switch last := namespace.Periods[len(namespace.Periods)-1]; {
	case last.To.IsZero() && last.Cut:
		return namespaceState{namespace.Name, "recorded", "since before", last.From}
	case last.To.IsZero():
		return namespaceState{namespace.Name, "recorded", "since", last.From}
	case last.Deleted:
		return namespaceState{namespace.Name, "deleted", "at", last.To}
	default:
		return namespaceState{namespace.Name, "opted out", "at", last.To}
	}
}

func (n namespaceState) String() string {
	return fmt.Sprintf("%s: %s %s %s", n.name, n.state, n.preposition, render.Time(n.since))
}

func (r *Report) namespaceLines() (lines []string) {
	byState := map[string][]namespaceState{}
	for _, namespace := range r.Namespaces {
		n := stateOf(namespace)
		byState[n.state] = append(byState[n.state], n)
	}
	for _, state := range []string{"recorded", "opted out", "deleted"} {
		group := byState[state]
		if len(group) > mostNamespaces {
			latest := slices.MaxFunc(group, func(a, b namespaceState) int { return a.since.Compare(b.since) })
			lines = append(lines, fmt.Sprintf("%d %s, which -o json lists; the latest is %s", len(group), state, latest))
			continue
		}
		for _, n := range group {
			lines = append(lines, n.String())
		}
	}
	if lines == nil {
		return []string{"none; to record one: kubectl annotate namespace NAME watch-namespace=true"}
	}
	return lines
}
