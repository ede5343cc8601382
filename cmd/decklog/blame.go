package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/record"
)

func (a *app) blameCommand() *cobra.Command {
	f := readFlags{formats: listFormats}
	var at history.Moment
	command := &cobra.Command{
		Use:     "blame TYPE/NAME",
		GroupID: groupReading,
		Short:   "Show who last set each field of an object",
		Long: `Shows each field with when it was last set, by whom, and what it was before. For a
Secret, that is each key's last rotation. A field is marked where a gap or the
start of the log makes that uncertain.

` + whenHelp,
		Example: `  decklog blame deploy/web -n shop --ignore-status
  decklog blame secret/db -n shop --at 2026-12-01 -o csv`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.readObjects(ctx, &f, args, func(r *reading) error {
				if r.query.Name == "" {
					return usagef("give one object as TYPE/NAME, such as deploy/web")
				}
				report, err := blame.Object(ctx, r.log, r.query, at)
				defer r.warn(report.Warnings)
				switch last := report.Last; {
				case err != nil:
					return err
				case last == nil:
					return r.notFound(nil, at)
				case last.Type == record.Deleted:
					return fmt.Errorf("%s was deleted at %s (seq:%d); --at seq:%d gives its final state",
						render.Name(last), render.Time(last.Time), last.Sequence, last.Sequence-1)
				}
				return r.printer.Blame(report.Fields)
			})
		},
	}
	f.addForOne(command)
	f.export.add(command)
	command.Args = cobra.RangeArgs(1, 2)
	addMomentFlag(command.Flags(), &at, "at", "show the object at `WHEN` (default now)")
	command.Flags().BoolVar(&f.query.IgnoreStatus, "ignore-status", false, "leave out the status")
	return command
}
