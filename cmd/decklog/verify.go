package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/subjects"
)

func (a *app) verifyCommand() *cobra.Command {
	var path string
	reader := readFlags{allNamespaces: true}
	var keyFiles []string
	var format render.Format
	var trust evidence.Trust
	command := &cobra.Command{
		Use:     "verify [-f FILE] --public-key FILE",
		GroupID: groupEvidence,
		Short:   "Check the log, or an export, against its seals",
		Long: `Checks every sealed message, and names the first range that was altered, removed,
inserted or reordered. An export is checked offline. The exit status is 1 if there
is a fault, or no seal at all.

A log whose tail was cut off at a seal still verifies. To catch that, keep the
newest seal that this prints, and give it to a later run with --seal.`,
		Example: `  decklog verify --public-key decklog.key.pub
  decklog verify --public-key old.pub --public-key new.pub --seal "$(cat last-seal)"
  decklog verify -f shop.jsonl.gz --public-key decklog.key.pub`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, file := range keyFiles {
				found, err := keys.LoadPublic(file)
				if err != nil {
					return err
				}
				trust.Keys = append(trust.Keys, found...)
			}
			if command.Flags().Changed("file") && path == "" {
				return usagef("-f needs the name of an export")
			}
			console := render.NewConsole(a.stdout, a.stderr, false)
			report, err := a.verify(command.Context(), path, &reader, trust, console)
			if err == nil && format == render.Text {
				err = report.Print(console)
			} else if err == nil {
				err = (&render.Printer{Out: console, Format: format}).Document(report)
			}
			if err = cmp.Or(err, console.Close()); err != nil {
				return safeError{err}
			}
			if !report.Intact {
				return fmt.Errorf("verification failed: %s", report.Faults[0])
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVarP(&path, "file", "f", "", "check this export, or standard input for -, instead of the log")
	flags.StringArrayVar(&keyFiles, "public-key", nil, "`FILE` of one or more public keys to trust; repeat it after a rotation")
	flags.Func("seal", "a `SEAL` that an earlier verify printed, which must still be in the chain", func(text string) error {
		return trust.Anchor.UnmarshalText([]byte(text))
	})
	addOutputFlag(command, &format)
	reader.addInstallation(command)
	cobra.CheckErr(command.MarkFlagRequired("public-key"))
	return command
}

func (a *app) verify(ctx context.Context, path string, f *readFlags, trust evidence.Trust, console *render.Console) (*evidence.Report,
	error) {
	if path != "" {
		file, err := a.openExport(path, a.progress(console))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		report, err := evidence.VerifyExport(ctx, file, trust)
		return report, aboutExport(path, err)
	}
	js, err := a.dialReader(ctx, f)
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	a.noteOwner(ctx, js, console)
	return evidence.VerifyLog(ctx, js, subjects.Log(a.cluster), trust, a.progress(console))
}

func (a *app) progress(console *render.Console) evidence.Progress {
	if !isTerminal(a.stderr) {
		return nil
	}
	return console.ShowShare
}
