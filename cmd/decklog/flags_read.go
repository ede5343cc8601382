package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/internal/cli/render"
)

const whenHelp = `WHEN is RFC 3339, a local "2026-12-25 14:30", a date, an age (90m, 3d, "2h ago")
or seq:1234. A date is local, and --until includes all of that day.`

const selectionHelp = `TYPE is spelled as kubectl takes it, and NAME may be globs such as 'web-*,!web-0'.
Without -n or -A, the namespace is the kube context's if that is recorded, and
otherwise every namespace.

If the answer may be incomplete, standard error says why.`

// readFlags are what the commands that read the log share.
type readFlags struct {
	namespace     string
	allNamespaces bool
	format        render.Format
	strict        bool
	consumerName  string
	installation  string
	noIndex       bool
	export        exportFlags
	selection     selectionFlags
	// live is for a command that waits for new records.
	live  bool
	query history.Query
}

func (f *readFlags) addShared(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "namespace to read")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "read every namespace")
	f.addInstallation(command)
	flags.StringVar(&f.consumerName, "consumer-name", "", "for a NATS login that may use only the consumers `NAME`-0 to NAME-7")
	addOutputFlag(command, &f.format)
}

func addOutputFlag(command *cobra.Command, format *render.Format) {
	*format = render.Text
	command.Flags().FuncP("output", "o", "`format`: text, json or yaml (default text)", func(text string) error {
		if *format = render.Format(strings.ToLower(text)); !slices.Contains([]render.Format{render.Text, render.JSON, render.YAML}, *format) {
			return errors.New("choose text, json or yaml")
		}
		return nil
	})
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

// add adds the flags of a command that takes TYPE[/NAME].
func (f *readFlags) add(command *cobra.Command) {
	f.addShared(command)
	command.Args = cobra.MaximumNArgs(2)
	command.ValidArgsFunction = cobra.NoFileCompletions
	flags := command.Flags()
	flags.BoolVar(&f.noIndex, "no-index", false, "read the log itself, even if an index is running")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 if the answer may be incomplete")
	f.selection.addForObjects(flags, &f.query)
}

// addMomentFlag adds a flag that takes a WHEN.
func addMomentFlag(flags *pflag.FlagSet, moment *history.Moment, name, usage string) {
	parse := history.ParseMoment
	if name == "until" {
		parse = history.ParseUntil
	}
	flags.Func(name, usage, func(text string) (err error) {
		*moment, err = parse(text, time.Now())
		return err
	})
}

// changeFlags are what tail and history share.
type changeFlags struct {
	readFlags
	patch   bool
	payload payload.Form
}

func (f *changeFlags) add(command *cobra.Command) {
	f.readFlags.add(command)
	flags := command.Flags()
	flags.BoolVarP(&f.patch, "patch", "p", false, "add a diff to each change")
	f.selection.addForChanges(flags, &f.query)
	addPayloadFlag(flags, &f.payload)
	command.PreRunE = func(*cobra.Command, []string) error {
		if f.payload == payload.Change && f.format == render.Text {
			return usagef("--payload change is a form of CloudEvent: add -o json")
		}
		return nil
	}
}
