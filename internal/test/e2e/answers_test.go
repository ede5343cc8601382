package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/test/testenv"
)

// answersRig is a control plane with an audit file, and the NATS server and key for its collectors.
type answersRig struct {
	plane              *testenv.ControlPlane
	nats               *testenv.NATS
	auditFile, keyFile string
}

func newAnswersRig(t *testing.T, controllers ...string) *answersRig {
	dir := t.TempDir()
	r := &answersRig{nats: testenv.NewNATS(t), auditFile: filepath.Join(dir, "audit.log"), keyFile: filepath.Join(dir, "key")}
	testenv.Must(t, keys.Generate().Save(r.keyFile))
	r.plane = testenv.NewControlPlane(t, testenv.Options{
		Controllers:    controllers,
		APIServerFlags: []string{"--audit-policy-file=../../../deploy/audit-policy.yaml", "--audit-log-path=" + r.auditFile},
	})
	r.plane.Kubectl(t, "", "create", "clusterrolebinding", "people", "--clusterrole=cluster-admin", "--group=people")
	return r
}

func (r *answersRig) startCollector(t *testing.T, flags ...string) *testenv.Process {
	address := testenv.FreeAddress()
	collector := testenv.StartDecklog(t, append(flags, "collector", "--kubeconfig", r.plane.Kubeconfig, "--nats-url", r.nats.URL,
		"--listen", address, "--key-file", r.keyFile, "--sync-feed=false")...)
	collector.AwaitReady(t, address)
	return collector
}

func (r *answersRig) decklog(t *testing.T, command string) testenv.Result {
	t.Helper()
	return testenv.Decklog(t, append(strings.Fields(command), "--nats-url", r.nats.URL)...)
}

// await runs a command until its output has every text.
func (r *answersRig) await(t *testing.T, command string, texts ...string) (got testenv.Result) {
	t.Helper()
	testenv.Eventually(t, func() error {
		got = r.decklog(t, command)
		if i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(got.Stdout, text) }); i >= 0 {
			return fmt.Errorf("%s does not say %q: %+v", command, texts[i], got)
		}
		return nil
	})
	return got
}

func (r *answersRig) kubectl(t *testing.T, command string) string {
	t.Helper()
	return r.plane.Kubectl(t, "", strings.Fields(command)...)
}

func (r *answersRig) namespace(t *testing.T, prefix string) string {
	name := r.plane.CreateNamespace(t, prefix, nil, map[string]string{"watch-namespace": "true"})
	r.await(t, "get sa,cm -n "+name, "serviceaccount/default", "configmap/kube-root-ca.crt")
	return name
}

func TestAnswersOnARealCluster(t *testing.T) {
	t.Parallel()
	r := newAnswersRig(t, append(testenv.Housekeeping(),
		"deployment", "replicaset", "job", "endpoint", "endpointslice", "serviceaccount", "root-ca-cert-publisher", "pvc-protection")...)
	collector := r.startCollector(t)
	t.Run("side by side", func(t *testing.T) {
		for name, check := range map[string]func(*testing.T){
			"a bad upgrade reads as its cause":  r.checkBadUpgrade,
			"a tool is named only for its work": r.checkAuthors,
			"one apply brings a namespace back": r.checkNamespaceRestore,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(t)
			})
		}
	})
	t.Run("cluster-scoped kinds", func(t *testing.T) { r.checkClusterScope(t, collector) })
	t.Run("status lists every collector", func(t *testing.T) {
		r.startCollector(t)
		r.startCollector(t)
		testenv.Eventually(t, func() error {
			if got := r.decklog(t, "status"); strings.Count(got.Stdout, ") is running") != 2 {
				return fmt.Errorf("%+v", got)
			}
			return nil
		})
	})
}

func (r *answersRig) helm(t *testing.T, namespace, command string) {
	args := append(strings.Fields(command), "-n", namespace, "--kubeconfig", r.plane.Kubeconfig)
	if helm := testenv.Start(t, testenv.Tool(t, "helm"), args, testenv.Home(t)...); helm.Wait() != 0 {
		t.Fatal(helm.Stderr())
	}
}

func (r *answersRig) checkBadUpgrade(t *testing.T) {
	namespace := r.namespace(t, "upgrade")
	r.helm(t, namespace, "install web testdata/web")
	r.await(t, "history deploy/web -n "+namespace, "status.replicas")
	since := time.Now().Format(time.RFC3339Nano)
	r.helm(t, namespace, "upgrade web testdata/web --set tag=2.0-typo,database=db-2")
	// The rollout is stuck once the controller has made a fourth Pod, as none becomes ready.
	all := r.await(t, "history -n "+namespace+" --since "+since, "created   pod/", "status.replicas: 3 → 4")
	got := r.decklog(t, "history -n "+namespace+" --since "+since+" --ignore-owned --ignore-status --exclude secrets,endpoints")
	t.Logf("%d lines became:\n%s", strings.Count(all.Stdout, "\n"), got.Stdout)
	first, _, _ := strings.Cut(got.Stdout, "\n")
	const cause = "deployment.apps/web  spec.template.spec.containers[web].image: shop/web:1.0 → shop/web:2.0-typo, " +
		"spec.template.spec.containers[web].env[DB].value: db-1 → db-2"
	if strings.Count(got.Stdout, "\n") > 5 || !strings.Contains(first, cause) {
		t.Errorf("%+v", got)
	}
}

func (r *answersRig) checkAuthors(t *testing.T) {
	namespace := r.namespace(t, "authors")
	alice := " -n " + namespace + " --as alice --as-group people"
	r.kubectl(t, "run web --image web -l a=1,b=1,c=1 --field-manager maker -n "+namespace)
	r.kubectl(t, "label pod/web --overwrite a=2 --field-manager maker -n "+namespace)
	r.kubectl(t, "label pod/web b- --field-manager remover -n "+namespace)
	r.plane.Kubectl(t, `{"apiVersion":"v1","kind":"Binding","metadata":{"name":"web"},"target":{"name":"node-1"}}`,
		"create", "--raw", "/api/v1/namespaces/"+namespace+"/pods/web/binding", "-f", "-")
	r.kubectl(t, "delete pod/web --wait=false"+alice)
	// A Pod that no node has is removed at once.
	r.kubectl(t, "run pending --image web -n "+namespace)
	r.kubectl(t, "delete pod/pending --wait=false"+alice)

	command := "history pods -n " + namespace
	for line := range strings.Lines(r.await(t, command, "labels.b removed", "spec.nodeName", "deleted   pod/pending").Stdout) {
		own := strings.Contains(line, "created") || strings.Contains(line, "labels.a")
		// On a busy machine, the collector may see a second write within one second too late to tell.
		if named := strings.Contains(line, " via "); named && !own || !named && strings.Contains(line, "created") {
			t.Errorf("wrong tool in %s", line)
		}
	}
	testenv.Eventually(t, func() error {
		r.decklog(t, "actors import "+r.auditFile)
		if got := r.decklog(t, command+" --user alice"); strings.Count(got.Stdout, "metadata.deletionTimestamp") != 2 {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
}

func (r *answersRig) checkNamespaceRestore(t *testing.T) {
	namespace := r.namespace(t, "restore")
	in := " -n " + namespace
	r.helm(t, namespace, "install web testdata/web")
	objects, err := os.ReadFile("testdata/restore.yaml")
	testenv.Must(t, err)
	r.plane.Kubectl(t, string(objects), "apply", "-n", namespace, "-f", "-")
	r.await(t, "get pods"+in, "pod/migrate-")
	r.kubectl(t, "patch "+r.kubectl(t, "get pods -o name -l job-name=migrate"+in)+
		` --subresource status -p {"status":{"phase":"Succeeded"}}`+in)
	r.kubectl(t, "create quota limits --hard pods=50,services=10"+in)
	r.await(t, "get job/migrate -o yaml"+in, "type: Complete")
	r.await(t, "get"+in, "resourcequota/limits", "endpointslice.discovery.k8s.io/web-", "endpoints/web", "pod/web-")
	port := r.kubectl(t, "get svc/web -o jsonpath={.spec.ports[0].nodePort}"+in)
	at := time.Now().Format(time.RFC3339Nano)
	r.kubectl(t, "delete namespace --timeout 90s "+namespace)
	r.kubectl(t, "create service nodeport squatter --tcp 80 --node-port "+port)

	got := r.decklog(t, "get --clean --at "+at+in)
	t.Log(got.Stderr)
	for _, text := range []string{"Helm keeps", "secret/sh.helm.release.v1.web.v1", "run again: job.batch/migrate", "node ports"} {
		if !strings.Contains(got.Stderr, text) {
			t.Errorf("it does not say %q", text)
		}
	}
	applied := strings.Fields(r.plane.Kubectl(t, got.Stdout, "apply", "-o", "name", "-f", "-"))
	want := []string{
		"namespace/" + namespace, "role.rbac.authorization.k8s.io/empty", "networkpolicy.networking.k8s.io/deny", "limitrange/empty",
		"configmap/settings", "persistentvolumeclaim/data", "service/web", "endpointslice.discovery.k8s.io/manual",
		"serviceaccount/debugger", "deployment.apps/web", "job.batch/later", "pod/debug", "resourcequota/limits",
	}
	if !slices.Equal(applied, want) {
		t.Errorf("applied %v", applied)
	}
}
