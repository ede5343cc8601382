package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/record"
)

const whenHelp = `WHEN is RFC 3339, a local "2026-12-25 14:30", a date, an age (90m, 3d, "2h ago")
or seq:1234. A date is local, and --until includes all of that day.`

const selectionHelp = `TYPE is spelled as kubectl takes it. Without -n or -A, the namespace is the kube
context's if that is recorded, and otherwise every namespace.

If the answer may be incomplete, standard error says why.`

// readFlags are what the commands that read the log share.
type readFlags struct {
	namespace     string
	allNamespaces bool
	format        render.Format
	strict        bool
	consumerName  string
	noIndex       bool
	export        exportFlags
	// live is for a command that waits for new records.
	live  bool
	query history.Query
}

func (f *readFlags) addShared(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "", "namespace to read")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "read every namespace")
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
	flags.FuncP("selector", "l", "label `selector`, such as app=web,tier!=db", func(text string) error {
		selector, err := labels.Parse(text)
		f.query.Labels = func(set map[string]string) bool { return selector.Matches(labels.Set(set)) }
		return err
	})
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
	patch, ignoreStatus bool
}

func (f *changeFlags) add(command *cobra.Command) {
	f.readFlags.add(command)
	flags := command.Flags()
	flags.BoolVarP(&f.patch, "patch", "p", false, "add a diff to each change")
	flags.BoolVar(&f.ignoreStatus, "ignore-status", false, "leave out updates that change only the status")
	flags.StringVar(&f.query.User, "user", "", "only changes known to be made by this user")
	flags.Func("change", "only these `types`: created, updated, deleted, snapshot, started, stopped", func(text string) error {
		types := []record.Type{record.Created, record.Updated, record.Deleted, record.Snapshot, record.Started, record.Stopped}
		for word := range strings.SplitSeq(strings.ToLower(text), ",") {
			word = strings.TrimSpace(word)
			i := slices.IndexFunc(types, func(t record.Type) bool { return string(t) == word || string(t) == word+"d" })
			if i < 0 {
				return errors.New("choose from created, updated, deleted, snapshot, started and stopped")
			}
			f.query.Types = append(f.query.Types, types[i])
		}
		return nil
	})
}
