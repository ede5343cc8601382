package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/typename"
	"github.com/decklog/decklog/replicator"
)

func (a *app) copiesCommand() *cobra.Command {
	var (
		replication           replicationFlags
		namespace, output     string
		allNamespaces, strict bool
	)
	command := &cobra.Command{
		Use:     "copies [TYPE[/NAME]]",
		GroupID: groupAdmin,
		Short:   "Show where each Secret and ConfigMap is copied to, and whether the copies are in step",
		Long: `Compares each source in the live cluster with its copies. TYPE/NAME is a source or
a copy. Give it the replicator's flags. It writes nothing, needs no NATS and
prints no value.`,
		Example: `  decklog copies secret/registry -n platform
  decklog copies --dialects reflector --strict`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			wanted, err := parseCopySelection(args)
			if err == nil {
				err = checkListFormat(output)
			}
			if err != nil {
				return err
			}
			if !allNamespaces {
				wanted.namespace = strings.TrimSpace(namespace)
			}
			config, err := a.replicatorConfig(&replication)
			if err != nil {
				return err
			}
			copies, err := replicator.Copies(command.Context(), config)
			if err != nil {
				return err
			}
			copies = slices.DeleteFunc(copies, func(c replicator.Copy) bool { return !wanted.has(c) })
			if len(copies) == 0 && wanted.name != "" {
				return fmt.Errorf("no %s named %q is a source or a copy: check the name, -n and --dialects", wanted.kind, wanted.name)
			}
			faults := 0
			for _, c := range copies {
				if c.Fault {
					faults++
				}
			}
			if output == "text" {
				err = printCopies(a.stdout, copies, faults)
			} else {
				err = printList(a.stdout, output, copies)
			}
			if err == nil && strict && faults > 0 {
				return fmt.Errorf("not every copy is in step: %d need attention", faults)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVarP(&namespace, "namespace", "n", "", "show only what is copied from or to this namespace (default all)")
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "show every namespace, whatever -n says")
	flags.StringVarP(&output, "output", "o", "text", "text, json or yaml")
	flags.BoolVar(&strict, "strict", false, "exit with status 1 unless every copy is in step")
	replication.addRuleFlags(flags)
	return command
}

// copySelection chooses copies by their source or their target. Empty fields choose all.
type copySelection struct{ kind, namespace, name string }

func parseCopySelection(args []string) (s copySelection, err error) {
	if len(args) == 0 {
		return s, nil
	}
	word, name, _ := strings.Cut(strings.TrimSpace(strings.Join(args, "/")), "/")
	kind := typename.Parse(word)
	s.name, s.kind = name, map[string]string{
		"secret": "Secret", "secrets": "Secret", "cm": "ConfigMap", "configmap": "ConfigMap", "configmaps": "ConfigMap",
	}[kind.Word]
	if s.kind == "" || !kind.AllowsGroup("") || strings.Contains(name, "/") {
		return s, usagef("%q is not secret/NAME or configmap/NAME: only these are copied, and the namespace goes in -n", strings.Join(args, " "))
	}
	return s, nil
}

func (s copySelection) has(c replicator.Copy) bool {
	matches := func(object string) bool {
		namespace, name, _ := strings.Cut(object, "/")
		return (s.namespace == "" || s.namespace == namespace) && (s.name == "" || s.name == name)
	}
	return (s.kind == "" || s.kind == c.Kind) && (matches(c.Source) || matches(c.Target))
}

func printCopies(out io.Writer, copies []replicator.Copy, faults int) error {
	if len(copies) == 0 {
		_, err := fmt.Fprintln(out, "No sources and no copies.")
		return err
	}
	rows, inStep := [][]string{{"SOURCE", "COPY", "STATE", "DETAIL"}}, 0
	for _, c := range copies {
		target := c.Target
		switch {
		case c.Context != "":
			target = strings.TrimSpace(target + " in context " + c.Context)
		case c.Pull:
			target += " (pulls)"
		case target == "":
			target = "-"
		}
		if c.State == "in-step" {
			inStep++
		}
		rows = append(rows, []string{c.Kind + " " + c.Source, target, strings.ReplaceAll(c.State, "-", " "), c.Message})
	}
	if err := render.Table(out, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "%d in step, %d need attention.\n", inStep, faults)
	return err
}
