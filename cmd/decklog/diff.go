package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/record"
)

func (a *app) diffCommand() *cobra.Command {
	var f readFlags
	command := &cobra.Command{
		Use:     "diff [TYPE[/NAME]] --since WHEN",
		GroupID: groupReading,
		Short:   "Show what differs between two moments",
		Long: `Compares the objects at --since with those at --until. The exit status is 0 whether
or not they differ.

` + whenHelp + "\n\n" + selectionHelp,
		Example: `  decklog diff -n shop --since 2h --ignore-status
  decklog diff deploy/web -n shop --since 2026-12-01 --until 2026-12-24`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.readObjects(ctx, &f, args, func(r *reading) error {
				warnings, err := r.log.CheckCompare(ctx, r.query)
				if err != nil {
					return err
				}
				defer r.warn(warnings)
				differences, err := r.log.Compare(ctx, r.query)
				if err != nil {
					return err
				}
				printed := false
				for _, difference := range differences {
					change, err := render.NewChange(difference)
					if err = cmp.Or(err, ctx.Err()); err != nil {
						return err
					}
					if change.Change == record.Updated && len(change.Fields) == 0 {
						continue
					}
					if err := r.printer.Change(change); err != nil {
						return err
					}
					printed = true
				}
				if !printed {
					r.console.Note("No differences in %s.", r.scope())
				}
				return nil
			})
		},
	}
	f.add(command)
	f.export.add(command)
	addMomentFlag(command.Flags(), &f.query.Since, "since", "compare from `WHEN`")
	addMomentFlag(command.Flags(), &f.query.Until, "until", "compare with `WHEN` (default now)")
	f.selection.addForChanges(command.Flags(), &f.query)
	_ = command.MarkFlagRequired("since") // The flag exists.
	return command
}
