package main

import (
	"errors"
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
			return a.read(ctx, &f, func(r *reading) error {
				report, err := status.Read(ctx, r.log, r.query.Namespace)
				if errors.Is(err, history.ErrNoLog) {
					return replicationStatus(ctx, r, f.format, strict, err)
				}
				if err != nil {
					return err
				}
				if stream, ok := r.source.(history.Stream); ok {
					if err := report.AddSeals(ctx, stream); err != nil {
						return err
					}
					if err := report.AddAccount(ctx, stream); err != nil {
						return err
					}
					if err := report.AddSubscriptions(ctx, stream); err != nil {
						return err
					}
					if err := report.AddIndex(ctx, stream); err != nil {
						return err
					}
					if err := report.AddCheckup(ctx, stream); err != nil {
						return err
					}
					if err := report.AddReplication(ctx, stream); err != nil {
						return err
					}
				}
				if f.format == render.Text {
					err = report.Print(r.console)
				} else {
					err = r.printer.Document(report)
				}
				if problems := report.Problems(); strict && len(problems) > 0 {
					return errors.New(strings.Join(problems, ", and "))
				}
				return err
			})
		},
	}
	f.addShared(command)
	command.Flags().BoolVar(&strict, "strict", false,
		"exit with status 1 if no collector is running, one reports a fault, a kind is not up to date, a clock is wrong, "+
			"the log is full, or a running index lags or has stopped")
	return command
}
