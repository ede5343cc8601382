package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

// want checks a command's status, and that its outputs hold each text, or after a "!" lack it.
func (r *answersRig) want(t *testing.T, status int, command string, texts ...string) {
	t.Helper()
	got := r.decklog(t, command)
	ok := got.Status == status
	for _, text := range texts {
		text, absent := strings.CutPrefix(text, "!")
		ok = ok && strings.Contains(got.Stdout+got.Stderr, text) != absent
	}
	if !ok {
		t.Errorf("%s: want status %d and %q, got %.3000s", command, status, texts, fmt.Sprintf("%+v", got))
	}
}

func now() string { return time.Now().Format(time.RFC3339Nano) }

// checkClusterScope replaces a collector that records namespaces only, and leaves none running.
func (r *answersRig) checkClusterScope(t *testing.T, collector *testenv.Process) {
	shop := r.namespace(t, "shop")
	r.want(t, 1, "history clusterrolebindings", "--cluster-scoped")
	before := now()
	collector.Stop()
	collector = r.startCollector(t, "--cluster-scoped=clusterrolebindings,no")
	since := now()

	r.kubectl(t, "create clusterrolebinding owners --clusterrole cluster-admin --user mallory --as alice --as-group people")
	r.kubectl(t, "create rolebinding viewers --clusterrole view --user bob -n "+shop)
	r.kubectl(t, "create configmap prices --from-literal tea=confidential -n "+shop)
	r.plane.Kubectl(t, `{"apiVersion":"v1","kind":"Node","metadata":{"name":"n1"}}`, "create", "-f", "-")
	for minute, ready := range []string{"True", "True", "True", "False"} {
		r.kubectl(t, fmt.Sprintf(`patch node/n1 --subresource status -p `+
			`{"status":{"conditions":[{"type":"Ready","status":%q,"lastHeartbeatTime":"2026-01-01T00:0%d:00Z"}]}}`, ready, minute))
	}
	if got := r.await(t, "history nodes", "True → False"); strings.Count(got.Stdout, "\n") != 3 {
		t.Errorf("want a creation and two updates, without the heartbeats: %+v", got)
	}
	testenv.Eventually(t, func() error {
		r.decklog(t, "actors import "+r.auditFile)
		got := r.decklog(t, "history clusterrolebindings --user alice")
		if !strings.Contains(got.Stdout, "cluster-admin given to User/mallory") {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
	r.want(t, 0, "history clusterrolebindings --strict", "snapshot", "/people", "created", "/owners")
	r.want(t, 0, "blame clusterrolebindings/owners --strict -o json", `"user":"alice","impersonator":"admin"`)
	r.want(t, 0, "find clusterrolebindings/owners --strict --where true -o json", `"beganBy":"alice","beganByImpersonator":"admin"`)
	r.want(t, 0, "get -A --strict", "node/n1", "configmap/prices", "!\n:cluster")
	r.want(t, 0, "diff nodes -o json --strict --since "+since, `"namespace":""`)
	r.want(t, 0, "get cm -A --at "+before, "!cluster-scoped")
	r.want(t, 1, "get nodes --strict --at "+before, "cluster-scoped kinds began only at")
	r.want(t, 1, "history storageclasses --strict", "not named by --cluster-scoped")
	r.want(t, 0, "history --strict -n "+shop, "viewers", "!owners", "!n1")
	past := testenv.Decklog(t, "at", now(), "--nats-url", r.nats.URL, "--", testenv.Tool(t, "kubectl"), "get", "node/n1", "-o", "name")
	if past.Stdout != "node/n1\n" {
		t.Errorf("kubectl in the past: %+v", past)
	}
	r.checkExportsOfKinds(t, shop)
	r.checkClusterScopeOnThePage(t, shop)

	// What happens while no collector runs is recovered, or else lies in a gap that concerns no namespace.
	collector.Kill()
	r.kubectl(t, "delete clusterrolebinding owners")
	collector = r.startCollector(t, "--cluster-scoped=*", "--exclude=nodes")
	r.await(t, "history clusterrolebindings/owners", "cluster-admin taken from User/mallory")
	r.want(t, 0, "history clusterrolebindings/owners", "!inferred")
	r.want(t, 0, "get priorityclasses --strict", "system-node-critical")
	r.want(t, 1, "get priorityclasses --strict --at "+since, "not named by --cluster-scoped")
	r.want(t, 1, "get nodes --strict", "left out by --exclude")
	r.want(t, 0, "history --strict -n "+shop)
	collector.Stop()
}

func (r *answersRig) checkExportsOfKinds(t *testing.T, shop string) {
	oneNamespace := " -f " + filepath.Join(t.TempDir(), "export")
	r.want(t, 0, "export --strict -n "+shop+oneNamespace)
	r.want(t, 0, "find -A --expect-none --where object.kind=='Node'"+oneNamespace, "in this export of namespace "+shop)
	r.want(t, 1, "find nodes --expect-none --where true"+oneNamespace, "this export holds namespace "+shop)
	for selection, want := range map[string][]string{
		"clusterrolebindings":              {"given to User/mallory", "as alice", "!viewers", "!node/n1"},
		"roles rolebindings -n " + shop:    {"given to User/bob", "!prices", "!owners"},
		"rolebindings,clusterrolebindings": {"given to User/bob", "given to User/mallory", "!prices"},
	} {
		file := " -f " + filepath.Join(t.TempDir(), "export")
		r.want(t, 0, "export --strict "+selection+file)
		r.want(t, 0, "verify --public-key "+r.keyFile+".pub"+file, "only ", "rolebindings.rbac")
		r.want(t, 1, "history -A --strict"+file, append(want, "cannot tell anything about other kinds")...)
		r.want(t, 0, "history --strict "+strings.Replace(selection, "roles ", "", 1)+file, want...)
		r.want(t, 1, "get cm -A --strict"+file, "cannot tell anything about configmaps")
	}
}

func (r *answersRig) checkClusterScopeOnThePage(t *testing.T, shop string) {
	r.kubectl(t, "create rolebinding all --clusterrole cluster-admin --serviceaccount "+shop+":default -n "+shop)
	r.kubectl(t, "create clusterrole nodes --verb list --resource nodes")
	r.kubectl(t, "create serviceaccount operator -n "+shop)
	r.kubectl(t, "create clusterrolebinding nodes --clusterrole nodes --serviceaccount "+shop+":operator")
	tenant, operator := r.plane.ServiceAccountToken(t, shop, "default"), r.plane.ServiceAccountToken(t, shop, "operator")
	address := testenv.FreeAddress()
	testenv.StartDecklog(t, "ui", "--listen", address, "--require-token", "--kubeconfig", r.plane.Kubeconfig, "--nats-url", r.nats.URL)
	page := uiClient{t: t, client: http.DefaultClient, base: "http://" + address}
	page.await(`"namespaces":\[{"name":":cluster","recording":true}\]`, operator, "session")
	if state := page.await(`^200 .*"n1".*`, operator, "state?namespace=:cluster")[0]; strings.Contains(state, "owners") {
		t.Errorf("who may list only nodes sees %s", state)
	}
	page.await(`^200 .*"n1"`, operator, "timeline?namespace=:cluster")
	page.await(`^200 .*nodes`, operator, "coverage?namespace=:cluster")
	page.await(`"namespaces":\[{"name":"`+shop+`","recording":true}\]`, tenant, "session")
	page.await(`^403`, tenant, "state?namespace=:cluster")
}
