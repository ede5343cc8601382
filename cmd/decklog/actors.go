package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/audit/actors"
	"github.com/decklog/decklog/subjects"
)

// skipsShown is how many unreadable lines of one file are named.
const skipsShown = 5

func (a *app) actorsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "actors",
		GroupID: groupAdmin,
		Short:   "Tell the log who made its changes",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return usagef("give a subcommand: import") },
	}
	command.AddCommand(a.actorsImportCommand())
	return command
}

func (a *app) actorsImportCommand() *cobra.Command {
	var files []string
	var keepLeases bool
	command := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Read who made each change from Kubernetes audit logs",
		Long: `Reads audit logs as JSON lines, plain, gzipped or as CloudWatch exports them, and
stores who wrote to recorded namespaces. With no FILE, or -, it reads standard input.
Bodies are never stored, and importing twice adds nothing.`,
		Example: `  decklog actors import /var/log/kubernetes/audit*.log*
  aws logs filter-log-events --log-group-name /aws/eks/prod/cluster \
    --log-stream-name-prefix kube-apiserver-audit | decklog actors import`,
		RunE: func(command *cobra.Command, args []string) error {
			if files = append(files, args...); len(files) == 0 {
				if stdin, ok := a.stdin.source.(*os.File); ok && isTerminal(stdin) {
					return usagef("name an audit log, or pipe one in")
				}
				files = []string{"-"}
			}
			return a.importActors(command.Context(), files, keepLeases)
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "audit log to read, the same as FILE")
	command.Flags().BoolVar(&keepLeases, "keep-heartbeats", false, "also store who updated Leases")
	return command
}

func (a *app) importActors(ctx context.Context, files []string, keepLeases bool) error {
	js, err := a.dialNATS()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	importer, err := actors.NewImporter(ctx, js, subjects.Log(a.cluster), keepLeases)
	if err != nil {
		return err
	}
	var failures []error
	for _, file := range files {
		err := a.importFile(ctx, importer, file)
		if _, fatal := errors.AsType[*actors.StoreError](err); fatal || ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	t := importer.Tally
	fmt.Fprintf(a.stdout, "%d audit events: %d actors added, %d already there, %d outside what is recorded\n", t.Events, t.Added, t.Known, t.Unrecorded)
	if t.Unreadable > 0 {
		failures = append(failures, fmt.Errorf("unreadable entries: %d. The rest is imported. Audit logs must be JSON (--audit-log-format=json)", t.Unreadable))
	}
	return errors.Join(append(failures, importer.Finish(ctx))...)
}

func (a *app) importFile(ctx context.Context, importer *actors.Importer, name string) error {
	var in io.Reader = a.stdin
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder: name the files in it, as %[1]s/* does", name)
		}
		in = file
	}
	skips := 0
	err := importer.Import(ctx, in, func(line int, err error) {
		if skips++; skips <= skipsShown {
			fmt.Fprintf(a.stderr, "%s, line %d: skipped: %v\n", name, line, err)
		}
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
