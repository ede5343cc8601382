package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/cli/status"
)

func (a *app) statusCommand() *cobra.Command {
	var f readFlags
	var strict bool
	command := &cobra.Command{
		Use:     "status",
		GroupID: groupReading,
		Short:   "Show what is covered, what is not and why, gaps, lag and storage",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			return a.readClusters(ctx, &f, func(all readings) error {
				var problems, hidden []string
				reports, err := gather(all, func(r *reading) ([]*status.Report, error) {
					report, err := r.status(ctx)
					if err != nil {
						return nil, err
					}
					for _, problem := range report.Problems() {
						problems = append(problems, r.prefix+problem)
					}
					for _, part := range report.Hidden {
						hidden = append(hidden, r.prefix+part)
					}
					return []*status.Report{report}, nil
				})
				if errors.Is(err, history.ErrNoLog) && len(all) == 1 {
					return replicationStatus(ctx, all[0], f.format, strict, err)
				}
				if err != nil {
					return err
				}
				err = all[0].printStatus(reports)
				if strict && len(hidden) > 0 {
					fmt.Fprintf(a.stderr, "decklog: not checked, since this login may not see them: %s\n", strings.Join(hidden, ", "))
				}
				if strict && len(problems) > 0 {
					return errors.New(strings.Join(problems, ", and "))
				}
				return err
			})
		},
	}
	f.addShared(command)
	f.addClusters(command)
	command.Flags().BoolVar(&strict, "strict", false,
		"exit with status 1 if recording, sealing, storage, the index, replication or a forwarder has a problem")
	return command
}

func (r *reading) status(ctx context.Context) (*status.Report, error) {
	report, err := status.Read(ctx, r.log, r.query.Namespace)
	stream, ok := r.source.(history.Stream)
	if err != nil || !ok {
		return report, err
	}
	if err := report.AddSeals(ctx, stream); err != nil {
		return nil, err
	}
	if err := report.AddAccount(ctx, stream); err != nil {
		return nil, err
	}
	if err := report.AddSubscriptions(ctx, stream); err != nil {
		return nil, err
	}
	if err := report.AddIndex(ctx, stream); err != nil {
		return nil, err
	}
	if err := report.AddCheckup(ctx, stream); err != nil {
		return nil, err
	}
	return report, report.AddReplication(ctx, stream)
}

func (r *reading) printStatus(reports []*status.Report) error {
	switch p := r.printer; {
	case !p.Clusters && p.Format == render.Text:
		return reports[0].Print(p.Out)
	case !p.Clusters:
		return p.Document(reports[0])
	case p.Format != render.Text:
		return p.Document(map[string][]*status.Report{"clusters": reports})
	}
	rows := [][]string{{"CLUSTER", "STATUS"}}
	for _, report := range reports {
		var text strings.Builder
		_ = report.Print(&text) // A builder takes everything.
		for line := range strings.Lines(text.String()) {
			rows = append(rows, []string{report.Cluster, strings.TrimSuffix(line, "\n")})
		}
	}
	return render.Table(r.console, rows)
}
