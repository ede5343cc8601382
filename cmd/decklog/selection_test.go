package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// teamLog returns a log whose records have these sequences. The name of each user follows in a record of its own.
//
//	2 alice creates web-a    4 bob scales it to 5    6 a controller reports it ready    8 bob creates api
//	10 alice scales web-a to 1    12 bob deletes api    14 an owned Pod    15-16 two Roles    17 a gap in Roles
func teamLog(t *testing.T) *testenv.NATS {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Namespace(record.Started, "shop")
	const web, api = "shop/deployments.apps/web-a", "shop/deployments.apps/api"
	w.By("alice", w.Put(record.Created, web, `"spec":{"replicas":2,"note":"=1+1"}`))
	w.By("bob", w.Put(record.Updated, web, `"spec":{"replicas":5,"note":"=1+1"}`))
	w.By("system:controller", w.Put(record.Updated, web, `"spec":{"replicas":5,"note":"=1+1"},"status":{"ready":5}`))
	w.By("bob", w.Put(record.Created, api, `"spec":{"replicas":7}`))
	w.By("alice", w.Put(record.Updated, web, `"spec":{"replicas":1,"note":"=1+1"},"status":{"ready":5}`))
	w.By("bob", w.Put(record.Deleted, api, `"spec":{"replicas":7}`))
	w.Put(record.Created, "shop/pods/web-a-1", `"metadata":{"ownerReferences":[{"name":"web-a","controller":true}]}`)
	w.Put(record.Created, "shop/roles.rbac.authorization.k8s.io/*", "")
	w.Put(record.Created, "shop/roles.rbac.authorization.k8s.io/reader", `"rules":[`+strings.Repeat("1,", 2000)+`1]`)
	w.Outage(record.Gap, time.Hour, "roles.rbac.authorization.k8s.io")
	w.Alive("one")
	return server
}

// commandCase is a command line whose words are parted by " | " or, before the first of those, by spaces.
// Each list has what the output must hold, and after a "!" what it must not.
type commandCase struct {
	args           string
	status         int
	stdout, stderr []string
}

func runCases(t *testing.T, server *testenv.NATS, cases []commandCase) {
	t.Helper()
	for _, c := range cases {
		var stdout, stderr strings.Builder
		words := strings.Split(c.args, " | ")
		args := append(strings.Fields("decklog "+words[0]), words[1:]...)
		status := execute(t.Context(), append(args, "--nats-url", server.URL, "--kubeconfig", os.DevNull), nil, &stdout, &stderr)
		if status != c.status || !holds(stdout.String(), c.stdout) || !holds(stderr.String(), c.stderr) {
			t.Errorf("%q: status %d, want %d with %q and %q\n%s\n%s", c.args, status, c.status, c.stdout, c.stderr, &stdout, &stderr)
		}
	}
}

func TestSelectionFlags(t *testing.T) {
	runCases(t, teamLog(t), []commandCase{
		{"history deploy --strict --where object.spec.replicas>oldObject.spec.replicas", 0,
			[]string{"seq:4", "!seq:2", "!seq:10"}, []string{"!note"}},
		{"history deploy --where object.spec.replicas>4 --where user=='bob'", 0, []string{"seq:4", "seq:8", "seq:12", "!seq:6"}, nil},
		{"history deploy --strict --where object.spec.replics>4", 0, []string{"!seq"}, []string{"no object had the field spec.replics"}},
		{"history deploy --strict --where object.spec.replicas>'4'", 1, nil, []string{"warning: the expression has no result"}},
		{"history roles --until seq:16 --strict --where | object.rules.all(a, object.rules.all(b, a == b))", 1,
			nil, []string{"cost limit"}},
		{"history --where | object.spec.replicas = 3", 2, nil, []string{"1:22", "^", "For example"}},
		{"history deploy --field spec.replicas --change updated", 0, []string{"seq:4", "seq:10", "!seq:6"}, nil},
		{"history deploy --field spec.paused,status", 0, []string{"seq:6", "!seq:4"}, []string{"no object had the field spec.paused"}},
		{"history --field spec..x", 2, nil, []string{"not a field path"}},
		{"history deploy --strict --user alice --user system:*", 0, []string{"seq:2", "seq:6", "seq:10", "!bob"}, nil},
		{"history deploy --user !system:*", 0, []string{"alice", "bob", "!seq:6"}, nil},
		{"history pods --strict --user !system:*", 1, []string{"!seq"}, []string{"no known user"}},
		{"history --strict --exclude roles --exclude ns --ignore-owned", 0, []string{"web-a", "!role", "!pod/", "!namespace/"}, nil},
		{"history --exclude rolez", 1, nil, []string{"--exclude", "did you mean"}},
		{"history deploy,pods/web-*,!*-1", 0, []string{"web-a", "!api", "!pod/"}, nil},
		{"history deploy/api,pods/web-a-1", 1, []string{"!api"}, []string{"more than one TYPE/NAME"}},
		{"get roles/* -o yaml", 0, []string{"name: '*'", "!reader", "!List"}, []string{"really called"}},
		{"get roles/**", 0, []string{"/*", "/reader"}, nil},
		{"get --at seq:8 --where object.spec.replicas==7", 0, []string{"api", "!web-a"}, nil},
		{"diff deploy --since seq:2 --until seq:8 --where object.spec.replicas>oldObject.spec.replicas", 0, []string{"web-a", "!api"}, nil},
		{"diff deploy --since seq:2 --until seq:10 --user alice", 0, []string{"web-a", "!api"}, nil},
		{"diff deploy --since seq:2 --until seq:8 --user alice", 0, []string{"!web-a"}, nil},
		{"diff deploy --since seq:2 --until seq:8 --where user=='bob'", 0, []string{"web-a", "api"}, nil},
		{"diff deploy --since seq:4 --until seq:8 --where user=='bob'", 0, []string{"!web-a", "api"}, nil},
		{"diff deploy --since seq:8 --until seq:12 --strict --where user=='bob'", 0, []string{"!web-a", "api (deleted)"}, nil},
		{"diff deploy --since seq:2 --until seq:8 --change created", 0, []string{"api", "!web-a"}, nil},
		{"diff deploy --since seq:4 --until seq:8 --field status", 0, []string{"web-a", "!api"}, nil},
		{"history deploy --since seq:4 --until seq:4 -o json --payload change", 0,
			[]string{`"data":{"object":{"apiVersion"`, `"oldObject":{`, `"fields":[{"path":"spec.replicas","before":2,"after":5}]`}, nil},
		{"history deploy/api -o json --payload change", 0, []string{`"oldObject":null,"fields":[]`, `"object":null,"oldObject":{`}, nil},
		{"history --payload change", 2, nil, []string{"-o json"}},
	})
}
