package collector_test

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestTheCollectorNamesWhatIsWrongAndWaitsForItToHeal(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	r := newRig(t, plane, "--include", "configmaps", "--log-level=info")
	namespace := r.namespace(t)
	lossy := jetstream.StreamConfig{Name: rigLog.Stream(), Subjects: []string{rigLog.All()}, Metadata: record.StreamMetadata{Format: record.Format}.Encode()}
	_, err := r.js.CreateStream(t.Context(), lossy)
	testenv.Must(t, err)
	proxy := testenv.NewProxy(t, plane.Address)
	proxy.Refuse(true)
	r.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, plane.WriteKubeconfig(r.kubeconfig, proxy.Address, plane.Token("admin")))
	r.nats.Stop()
	r.launch(t).AwaitOutput(t, "serving /metrics")

	expectProblem := func(message string) {
		t.Helper()
		r.collector.AwaitOutput(t, message)
		if _, err := testenv.Get("http://" + r.listen + "/readyz"); err == nil {
			t.Errorf("ready in spite of: %s", message)
		}
		if _, err := testenv.Get("http://" + r.listen + "/healthz"); err != nil {
			t.Error(err)
		}
	}
	expectProblem("cannot reach NATS")
	r.nats.Start(t)
	expectProblem("it discards old records when full")
	testenv.Decklog(t, "setup", "--nats-url", r.nats.URL)
	expectProblem("cannot reach the API server")
	proxy.Refuse(false)
	r.collector.AwaitReady(t, r.listen)
	r.expect(t, namespace, "started")
	if count := strings.Count(r.collector.Stderr(), "cannot reach the API server"); count != 1 {
		t.Errorf("one outage was logged %d times", count)
	}
}

func TestTheCollectorExplainsMissingJetStreamAndRights(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	address := testenv.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	testenv.Start(t, testenv.Tool(t, "nats-server"), []string{"-a", host, "-p", port})
	testenv.StartDecklog(t, "collector", "--kubeconfig", plane.Kubeconfig, "--nats-url", address).AwaitOutput(t, "start nats-server with -js")

	r := newRig(t, plane, "--include", "configmaps")
	r.kubeconfig = plane.KubeconfigFor(t, plane.ServiceAccountToken(t, nobody(t, plane), "nobody"))
	r.launch(t).AwaitOutput(t, "grant list and watch")
}

func nobody(t *testing.T, plane *testenv.ControlPlane) (namespace string) {
	namespace = plane.CreateNamespace(t, "nobody", nil, nil)
	plane.Kubectl(t, "", "-n", namespace, "create", "serviceaccount", "nobody")
	return namespace
}

func TestTheCollectorRefusesBadFlags(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t)
	for _, c := range []struct {
		args, message string
		status        int
	}{
		{"--listen=" + server.Address, "already in use", 1},
		{"--key-file=/no/such/file", "decklog keygen", 1},
		{"--redact=configmaps", "TYPE:PATH", 2},
		{"--redact=configmaps:metadata.name", "identity", 2},
		{"--namespaces=team-*", "--namespace-selector", 2},
		{"--namespace-selector=a==b==c", "kubectl -l", 2},
		{"--cluster-name=Prod.EU", "DNS label", 2},
	} {
		result := testenv.Decklog(t, "collector", "--kubeconfig", testenv.Shared(t).Kubeconfig, "--nats-url", server.URL, c.args)
		if result.Status != c.status || !strings.Contains(result.Stderr, c.message) {
			t.Errorf("%s: exit status %d: %s", c.args, result.Status, result.Stderr)
		}
	}
}

func TestVersionAndCompletionNeedNoServer(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{"version": "log format 1", "completion bash": "__start_decklog", "__complete hist": "history"} {
		if result := testenv.Decklog(t, strings.Fields(args)...); result.Status != 0 || !strings.Contains(result.Stdout, want) {
			t.Errorf("%s: exit status %d: %s%s", args, result.Status, result.Stdout, result.Stderr)
		}
	}
}
