package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

// TestTheDocumentedQuestions acts out the story of docs/audit.md, runs its commands in a shell, and compares their output.
func TestTheDocumentedQuestions(t *testing.T) {
	t.Parallel()
	rig := newAnswersRig(t)
	as := func(user, command string) {
		t.Helper()
		rig.plane.Kubectl(t, "", append([]string{"--token", rig.plane.Token(user), "-n", "shop"}, strings.Fields(command)...)...)
	}
	as("admin", "create namespace shop")
	as("admin", "annotate namespace shop watch-namespace=true")
	as("admin", "create serviceaccount default")
	rig.startCollector(t, "--cluster-scoped=clusterrolebindings")
	rig.await(t, "get serviceaccounts -n shop", "serviceaccount/default")
	as("alice", "create configmap settings --from-literal mode=fast")
	as("alice", "create deployment web --image web:1.4 --replicas 2")
	as("alice", "create secret generic db --from-literal user=shop --from-literal password=first")
	as("alice", "run worker --image worker:2")
	as("admin", `patch pod worker --subresource status -p {"status":{"podIP":"10.1.4.7"}}`)
	rig.await(t, "get cm/settings -n shop", "settings")
	rig.await(t, "get secret/db -n shop", "db")
	rig.await(t, "get deploy/web -n shop", "web")
	rig.await(t, "get pod/worker -n shop -o yaml", "10.1.4.7")
	rig.await(t, "get clusterrolebindings/people", "people")
	before := time.Now().Format(time.RFC3339Nano)
	for _, step := range [][3]string{
		{"bob", "set image deployment/web web=web:1.5", "web:1.4 → web:1.5"},
		{"alice", "scale deployment web --replicas 5", "2 → 5"},
		{"bob", `patch secret db -p {"stringData":{"password":"second"}}`, "data.password changed"},
		{"bob", "create clusterrolebinding oncall --clusterrole cluster-admin --user carol", "carol"},
		{"bob", "delete configmap settings", " deleted "},
	} {
		as(step[0], step[1])
		rig.await(t, "history -A", step[2])
	}
	testenv.Eventually(t, func() error {
		rig.decklog(t, "actors import "+rig.auditFile)
		if got := rig.decklog(t, "history cm -n shop --change deleted"); !strings.Contains(got.Stdout, "by bob") {
			return fmt.Errorf("the last change has no user yet: %+v", got)
		}
		return nil
	})

	bin, work := t.TempDir(), t.TempDir()
	testenv.Must(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "decklog")))
	testenv.Must(t, os.Symlink(testenv.Tool(t, "kubectl"), filepath.Join(bin, "kubectl")))
	env := append(testenv.Home(t), "PATH="+bin, "KUBECONFIG="+rig.plane.Kubeconfig, "DECKLOG_NATS_URL="+rig.nats.URL)
	times := strings.NewReplacer(`"2026-12-22 14:00"`, before, "03:12", before)
	page, err := os.ReadFile("../../../docs/audit.md")
	testenv.Must(t, err)
	examples := regexp.MustCompile("(?m)^\\$ (.*)\n((?:[^$`].*\n)*)").FindAllStringSubmatch(string(page), -1)
	if len(examples) < 10 {
		t.Fatalf("found only %d commands", len(examples))
	}
	for _, example := range examples {
		shell := testenv.Start(t, "/bin/sh", []string{"-c", "cd " + work + " && " + times.Replace(example[1])}, env...)
		want := strings.ReplaceAll(regexp.QuoteMeta(steady(example[2])), `\.\.\.`+"\n", `(?s:.*)`)
		status := shell.Wait()
		asDocumented := regexp.MustCompile("^" + want + "$").MatchString(steady(shell.Stdout()))
		if status != 0 || strings.Contains(shell.Stderr(), "warning") || !asDocumented {
			t.Errorf("%s: status %d\n%s%s", example[1], status, shell.Stdout(), shell.Stderr())
		}
	}
}

var unsteady = regexp.MustCompile(`(?m)\d{4}-\d\d-\d\d \d\d:\d\d:\d\d( +(seq:)?(\d+[smhd]?)+ )?| +`)

// steady leaves out what differs from run to run: times, the sequence or duration after each, and the columns' widths.
func steady(output string) string { return unsteady.ReplaceAllString(output, "") }
