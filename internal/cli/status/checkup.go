package status

import (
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
	"github.com/decklog/decklog/record"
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
	r.addCollectors(reports)
	r.noteLostKey(reports)
	for _, report := range reports {
		for _, problem := range report.Problems {
			r.Faults = append(r.Faults, Fault{report.Collector, problem})
		}
	}
	return err
}

// addCollectors adds those that answered but are not in the log, where one collector writes the heartbeats for all.
// Without a heartbeat none of them is recording, whatever they answer.
func (r *Report) addCollectors(reports []checkup.Report) {
	listed := map[string]bool{}
	for _, c := range r.Collectors {
		if c.Alive {
			listed[c.Collector] = true
		}
	}
	if len(listed) == 0 {
		return
	}
	for _, report := range reports {
		// Two collectors on one host have the same name.
		if listed[report.Collector] {
			listed[report.Collector] = false
			continue
		}
		answered := record.Heartbeat{Collector: report.Collector, Version: report.Version}
		r.Collectors = append(r.Collectors, history.Collector{Heartbeat: answered, Seen: time.Now(), Alive: true})
	}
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
