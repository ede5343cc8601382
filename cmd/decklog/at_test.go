package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestAtCommand(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	cover := func(kind, name, version string, state record.CoverageState, reason string) {
		w.Cover(record.Coverage{Kind: testlog.Kind(kind), KindName: name, Version: version, State: state, Reason: reason,
			Custom: name == "Kettle"})
	}
	cover("namespaces", "Namespace", "v1", record.Covered, "")
	cover("configmaps", "Configmap", "v1", record.Covered, "")
	cover("services", "Service", "v1", record.Covered, "")
	cover("pods", "Pod", "v1", record.Covered, "")
	cover("kettles.example.com", "Kettle", "v1", record.Covered, "")
	cover("events", "Event", "v1", record.Excluded, "only with --events")
	beforeStart := w.Now
	w.Now = w.Now.Add(time.Hour)
	w.Start("shop")
	w.Put(record.Created, "shop/kettles.example.com/tin", "")
	w.Put(record.Created, "shop/pods/web", `"spec":{"containers":"hmac-sha256:01:aa"}`)
	settings := w.Record(record.Created, "shop/configmaps/settings", "")
	created := `"metadata":{"creationTimestamp":"` + w.Now.Add(-5*time.Hour).UTC().Format(time.RFC3339) + `",`
	settings.Data = []byte(strings.Replace(string(settings.Data), `"metadata":{`, created, 1))
	settings = w.Store(settings)
	w.Now = w.Now.Add(time.Hour)
	from, _ := w.Outage(record.Gap, time.Hour, "configmaps")
	cover("kettles.example.com", "Kettle", "v2", record.Covered, "")
	w.Now = w.Now.Add(time.Hour)
	w.Cursor("namespaces", "configmaps", "services", "pods", "kettles.example.com")
	w.Stop()

	// The scanner is kubectl under another name, which client-go sends as the User-Agent. It hides its errors.
	scanner := filepath.Join(t.TempDir(), "scanner")
	testenv.Must(t, os.Symlink(testenv.Tool(t, "kubectl"), scanner))
	testenv.Must(t, os.WriteFile(scanner+".sh", []byte(scanner+` "$@" 2>/dev/null || true`), 0o600))

	stamp := func(t time.Time) string { return t.Format(time.RFC3339) }
	words := strings.NewReplacer("kubectl", testenv.Tool(t, "kubectl"), "CREATED", fmt.Sprint("seq:", settings.Sequence),
		"BEFORE", stamp(beforeStart), "GAP", stamp(from.Add(time.Minute)), "LATER", stamp(w.Now.Add(-time.Minute)),
		"SCANNER", "sh "+scanner+".sh")
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"CREATED --strict -- kubectl get configmaps", 0, "settings   0      5h\n", ""},
		{"CREATED -- kubectl get pods --no-headers", 0, "web   <unknown>", ""},
		{"CREATED -- kubectl get kettles -o jsonpath={.items[0].apiVersion}", 0, "example.com/v1", ""},
		{"LATER -- kubectl get kettles", 0, "tin", "recorded as example.com/v1, and are not converted to example.com/v2"},
		{"GAP -- kubectl get configmaps", 0, "settings", "Warning: gap from"},
		{"GAP --strict -- kubectl get configmaps", 1, "settings", "--strict"},
		{"GAP -- kubectl describe namespace/shop", 1, "", "were not recorded"},
		{"CREATED -- kubectl describe kettle tin", 0, "tin", "Warning: events were not recorded"},
		{"CREATED -- kubectl auth can-i list events", 1, "no - events were not recorded", ""},
		{"CREATED -- kubectl auth can-i list pods -n shpo", 1, "no - pods were not recorded", ""},
		{"BEFORE -- kubectl auth can-i list pods", 1, "began only at", ""},
		{"CREATED -- kubectl auth whoami", 1, "", "it has no users"},
		{"BEFORE -- kubectl get pods -A", 1, "", "pods were not recorded at that moment"},
		{"LATER -- kubectl get services -A", 0, "", "No resources found"},
		// A client that is not kubectl may drop a refusal, and go on.
		{"CREATED --strict -- SCANNER get events", 1, "", "warning: events were not recorded"},
		{"CREATED -- SCANNER auth can-i list events", 0, "no", "warning: events were not recorded"},
		{"CREATED --strict -- SCANNER auth can-i list nodes", 0, "no", ""},
		{"CREATED -- kubectl auth can-i watch pods", 0, "yes", ""},
		{"BEFORE -- kubectl get configmaps", 1, "", "began only at"},
		{"2 h ago -- sh -c exit$IFS$((6*7))", 42, "", ""},
		{"2h -- no-such-program", 127, "", "cannot run the command"},
		{"2h kubectl get pods", 2, "", "a command goes after --"},
		{"2h kubectl get pods -o wide", 2, "", "a command goes after --"},
		{"-- kubectl get pods", 2, "", "give a moment"},
		{"03/04/2026 -- true", 2, "", "ambiguous"},
		{"2999-01-01 -- true", 1, "", "has not come yet"},
		{"2h -n shpo -- true", 1, "", "did you mean shop"},
	} {
		got := testenv.Decklog(t, append([]string{"at", "--nats-url", server.URL}, strings.Fields(words.Replace(c.args))...)...)
		if got.Status != c.status || !strings.Contains(got.Stdout, c.stdout) || !strings.Contains(got.Stderr, c.stderr) ||
			c.stderr == "" && got.Stderr != "" {
			t.Errorf("at %s: %+v", c.args, got)
		}
	}

	t.Run("k9s starts in every namespace if it would otherwise start in one that is not recorded", func(t *testing.T) {
		k9s := filepath.Join(t.TempDir(), "k9s")
		testenv.Must(t, os.Symlink("/bin/echo", k9s))
		w.Start("bank")
		for flag, want := range map[string]string{"--namespace=": "--all-namespaces\n", "--namespace=shop": "\n"} {
			if got := testenv.Decklog(t, "at", "2h", flag, "--nats-url", server.URL, "--", k9s); got.Stdout != want {
				t.Errorf("with %s: %+v", flag, got)
			}
		}
	})
	t.Run("the command gets signals, and no way to the live cluster", func(t *testing.T) {
		script := `echo "up:$KUBERNETES_SERVICE_HOST:"; exec sleep 100`
		process := testenv.Start(t, testenv.Binary(t), []string{"at", "2h", "--nats-url", server.URL, "--", "sh", "-c", script},
			append(testenv.Home(t), "KUBERNETES_SERVICE_HOST=127.0.0.1")...)
		process.AwaitOutput(t, "up::")
		if status := process.Stop(); status != 128+int(syscall.SIGTERM) {
			t.Errorf("status %d: %s", status, process.Stderr())
		}
	})
}
