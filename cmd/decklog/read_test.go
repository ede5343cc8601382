package main

import (
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// shopLog returns a log whose records have these sequences:
//
//	1 shop starts    2-4 web is created, scaled, reported ready    5-6 a Secret changes
//	7-8 a ConfigMap is created and deleted    9 a gap    10 a heartbeat
func shopLog(t *testing.T) (*testlog.Writer, *testenv.NATS) {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Namespace(record.Started, "shop")
	const web = `"metadata":{"labels":{"app":"web"}},`
	w.Put(record.Created, "shop/deployments.apps/web", web+`"spec":{"replicas":9007199254740992}`)
	w.Put(record.Updated, "shop/deployments.apps/web", web+`"spec":{"replicas":9007199254740993}`)
	w.Put(record.Updated, "shop/deployments.apps/web", web+`"spec":{"replicas":9007199254740993},"status":{"ready":1}`)
	w.Put(record.Created, "shop/secrets/db", `"data":{"user":"hmac-sha256:01:aa","password":"hmac-sha256:01:bb"}`)
	w.Put(record.Updated, "shop/secrets/db", `"data":{"user":"hmac-sha256:01:aa","password":"hmac-sha256:01:cc"}`)
	w.Put(record.Created, "shop/configmaps/odd\x1b[2J", `"data":{"text":"\u001b[2J\u009b\u202e"}`)
	w.Put(record.Deleted, "shop/configmaps/odd\x1b[2J", `"data":{"text":"\u001b[2J\u009b\u202e"}`)
	w.Outage(record.Gap, time.Hour, "secrets")
	w.Alive("one")
	return w, server
}

func TestReadCommands(t *testing.T) {
	w, server := shopLog(t)
	_, err := streams.Setup(t.Context(), server.Connect(t), "default", streams.Changes{MaxBytes: new(int64(1 << 30))})
	testenv.Must(t, err)
	// Each list has what the output must hold, and after a "!" what it must not.
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr []string
	}{
		{"history deploy/web -n shop --strict", 0, []string{"seq:2", "created", "deployment.apps/web  spec.replicas: 9007199254740992 → 9007199254740993", "status.ready"}, []string{"!warning"}},
		{"replay deploy web --since seq:3 -p --ignore-status", 0, []string{"shop", "-  replicas: 9007199254740992\n+  replicas: 9007199254740993\n", "!seq:2", "!seq:4"}, nil},
		{"history -n shop", 0, []string{"data.password changed", "!data.user", "!hmac", `odd\x1b[2J`}, []string{"warning: gap from", "secrets may be missing"}},
		{"history -n shop --strict -p", 1, []string{"seq:8"}, []string{"--strict"}},
		{"history -A --change deleted -o json", 0, []string{`"sequence":"00000000000000000008"`, `"data":{"apiVersion"`, "!created"}, nil},
		{"history -n shop -l app=web --until seq:2 -o yaml", 0, []string{"---\n", "type: io.decklog.v1.created", "!started", "!updated"}, nil},
		{"history pods -n shop", 0, []string{"!seq"}, []string{"No records found in namespace shop"}},
		{"get -n shop", 0, []string{"NAME", "deployment.apps/web", "secret/db", "!configmap"}, []string{"!warning"}},
		{"get -n shop --at seq:7 -o json", 0, []string{`"kind": "List"`, `"replicas": 9007199254740993`, `\u009b`}, nil},
		{"get deploy/web -n shop --at seq:2 -o yaml", 0, []string{"replicas: 9007199254740992", "!List"}, nil},
		{"get pods -n shop -o yaml", 0, []string{"items: []"}, []string{"No objects"}},
		{"get ns/shop", 0, []string{"namespace/shop"}, nil},
		{"get -n shop --at 3d --strict", 1, nil, []string{"began only at"}},
		{"get cm/odd\x1b[2J -n shop", 1, nil, []string{"was deleted at", "--last"}},
		{"get cm/odd\x1b[2J -n shop --last --clean", 0, []string{"kind: Configmap", "!uid", "!resourceVersion"}, nil},
		{"get secret/db -n shop --clean", 1, []string{"!Secret"}, []string{"redacted", "data.password"}},
		{"diff -n shop --since seq:5 --until seq:7", 0, []string{"# data.password changed", "!# data.user", "--- /dev/null", "+++ b/shop/secret/db", "!deployment"}, []string{"!warning"}},
		{"diff deploy -n shop --since seq:3 --ignore-status", 0, []string{"!deployment"}, []string{"No differences"}},
		{"diff deploy -n shop --since seq:2 -o json", 0, []string{`{"path":"spec.replicas","before":9007199254740992,"after":9007199254740993}`}, nil},
		{"status --strict", 0, []string{"one (test) is running", "shop: recorded since", "secrets may be missing", "days left"}, nil},
		{"status -o json", 0, []string{`"daysLeft"`, `"cause": "gap"`}, nil},
		{"tail secrets -n shop --since seq:1 --strict", 1, nil, []string{"warning: gap"}},
		{"get deploymnt -n shop", 1, nil, []string{"did you mean deployments.apps"}},
		{"get -n shpo", 1, nil, []string{"did you mean shop"}},
		{"status --cluster-name prod", 1, nil, []string{"no stream DECKLOG_LOG_prod"}},
		{"get --at 03/04/2026", 2, nil, []string{"ambiguous", "RFC 3339"}},
		{"history --since 1h --until 2h", 2, nil, []string{"is after --until"}},
		{"history --change renamed", 2, nil, []string{"choose from"}},
		{"get -o xml", 2, nil, []string{"text, json or yaml"}},
		{"get deploy/", 2, nil, []string{"TYPE/NAME"}},
		{"diff", 2, nil, []string{"since"}},
	} {
		var stdout, stderr strings.Builder
		args := append(strings.Fields("decklog "+c.args), "--nats-url", server.URL, "--kubeconfig", os.DevNull)
		status := execute(t.Context(), args, nil, &stdout, &stderr)
		ok := status == c.status && holds(stdout.String(), c.stdout) && holds(stderr.String(), c.stderr)
		if raw := func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }; !ok || strings.ContainsFunc(stdout.String()+stderr.String(), raw) {
			t.Errorf("%q: status %d, want %d with %q and %q\n%s\n%s", c.args, status, c.status, c.stdout, c.stderr, &stdout, &stderr)
		}
	}
	wantNoConsumers(t, w)
}

func TestStatusCountsTheAccountsLimit(t *testing.T) {
	server := testenv.NewNATS(t, `accounts {A {jetstream {max_file: 100000}, users: [{user: admin, password: a}, {user: auditor, password: a, permissions {publish {deny: "$JS.API.INFO"}}}]}}`)
	w := testlog.New(t, server.Connect(t, nats.UserInfo("admin", "a")), "default")
	w.Alive("one")
	want := func(user string, status int, texts ...string) {
		t.Helper()
		var output strings.Builder
		args := []string{"decklog", "status", "--strict", "--nats-url", "nats://" + user + ":a@" + server.Address}
		if got := execute(t.Context(), args, nil, &output, &output); got != status || !holds(output.String(), texts) {
			t.Errorf("%s: status %d, want %d with %q\n%s", user, got, status, texts, &output)
		}
	}
	want("admin", 0, "the NATS account has room for 97.", "days left")
	want("auditor", 0, "cannot see the NATS account's limit", "!days left")
	w.Put(record.Created, "shop/configmaps/a", `"data":{"v":"`+strings.Repeat("x", 90_000)+`"}`)
	want("admin", 1, "FULL", "raise the NATS account's storage limit")
}

func holds(output string, wanted []string) bool {
	for _, want := range wanted {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(output, text) == absent {
			return false
		}
	}
	return true
}

func wantNoConsumers(t *testing.T, w *testlog.Writer) {
	t.Helper()
	info, err := w.Stream.Info(t.Context())
	testenv.Must(t, err)
	if info.State.Consumers != 0 {
		t.Errorf("%d consumers were left behind", info.State.Consumers)
	}
}

func TestTailShowsNewChangesAndGapsAndStopsCleanly(t *testing.T) {
	w, server := shopLog(t)
	tail := testenv.StartDecklog(t, "tail", "-n", "shop", "--nats-url", server.URL)
	tail.AwaitOutput(t, "Following")
	w.Now = time.Now()
	w.Put(record.Updated, "shop/deployments.apps/web", `"spec":{"replicas":2}`)
	w.Outage(record.Gap, time.Minute, "pods")
	tail.AwaitOutput(t, "spec.replicas: 9007199254740993 → 2")
	tail.AwaitOutput(t, "changes to pods may be missing")
	if status := tail.Stop(); status != 0 || strings.Count(tail.Stdout(), "\n") != 1 || strings.Contains(tail.Stderr(), "secrets") {
		t.Errorf("status %d\n%s\n%s", status, tail.Stdout(), tail.Stderr())
	}
	wantNoConsumers(t, w)
}
