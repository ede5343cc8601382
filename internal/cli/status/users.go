package status

import (
	"time"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/record"
)

func (r *Report) userLines() (lines []string) {
	for _, s := range r.Sources {
		webhook := "the " + string(s.Source) + " webhook "
		switch {
		case s.Source == record.FromImport:
			lines = append(lines, "audit logs were last imported "+ago(s.LastCall))
		case time.Now().After(s.Expires):
			lines = append(lines, webhook+"has not been served since before "+render.Time(s.Expires))
		case s.LastCall.IsZero():
			lines = append(lines, webhook+"is served, but has not been called since its collector started: see docs/actors.md")
		default:
			lines = append(lines, webhook+"is served, and had a call "+ago(s.LastCall))
		}
	}
	if lines == nil {
		return []string{"no source of names is set up, so changes show only their field manager: see docs/actors.md"}
	}
	return lines
}
