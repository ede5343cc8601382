package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var updateReference = flag.Bool("update-reference", false, "write docs/commands.md")

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	root := (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand()
	var page strings.Builder
	page.WriteString(`# Commands

<!-- Written by "make reference" from the commands themselves. -->

Every flag can also be set as ` + "`DECKLOG_<FLAG>`, such as `DECKLOG_NATS_URL`" + `. The exit status is 0 for done, 1 for failed and 2 for wrong usage. A command that Ctrl-C or SIGTERM cuts short has failed; for the services and tail, that is the normal way to stop. ` + "`decklog completion SHELL`" + ` prints a completion script.

## Flags of every command
`)
	describeFlags(&page, root.PersistentFlags())
	describeCommands(&page, root)

	if *updateReference {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != page.String() {
		t.Errorf("docs/commands.md is out of date (%v): run make reference", err)
	}
}

func describeCommands(page *strings.Builder, parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if command.Runnable() && !command.Hidden {
			fmt.Fprintf(page, "\n## %s\n\n%s.\n\n```\n%s\n", command.CommandPath(), command.Short, command.UseLine())
			for _, text := range []string{command.Long, command.Example} {
				if text != "" {
					fmt.Fprintf(page, "\n%s\n", text)
				}
			}
			page.WriteString("```\n")
			describeFlags(page, command.LocalFlags())
		}
		describeCommands(page, command)
	}
}

func describeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	if flags.HasAvailableFlags() {
		fmt.Fprintf(page, "\n```\n%s```\n", flags.FlagUsagesWrapped(110))
	}
}
