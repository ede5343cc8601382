package main

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
)

func (a *app) historyCommand() *cobra.Command {
	f := changeFlags{readFlags: readFlags{formats: listFormats}}
	command := &cobra.Command{
		Use:     "history [TYPE[/NAME]]",
		Aliases: []string{"replay"},
		GroupID: groupReading,
		Short:   "List past changes",
		Long:    "Lists the records between --since and --until, oldest first.\n\n" + whenHelp + "\n\n" + selectionHelp,
		Example: `  decklog history deploy/web -n shop -p
  decklog history -n shop --since 3d --change deleted
  decklog replay -A --since 2026-12-01 --until 2026-12-24 -o json`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.readObjects(ctx, &f.readFlags, args, func(r *reading) error {
				f.prepare(r)
				warnings, err := r.checkChanges(ctx, r.query)
				if err != nil {
					return err
				}
				defer r.warn(warnings)
				printed, err := f.print(r, r.log.Replay(ctx, r.query))
				if err != nil {
					return err
				}
				if printed == 0 {
					r.console.Note("No records found in %s.", r.scope())
				}
				return nil
			})
		},
	}
	f.add(command)
	f.export.add(command)
	addMomentFlag(command.Flags(), &f.query.Since, "since", "start at `WHEN` (default the first record)")
	addMomentFlag(command.Flags(), &f.query.Until, "until", "end at `WHEN` (default now)")
	return command
}

func (f *changeFlags) prepare(r *reading) {
	r.printer.Patch = f.patch
	r.query.WithBefore = f.showsFields() || f.payload == payload.Change || r.query.Labels != nil
}

func (f *changeFlags) print(r *reading, entries iter.Seq2[history.Entry, error]) (printed int, err error) {
	for entry, err := range entries {
		if err != nil {
			return printed, err
		}
		if entry, err = f.payload.Apply(entry); err != nil {
			return printed, err
		}
		if err := r.printer.Entry(&entry); err != nil {
			return printed, err
		}
		printed++
	}
	return printed, r.printer.EndEntries()
}
