package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/core/keys"
)

func (a *app) keygenCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use:     "keygen -f FILE",
		GroupID: groupEvidence,
		Short:   "Make the key that digests Secret values and signs seals",
		Long: `Writes a private key to FILE, for collectors only (--key-file), and its public
half to FILE.pub, for whoever verifies the log. Existing files are never replaced.`,
		Example: "  decklog keygen -f decklog.key",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key := keys.Generate()
			if err := key.Save(path); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.stdout, "Wrote key %s to %s, and its public half to %s.pub\n", key.ID(), path, path)
			return err
		},
	}
	command.Flags().StringVarP(&path, "file", "f", "", "where to write the private key")
	cobra.CheckErr(command.MarkFlagRequired("file"))
	return command
}
