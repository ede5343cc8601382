package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// redactionEdit is what `redactions` is asked to take out of the rules.
type redactionEdit struct {
	drop, allow []string
	reset       bool
}

func (a *app) redactionsCommand() *cobra.Command {
	var edit redactionEdit
	command := &cobra.Command{
		Use:     "redactions",
		GroupID: groupAdmin,
		Short:   "Show the log's redaction rules, or drop one",
		Long: `The log keeps every redaction rule that a collector was ever given, and all collectors
apply them. To hide less, change the flags of every collector first, and then run this
with a NATS login that may write the log. Records that are stored stay as they are.`,
		Example: `  decklog redactions
  decklog redactions --drop configmaps:data.password
  decklog redactions --allow-annotation example.com/owner`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for i, key := range edit.allow {
				edit.allow[i] = strings.TrimSpace(key)
				if len(validation.IsQualifiedName(strings.ToLower(edit.allow[i]))) > 0 {
					return usagef("--allow-annotation: %q is not an annotation key, such as example.com/owner", key)
				}
			}
			rules, err := a.editRedactions(command.Context(), edit)
			if err != nil {
				return err
			}
			for _, line := range append([]string{"digested: the values of Secrets, always"}, rules.Lines()...) {
				fmt.Fprintln(a.stdout, render.Safe(line))
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.Func("drop", "store this `TYPE:PATH` in clear from now on; repeatable", func(text string) error {
		edit.drop = append(edit.drop, listItem.FindAllString(text, -1)...)
		return nil
	})
	flags.StringSliceVar(&edit.allow, "allow-annotation", nil, "let --harmless-annotations keep these `keys` readable from now on")
	flags.BoolVar(&edit.reset, "reset", false, "replace rules that cannot be read with none; collectors then add their own")
	return command
}

// editRedactions returns the log's rules after the edit, which may be empty.
func (a *app) editRedactions(ctx context.Context, edit redactionEdit) (redaction.Rules, error) {
	js, err := a.dialNATS()
	if err != nil {
		return redaction.Rules{}, err
	}
	defer js.Conn().Close()
	log := subjects.Log(a.cluster)
	stream, err := streams.InspectLog(ctx, js, log)
	if err != nil {
		return redaction.Rules{}, err
	}
	if err := edit.checkCollectors(ctx, js.Conn(), log); err != nil {
		return redaction.Rules{}, err
	}
	for {
		note, err := redaction.Read(ctx, stream, log)
		switch {
		case edit.reset && errors.Is(err, redaction.ErrDamaged):
		case err != nil:
			return note.Rules, err
		case edit.reset:
			return note.Rules, errors.New("the rules can be read, so they are not reset: name each one to --drop")
		case len(edit.drop)+len(edit.allow) == 0:
			return note.Rules, nil
		}
		rules, err := edit.apply(note.Rules)
		if err != nil {
			return rules, err
		}
		r, err := note.With(rules).Record(log)
		if err != nil {
			return rules, err
		}
		_, err = stream.Append(ctx, &r, note.Sequence)
		if !errors.Is(err, streams.ErrMoved) {
			return rules, err
		}
	}
}

func (e redactionEdit) apply(rules redaction.Rules) (redaction.Rules, error) {
	for _, field := range e.drop {
		if !rules.Redacts(field) {
			return rules, fmt.Errorf("the log has no rule %q, so nothing was changed: `decklog redactions` lists them", field)
		}
	}
	return redaction.Rules{
		Fields:   slices.DeleteFunc(slices.Clone(rules.Fields), redaction.Rules{Fields: e.drop}.Redacts),
		Harmless: slices.Compact(slices.Sorted(slices.Values(slices.Concat(rules.Harmless, e.allow)))),
	}, nil
}

// checkCollectors refuses an edit that a running collector would undo at once.
func (e redactionEdit) checkCollectors(ctx context.Context, conn *nats.Conn, log subjects.Log) error {
	if len(e.drop)+len(e.allow) == 0 {
		return nil
	}
	reports, err := checkup.Ask(ctx, conn, log, time.Second)
	if err != nil {
		return fmt.Errorf("cannot tell which flags the collectors have: %w; use a login that may publish to %s", err, checkup.Subject(log))
	}
	for _, report := range reports {
		host := render.Safe(report.Collector)
		if i := slices.IndexFunc(e.drop, report.Redaction.Redacts); i >= 0 {
			return fmt.Errorf("the collector on %s would add %q again: take it out of its --redact first", host, e.drop[i])
		}
		for _, key := range e.allow {
			if !slices.Contains(report.Redaction.Harmless, key) {
				return fmt.Errorf("the collector on %s would digest %q again: add it to its --harmless-annotations first", host, key)
			}
		}
	}
	return nil
}
