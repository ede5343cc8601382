package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/internal/cli/render"
)

func (a *app) getCommand() *cobra.Command {
	var f readFlags
	var at history.Moment
	var clean bool
	command := &cobra.Command{
		Use:     "get [TYPE[/NAME]]",
		GroupID: groupReading,
		Short:   "Show objects as they were at a moment",
		Long:    "Shows objects as they were at --at, from the log alone.\n\n" + whenHelp + "\n\n" + selectionHelp,
		Example: `  decklog get -n shop --at "2026-12-22 14:00"
  decklog get deploy/web -n shop --at 2h -o yaml
  decklog get cm/settings -n shop --last --clean | kubectl apply -f -`,
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			if clean && f.format == render.Text {
				f.format = render.YAML
			}
			return a.readObjects(ctx, &f, args, func(r *reading) error {
				warnings, err := r.log.CheckState(ctx, r.query, at)
				if err != nil {
					return err
				}
				defer r.warn(warnings)
				entries, err := r.log.State(ctx, r.query, at)
				if err != nil {
					return err
				}
				if len(entries) == 0 && r.query.Name != "" && r.query.Where == nil && !r.query.IgnoreOwned {
					r.query.Deleted = true
					deleted, _ := r.log.State(ctx, r.query, at) // It only improves the message.
					return r.notFound(deleted, at)
				}
				return r.printState(entries, clean)
			})
		},
	}
	f.add(command)
	f.export.add(command)
	addMomentFlag(command.Flags(), &at, "at", "show the state at `WHEN` (default now)")
	command.Flags().BoolVar(&f.query.Deleted, "last", false, "include the final state of deleted objects")
	command.Flags().BoolVar(&clean, "clean", false, "drop the fields that the server sets, so that the objects can be applied again")
	return command
}

func (r *reading) notFound(deleted []history.Entry, at history.Moment) error {
	if len(deleted) > 0 {
		last := &deleted[0]
		return fmt.Errorf("%s was deleted at %s (seq:%d); --last gives its final state", render.Name(last), render.Time(last.Time), last.Sequence)
	}
	when := ""
	if !at.IsZero() {
		when = " at " + at.String()
	}
	return fmt.Errorf("%s %q not found in %s%s", r.query.Kinds[0], r.query.Name, r.scope(), when)
}

func (r *reading) printState(entries []history.Entry, clean bool) (err error) {
	found := len(entries)
	if clean {
		entries = r.clean(entries)
	}
	switch {
	case r.query.Name != "" && found == 1 && len(entries) == 1 && r.printer.Format != render.Text:
		err = r.printer.Document(json.RawMessage(entries[0].Data))
	case found == 0:
		r.console.Note("No objects found in %s.", r.scope())
		err = r.printer.Objects(nil)
	case len(entries) > 0:
		err = r.printer.Objects(entries)
	}
	if err == nil && len(entries) < found {
		return fmt.Errorf("--clean left out %d of %d objects, as applying them would store wrong values; restore those from their source", found-len(entries), found)
	}
	return err
}

// clean returns the entries that can be applied again, and says why the others cannot.
func (r *reading) clean(entries []history.Entry) (cleaned []history.Entry) {
	for _, entry := range entries {
		var err error
		if entry.Data, err = diff.Clean(entry.Data); entry.Omitted != "" {
			err = errors.New("the log lacks its manifest")
		}
		if err != nil {
			r.console.Note("cannot clean %s: %v", render.Name(&entry), err)
		} else {
			cleaned = append(cleaned, entry)
		}
	}
	return cleaned
}
