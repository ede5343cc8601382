package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/internal/core/streams"
)

// Fault is a problem that a running collector reports.
type Fault struct {
	Collector string `json:"collector"`
	checkup.Problem
}

// AddCheckup adds the log's redaction rules and what the running collectors say is wrong, if the login may see them.
func (r *Report) AddCheckup(ctx context.Context, source history.Stream) error {
	if r.hides("seals") {
		r.Hidden = append(r.Hidden, "faults", "redaction")
		return nil
	}
	stream, err := streams.InspectLog(ctx, source.JetStream, source.Log())
	if err != nil {
		return err
	}
	switch note, err := redaction.Read(ctx, stream, source.Log()); {
	case errors.Is(err, redaction.ErrDamaged):
		r.Faults = append(r.Faults, Fault{Problem: checkup.Problem{Cause: "redaction", Message: err.Error()}})
	case err != nil:
		return err
	case note.Sequence != 0:
		r.Redaction = &note.Rules
	}

	reports, err := checkup.Ask(ctx, source.JetStream.Conn(), source.Log(), 250*time.Millisecond)
	if errors.Is(err, checkup.ErrDenied) {
		if len(r.Faults) == 0 {
			r.Hidden = append(r.Hidden, "faults")
		}
		return nil
	}
	for _, report := range reports {
		r.feed = cmp.Or(r.feed, report.Feed)
		for _, problem := range report.Problems {
			r.Faults = append(r.Faults, Fault{report.Collector, problem})
		}
	}
	return err
}

func (r *Report) faultLines() (lines []string) {
	for _, fault := range r.Faults {
		if fault.Collector == "" {
			lines = append(lines, fault.Message)
		} else {
			lines = append(lines, fmt.Sprintf("%s, since %s: %s", fault.Collector, render.Time(fault.Since), fault.Message))
		}
	}
	return lines
}

func (r *Report) redactionLines() []string {
	if r.Redaction == nil {
		return nil
	}
	return r.Redaction.Lines()
}

// faultSummaries has a few words for each cause among the faults.
func (r *Report) faultSummaries() (summaries []string) {
	for _, fault := range r.Faults {
		summary := fault.Message
		switch fault.Cause {
		case checkup.Disk:
			summary = "the disk under NATS is full or failing"
		case checkup.Sealing:
			summary = "sealing keeps failing"
		case checkup.Flags:
			summary = "the collectors have different flags"
		}
		if !slices.Contains(summaries, summary) {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}
