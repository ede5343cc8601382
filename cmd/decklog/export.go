package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/cli/render"
)

func (a *app) exportCommand() *cobra.Command {
	var f readFlags
	var path string
	var exporter evidence.Exporter
	command := &cobra.Command{
		Use:     "export [TYPE...] -f FILE",
		GroupID: groupEvidence,
		Short:   "Write a namespace's history to a file that verifies offline",
		Long: `Writes the records between --since and --until to a compressed file, with the state
at the window's start, its gaps, its actors and the seals. 'verify -f' checks the
file, and history, get and diff read it with -f. An existing file is never replaced.
With TYPEs, it has of other kinds only their objects' names and when they changed.

` + whenHelp + `

Without -n or -A, the namespace is the kube context's if that is recorded, and
otherwise every namespace.`,
		Example: `  decklog export -n shop --since 2026-10-01 --until 2026-12-31 -f shop-q4.jsonl.gz
  decklog export roles rolebindings -n shop -f access.jsonl.gz
  decklog export -A -f everything.jsonl.gz`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			types := strings.Join(args, ",")
			if strings.Contains(types, "/") {
				return usagef("an export holds whole kinds: give TYPEs with no NAME, such as roles rolebindings")
			}
			if path == "" || path == "-" && isTerminal(a.stdout) {
				return usagef("-f needs a file name, or - with standard output redirected")
			}
			// The index is not evidence.
			f.noIndex = true
			ctx := command.Context()
			return a.readObjects(ctx, &f, []string{types}, func(r *reading) error {
				warnings, err := r.checkExport(ctx)
				if err != nil {
					return err
				}
				defer r.warn(warnings)
				exporter.JetStream, exporter.Log = r.source.(history.Stream).JetStream, r.source.Log()
				exporter.Scope = evidence.Scope{
					Namespace: r.query.Namespace, Kinds: r.query.Kinds,
					Since: evidence.Bound(r.query.Since), Until: evidence.Bound(r.query.Until),
				}
				exporter.Progress = a.progress(r.console)
				exported, err := a.writeExport(ctx, &exporter, path)
				if err != nil {
					return err
				}
				r.console.Note("Wrote %d records to %s: %s.", exported.Records, path, exporter.Scope)
				if !exported.Report.Consistent() {
					return fmt.Errorf("the file was written, but does not verify: %s; run `decklog verify` on the log", exported.Report.Faults[0])
				}
				warnUnsealed(r.console, exported.Report)
				if exported.LeftOut > 0 {
					r.console.Warn(history.Warning{Text: fmt.Sprintf("the newest %d records were left out, as no collector has sealed them; --unsealed takes them in, at the cost of the proof", exported.LeftOut)})
				}
				return nil
			})
		},
	}
	flags := command.Flags()
	flags.StringVarP(&path, "file", "f", "", "where to write the export, or - for standard output")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "namespace to export")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "export every namespace")
	addMomentFlag(flags, &f.query.Since, "since", "start at `WHEN` (default the first record)")
	addMomentFlag(flags, &f.query.Until, "until", "end at `WHEN` (default now)")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 if the export may be incomplete")
	flags.BoolVar(&exporter.Unsealed, "unsealed", false, "take in records that no seal covers yet; the file then does not verify")
	flags.DurationVar(&exporter.Patience, "seal-wait", 15*time.Second, "how long to wait for the newest records to be sealed")
	f.addInstallation(command)
	cobra.CheckErr(command.MarkFlagRequired("file"))
	command.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	return command
}

// checkExport first has the collectors vouch for the present. Whoever reads the file cannot ask them.
func (r *reading) checkExport(ctx context.Context) ([]history.Warning, error) {
	if now := time.Now(); r.query.Until.IsZero() || r.query.Until.Time.After(now) {
		if _, err := r.log.CheckState(ctx, r.query, history.Moment{Time: now}); err != nil {
			return nil, err
		}
	}
	return r.log.Check(ctx, r.query)
}

// writeExport leaves a whole file or none.
func (a *app) writeExport(ctx context.Context, exporter *evidence.Exporter, path string) (exported evidence.Exported, err error) {
	var file *os.File
	if path == "-" {
		file, err = os.CreateTemp("", "decklog-export-")
	} else if file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); errors.Is(err, fs.ErrExist) {
		return exported, fmt.Errorf("%s already exists, and may be evidence: choose another file name", path)
	}
	if err != nil {
		return exported, fmt.Errorf("cannot write the export: %w", err)
	}
	if exported, err = exporter.Export(ctx, file); err == nil && path == "-" {
		_, err = io.Copy(a.stdout, io.NewSectionReader(file, 0, 1<<62))
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil || path == "-" {
		err = errors.Join(err, os.Remove(file.Name()))
	}
	return exported, err
}

func warnUnsealed(console *render.Console, report *evidence.Report) {
	switch {
	case !report.Consistent():
		console.Warn(history.Warning{Text: "the file does not match its seals: " + report.Faults[0].String()})
	case report.Seals == 0:
		console.Warn(history.Warning{Text: "the log had no seals, so the file proves nothing; collectors seal only with --key-file"})
	case report.Unsealed > 0:
		console.Warn(history.Warning{Text: fmt.Sprintf("no seal covers the file's last %d messages, so it does not verify", report.Unsealed)})
	}
}
