package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/restore"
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
	command.Flags().BoolVar(&clean, "clean", false, "leave out what the server and controllers make, so that one kubectl apply brings the objects back")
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
	found, plan := len(entries), restore.Plan{Objects: entries}
	if clean {
		plan = restore.Prepare(entries, r.query.Name != "")
		defer r.explain(plan)
	}
	switch entries = plan.Objects; {
	case r.query.Name != "" && found == 1 && len(entries) == 1 && r.printer.Format != render.Text:
		err = r.printer.Document(json.RawMessage(entries[0].Data))
	case found == 0:
		r.console.Note("No objects found in %s.", r.scope())
		err = r.printer.Objects(nil)
	case len(entries) > 0:
		err = r.printer.Objects(entries)
	}
	if lost := len(plan.Lost); err == nil && lost > 0 {
		return fmt.Errorf("--clean left out %d of %d objects, as applying them would store wrong values; restore those from their source",
			lost, found)
	}
	return err
}

// explain says what --clean left out or changed.
func (r *reading) explain(plan restore.Plan) {
	const mostNames = 8
	for _, note := range plan.Notes {
		var names []string
		for _, entry := range note.Objects[:min(mostNames, len(note.Objects))] {
			names = append(names, render.Name(entry))
		}
		if more := len(note.Objects) - mostNames; more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		r.console.Note("%s: %s", note.Text, strings.Join(names, ", "))
	}
	for _, lost := range plan.Lost {
		r.console.Note("cannot clean %s: %v", render.Name(lost.Entry), lost.Err)
	}
}
