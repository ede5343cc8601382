package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

// Each step of the script fails unless its record arrives, so this is also a test of the whole product.
func TestTheDemoPlaysToItsEndAndLeavesNothing(t *testing.T) {
	binary, scratch := testenv.Binary(t), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	var out strings.Builder
	if err := play(t.Context(), &out, binary, false); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"kubectl annotate namespace NAME", "nginx:1.27 → nginx:1.28", "export KUBECONFIG=", "removed"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	for command, want := range map[string]string{"blame": `kubectl-set .*nginx:1.28 .*nginx:1.27`, "at": `web +0/3 .*nginx:1.28`} {
		_, after, _ := strings.Cut(out.String(), "$ decklog "+command+" ")
		if printed, _, _ := strings.Cut(after, "\n\n"); !regexp.MustCompile(want).MatchString(printed) {
			t.Errorf("%s printed no %q:\n%s", command, want, printed)
		}
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
