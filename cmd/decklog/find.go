package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
)

func (a *app) findCommand() *cobra.Command {
	f := readFlags{formats: listFormats}
	var expectNone bool
	command := &cobra.Command{
		Use:     "find [TYPE[/NAME]] --where EXPR",
		GroupID: groupReading,
		Short:   "Find where and for how long something was true",
		Long: `Lists the intervals in which an object matched, and who began and ended each. One
that reaches into the window is shown from its beginning. --user, --field, --change
and --ignore-status select among the changes that began an interval.

` + whenHelp + "\n\n" + selectionHelp,
		Example: `  decklog find pods -A --where 'object.status.podIP == "10.1.4.7"' --since 03:12 --until 03:12
  decklog find pods -f shop-q4.jsonl.gz --where 'object.spec.hostNetwork' --expect-none`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.readObjectsOfClusters(ctx, &f, args, func(all readings) error {
				warn, err := all.check(func(r *reading) ([]history.Warning, error) { return r.log.CheckFind(ctx, r.query) })
				if err != nil {
					return err
				}
				matches, err := gather(all, func(r *reading) ([]history.Match, error) { return r.log.Find(ctx, r.query) })
				if err != nil {
					return err
				}
				r := all[0]
				err = r.printer.Matches(matches, r.query.Until)
				if len(matches) == 0 {
					r.console.Note("No matches found in %s.", r.scope())
				}
				warn()
				// The verdict comes before a failure to print, which a closed pipe would turn into success.
				switch {
				case expectNone && len(matches) > 0:
					return fmt.Errorf("--expect-none was given, but the search found %d", len(matches))
				case expectNone && r.console.Warned():
					return errors.New("--expect-none was given, but the answer may be incomplete, so it proves nothing")
				}
				return err
			})
		},
	}
	f.add(command)
	f.addClusters(command)
	f.export.add(command)
	flags := command.Flags()
	f.selection.addForChanges(flags, &f.query)
	addMomentFlag(flags, &f.query.Since, "since", "start at `WHEN` (default the first record)")
	addMomentFlag(flags, &f.query.Until, "until", "end at `WHEN` (default now)")
	flags.BoolVar(&expectNone, "expect-none", false, "exit with status 0 only if nothing matched and the answer is complete")
	command.MarkFlagsOneRequired("where", "selector")
	return command
}
