package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/audit/actors"
	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/subjects"
)

// skipsShown is how many unreadable entries of one file are named.
const skipsShown = 20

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
	var options actors.ImportOptions
	command := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Read who made each change from Kubernetes audit logs",
		Long: `Reads audit logs as API servers, GKE, AKS and EKS give them, plain or gzipped, and
stores who wrote to recorded namespaces. With no FILE, or -, it reads standard input.
Bodies are never stored, and importing twice adds nothing.`,
		Example: `  decklog actors import /var/log/kubernetes/audit*.log*
  gcloud logging read resource.type=k8s_cluster --format=json | decklog actors import --from-cluster prod
  aws logs filter-log-events --log-group-name /aws/eks/prod/cluster \
    --log-stream-name-prefix kube-apiserver-audit | decklog actors import`,
		RunE: func(command *cobra.Command, args []string) error {
			if files = append(files, args...); len(files) == 0 {
				if stdin, ok := a.stdin.source.(*os.File); ok && isTerminal(stdin) {
					return usagef("name an audit log, or pipe one in")
				}
				files = []string{"-"}
			}
			return a.importActors(command.Context(), files, options)
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "audit log to read, the same as FILE")
	command.Flags().BoolVar(&options.KeepLeases, "keep-heartbeats", false, "also store who updated Leases")
	command.Flags().StringVar(&options.FromCluster, "from-cluster", "", "the cloud's `name` of the cluster to take from logs that hold several")
	return command
}

func (a *app) importActors(ctx context.Context, files []string, options actors.ImportOptions) error {
	js, err := a.dialNATS()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	var importer *actors.Importer
	progress := &importProgress{out: a.stderr, last: time.Now()}
	defer progress.clear()
	options.Progress = func() { progress.show(importer.Tally.Events, importer.Tally.Added) }
	if importer, err = actors.NewImporter(ctx, js, subjects.Log(a.cluster), options); err != nil {
		return err
	}
	defer importer.Close()
	var failures []error
	for _, file := range files {
		err := a.importFile(ctx, importer, file, progress)
		if _, fatal := errors.AsType[*actors.StoreError](err); fatal || ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	progress.begin("storing", 0)
	cluster, err := importer.Finish(ctx)
	if err != nil {
		return errors.Join(append(failures, err)...)
	}
	progress.begin("counting the changes that gained a name", 0)
	gained, complete, err := importer.Gained(ctx)
	progress.clear()

	t := importer.Tally
	if cluster != "" {
		cluster = " of " + cluster
	}
	fmt.Fprintf(a.stdout, "%d audit events%s: %d actors added, %d already there, %d outside what is recorded\n",
		t.Events, cluster, t.Added, t.Known, t.Unrecorded)
	if t.OtherClusters+t.OtherLogs > 0 {
		fmt.Fprintf(a.stdout, "passed over: %d events of other clusters, %d entries of other logs\n", t.OtherClusters, t.OtherLogs)
	}
	if !complete {
		fmt.Fprint(a.stdout, "at least ")
	}
	fmt.Fprintf(a.stdout, "%d changes gained a name\n", gained)
	switch {
	case t.Events == 0 && t.Unreadable+t.OtherLogs > 0:
		failures = append(failures, fmt.Errorf("nothing was imported: none of the %d entries is a usable Kubernetes audit event; "+
			"docs/actors.md lists the forms that are read", t.Unreadable+t.OtherLogs))
	case t.Unreadable > 0:
		failures = append(failures, fmt.Errorf("unreadable entries: %d. The rest is imported", t.Unreadable))
	}
	return errors.Join(append(failures, err)...)
}

func (a *app) importFile(ctx context.Context, importer *actors.Importer, name string, progress *importProgress) error {
	var in io.Reader = a.stdin
	var size int64
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a folder: name the files in it, as `find %[1]s -type f -exec decklog actors import {} +` does", name)
		}
		in, size = file, info.Size()
	}
	progress.begin(name, size)
	skips := 0
	err := importer.Import(ctx, io.TeeReader(in, progress), func(at auditlog.Place, fault error) {
		if skips++; skips <= skipsShown {
			progress.clear()
			fmt.Fprintf(a.stderr, "%s, %s: skipped: %v\n", name, at, fault)
		}
	})
	if skips > skipsShown {
		progress.clear()
		fmt.Fprintf(a.stderr, "%s: skipped %d more\n", name, skips-skipsShown)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
