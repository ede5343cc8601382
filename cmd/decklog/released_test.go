package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var updateReleased = flag.Bool("update-released", false, "add today's names and flags to testdata/released")

// checkReleased fails for each line of a file that is not among today's facts. New facts pass.
func checkReleased(t *testing.T, path string, today []string) {
	t.Helper()
	stored, err := os.ReadFile(path)
	if err != nil || len(stored) == 0 {
		t.Fatalf("%s is missing or empty: %v", path, err)
	}
	for line := range strings.Lines(string(stored)) {
		if fact := strings.TrimSpace(line); !slices.Contains(today, fact) {
			t.Errorf("this was released, and is now gone or changed: %s", fact)
		}
	}
	if *updateReleased && !t.Failed() {
		slices.Sort(today)
		if err := os.WriteFile(path, []byte(strings.Join(slices.Compact(today), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestReleasedCommandsAndFlagsStay(t *testing.T) {
	root := (&app{stdout: io.Discard, stderr: io.Discard}).rootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	checkReleased(t, "testdata/released/commands.txt", commandFacts(root))
}

// commandFacts lists inherited flags too, so that a flag may move between a command and its parent.
func commandFacts(command *cobra.Command) []string {
	path := command.CommandPath()
	facts := []string{path}
	for _, alias := range command.Aliases {
		facts = append(facts, path+" has the alias "+alias)
	}
	describe := func(f *pflag.Flag) {
		name := path + " --" + f.Name
		facts = append(facts, fmt.Sprintf("%s %s, default %q", name, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			facts = append(facts, name+" has the shorthand -"+f.Shorthand)
		}
		if f.NoOptDefVal != "" {
			facts = append(facts, fmt.Sprintf("%s alone means %q", name, f.NoOptDefVal))
		}
	}
	command.LocalFlags().VisitAll(describe)
	command.InheritedFlags().VisitAll(describe)
	for _, child := range command.Commands() {
		facts = append(facts, commandFacts(child)...)
	}
	return facts
}
