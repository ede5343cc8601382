package render

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/decklog/decklog/history"
)

// interval is a line of find -o json.
type interval struct {
	Namespace    string `json:"namespace"`
	APIVersion   string `json:"apiVersion"`
	Kind         string `json:"kind"`
	Name         string `json:"name"`
	UID          string `json:"uid"`
	From         string `json:"from"`
	To           string `json:"to,omitempty"`
	FromSequence uint64 `json:"fromSequence"`
	ToSequence   uint64 `json:"toSequence,omitempty"`
	BeganBy      string `json:"beganBy,omitempty"`
	EndedBy      string `json:"endedBy,omitempty"`
	// These are set if someone else acted in that user's name.
	BeganByImpersonator string `json:"beganByImpersonator,omitempty"`
	EndedByImpersonator string `json:"endedByImpersonator,omitempty"`
	// These are true if the log may lack the change that really began or ended the interval.
	FromUncertain bool `json:"fromUncertain,omitempty"`
	ToUncertain   bool `json:"toUncertain,omitempty"`
}

func intervalOf(m history.Match) interval {
	began := m.Began
	i := interval{
		Namespace: Namespace(began), APIVersion: began.APIVersion, Kind: began.Kind, Name: began.Address.Object.Name, UID: began.UID,
		From: exactTime(began.Time), FromSequence: began.Sequence, BeganBy: began.User, FromUncertain: m.BeganUnseen,
		BeganByImpersonator: began.Impersonator(),
	}
	if ended := m.Ended; ended != nil {
		i.To, i.ToSequence, i.EndedBy, i.ToUncertain = exactTime(ended.Time), ended.Sequence, ended.User, m.EndedUnseen
		i.EndedByImpersonator = ended.Impersonator()
	}
	return i
}

var matchListing = listing[history.Match]{
	header: []string{
		"namespace", "kind", "name", "from", "to", "beganBy", "endedBy",
		"fromUncertain", "toUncertain", "beganByImpersonator", "endedByImpersonator",
	},
	cells: func(m history.Match) []string {
		i := intervalOf(m)
		return []string{
			i.Namespace, i.Kind, i.Name, i.From, i.To, i.BeganBy, i.EndedBy,
			fmt.Sprint(i.FromUncertain), fmt.Sprint(i.ToUncertain), i.BeganByImpersonator, i.EndedByImpersonator,
		}
	},
	document: func(m history.Match) ([]byte, error) { return json.Marshal(intervalOf(m)) },
	cluster:  func(m history.Match) string { return clusterOf(m.Began) },
}

// Matches writes the answer of find for a window that ends at until.
func (p *Printer) Matches(matches []history.Match, until history.Moment) error {
	if !p.Format.IsText() || len(matches) == 0 {
		return matchListing.writeAll(p, matches)
	}
	noEnd := "(not ended)"
	if !until.IsZero() {
		noEnd = "(not by --until)"
	}
	rows := [][]string{{"CLUSTER", "NAMESPACE", "NAME", "FROM", "TO", "FOR", "BEGAN BY", "ENDED BY"}}
	for _, m := range matches {
		to, length, endedBy := noEnd, "", ""
		if m.Ended != nil {
			to, endedBy = p.moment(m.Ended, m.EndedUnseen), p.byColumn(m.Ended)
			length = duration.HumanDuration(m.Ended.Time.Sub(m.Began.Time))
		}
		from := p.moment(m.Began, m.BeganUnseen)
		rows = append(rows, []string{
			clusterOf(m.Began), Namespace(m.Began), Name(m.Began), from, to, length, p.byColumn(m.Began), endedBy,
		})
	}
	return p.namespacedTable(rows)
}

func (p *Printer) moment(e *history.Entry, uncertain bool) string {
	text := Time(e.Time)
	if p.Format == Wide {
		text += " " + history.Moment{Sequence: e.Sequence}.String()
	}
	if uncertain {
		text += " (uncertain)"
	}
	return text
}
