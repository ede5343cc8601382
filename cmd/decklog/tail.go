package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

func (a *app) tailCommand() *cobra.Command {
	f := changeFlags{readFlags: readFlags{live: true, formats: []render.Format{render.Wide, render.CSV, render.JSONPath}}}
	command := &cobra.Command{
		Use:     "tail [TYPE[/NAME]]",
		GroupID: groupReading,
		Short:   "Follow changes as they happen",
		Long:    "Prints a line for each change, with the fields that changed, until it is interrupted.\n\n" + whenHelp + "\n\n" + selectionHelp,
		Example: `  decklog tail -n shop
  decklog tail deploy -A --since 10m --ignore-status`,
		RunE: func(command *cobra.Command, args []string) error {
			a.runsUntilStopped()
			return a.readObjects(command.Context(), &f.readFlags, args, func(r *reading) error {
				f.prepare(r)
				info, err := r.log.Source.Info(command.Context())
				if err != nil {
					return err
				}
				if r.query.Since.IsZero() {
					r.query.Since.Sequence = info.Last + 1
				}
				checked := r.query
				if f.query.Since.IsZero() {
					checked.Since = history.Moment{Time: time.Now()}
				}
				r.console.Note("Following changes in %s.", r.scope())
				group, ctx := errgroup.WithContext(command.Context())
				group.Go(func() error {
					_, err := f.print(r, r.log.Follow(ctx, r.query))
					return err
				})
				gaps := make(chan struct{}, 1)
				group.Go(func() error { return signalGaps(ctx, r.log, info.Last+1, gaps) })
				group.Go(func() error { return r.keepChecking(ctx, checked, f.strict, gaps) })
				return group.Wait()
			})
		},
	}
	f.add(command)
	addMomentFlag(command.Flags(), &f.query.Since, "since", "start at `WHEN` (default now)")
	command.Flags().DurationVar(&f.query.ActorWait, "actor-wait", history.AuditDelay,
		"how long after a change to hold it back for its user's name, if an audit webhook is set up")
	return command
}

func signalGaps(ctx context.Context, log *history.Log, from uint64, gaps chan<- struct{}) error {
	for _, err := range log.Records(ctx, history.Scan{Filter: log.Source.Log().Section(subjects.Gaps), From: from, Follow: true}) {
		if errors.Is(err, history.ErrDenied) {
			break // The check says so.
		}
		if err != nil {
			return err
		}
		select {
		case gaps <- struct{}{}:
		default:
		}
	}
	return nil
}

// keepChecking warns at once, after each gap, and now and then.
func (r *reading) keepChecking(ctx context.Context, q history.Query, strict bool, gaps <-chan struct{}) error {
	for {
		warnings, err := r.checkChanges(ctx, q)
		r.warn(warnings)
		noteMissingFields(q, r.console.NoteOnce)
		if err != nil && ctx.Err() == nil {
			r.console.Note("cannot tell whether changes are missing; still trying: %v", err)
		}
		if strict && r.console.Warned() {
			return errIncomplete
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(30 * time.Second):
		case <-gaps:
			// An outage leaves a record for each kind, which make one warning together.
			wake.Sleep(ctx, time.Second, nil)
		}
	}
}
