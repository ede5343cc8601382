package chart

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/test/testenv"
)

const generator = `
apiVersion: decklog.io/v1alpha1
kind: SecretGenerator
metadata: {name: database, namespace: %s}
spec:
  secret: {name: database}
  target: {namespaces: [%s]}
`

func TestInstallUseUpgradeUninstall(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	watched := map[string]string{"decklog.io/watch": "true"}
	shop, bank := r.plane.CreateNamespace(t, "shop", watched, nil), r.plane.CreateNamespace(t, "bank", watched, nil)
	receiver, received := startReceiver(t)
	values := func(readers string) string {
		siem := fmt.Sprintf(`{to: %q, namespace: %s, batch: 10, templateText: "{{range .}}sent {{.subject}}\n{{end}}"}`, receiver, shop)
		return fmt.Sprintf("{readers: [%s], ui: {enabled: true}, forwarders: {siem: %s}}", readers, siem)
	}
	r.install(t, values(shop))
	r.startJob(t, "credentials").awaitSuccess(t)
	// As in a cluster, the services start before NATS and the streams are there.
	setup := r.startJob(t, "setup")
	pods := map[string]*pod{}
	for _, component := range []string{"collector", "replicator", "forward-siem", "ui"} {
		pods[component] = r.startDeployment(t, "decklog-"+component)
	}
	pods["index"] = r.startIndex(t, 0)
	servers := r.startNATS(t)
	if output := setup.awaitSuccess(t); !strings.Contains(output, "retention 90d, size limit 16.0 GiB") {
		t.Errorf("setup printed: %s", output)
	}
	for _, p := range pods {
		p.awaitReady(t)
	}
	r.plane.Kubectl(t, "", "-n", shop, "create", "configmap", "prices", "--from-literal=tea=3")
	r.plane.Kubectl(t, "", "-n", bank, "create", "configmap", "vault", "--from-literal=gold=9")

	t.Run("changes are recorded, forwarded and sealed", func(t *testing.T) {
		shows(t, func() testenv.Result { return r.as(t, "auditor", "history", "configmaps", "-A") }, "prices", "vault")
		shows(t, received, "sent "+shop+"/configmaps/prices")
		shows(t, func() testenv.Result { return r.as(t, "auditor", "status") }, "siem_forwarder")
		if output := r.startDeployment(t, "decklog-forward-siem", "--resend", "refused").awaitSuccess(t); !strings.Contains(output, "No record") {
			t.Errorf("--resend printed: %s", output)
		}
		public := save(t, r.entry(t, "decklog-credentials", "decklog.key.pub"))
		shows(t, func() testenv.Result { return r.as(t, "auditor", "verify", "--public-key", public) })
	})
	t.Run("status and the page hear from the collector", func(t *testing.T) {
		for _, login := range []string{"auditor", "ui"} {
			reports, err := checkup.Ask(t.Context(), r.connect(t, login).Conn(), "default", time.Millisecond)
			if err != nil || len(reports) != 1 {
				t.Errorf("%s got %+v, %v", login, reports, err)
			}
		}
	})
	t.Run("status hears from the replicator in both accounts", func(t *testing.T) {
		for _, login := range []string{"auditor", "admin"} {
			reports, err := checkup.AskReplicators(t.Context(), r.connect(t, login).Conn(), "default", time.Millisecond)
			if err != nil || len(reports) != 1 {
				t.Errorf("%s got %+v, %v", login, reports, err)
			}
		}
	})
	t.Run("copies are made and restored", func(t *testing.T) {
		r.plane.Kubectl(t, fmt.Sprintf(generator, shop, bank), "apply", "-f", "-")
		r.plane.Kubectl(t, "", "-n", shop, "annotate", "configmap", "prices", "decklog.io/replicate-to="+bank)
		r.awaitCopy(t, bank, "configmap/prices")
		value := r.awaitCopy(t, bank, "secret/database")
		r.plane.Kubectl(t, "", "-n", bank, "delete", "secret/database", "--wait=false")
		if r.awaitCopy(t, bank, "secret/database") != value {
			t.Error("the copy came back with another value")
		}
		r.plane.Kubectl(t, "", "-n", shop, "wait", "--for=condition=Ready", "--timeout=90s", "secretgenerator/database")
	})
	t.Run("a source's Event is kept up to date", func(t *testing.T) {
		for _, mistake := range []string{"first_", "second_"} {
			r.plane.Kubectl(t, "", "-n", bank, "annotate", "--overwrite", "configmap", "vault", "decklog.io/replicate-as="+mistake, "decklog.io/replicate-to=nowhere")
			shows(t, func() testenv.Result {
				return testenv.Result{Stdout: r.plane.Kubectl(t, "", "-n", bank, "get", "events", "-o", "jsonpath={..message}")}
			}, mistake)
		}
	})
	t.Run("a reader gets its namespace and gaps only", func(t *testing.T) { r.checkReader(t, shop, bank) })
	t.Run("readers ask the index, within their rights", func(t *testing.T) { r.checkIndex(t, pods["index"], shop, bank) })
	t.Run("the page shows the log to a token's holder", func(t *testing.T) { r.checkPage(t, pods["ui"], shop) })
	t.Run("alerts and dashboard name real metrics", func(t *testing.T) {
		checkMetricsExist(t, pods["collector"], pods["replicator"], pods["forward-siem"], pods["index"])
	})
	t.Run("Kubernetes refuses the rest", func(t *testing.T) { r.checkKubernetesRefusals(t, shop) })
	t.Run("NATS refuses the rest", func(t *testing.T) { r.checkNATSRefusals(t, shop, bank) })
	t.Run("replies stay out of the log", func(t *testing.T) { r.checkRepliesStayOutOfLog(t, shop) })
	// It restarts NATS, which must outlive a subtest.
	r.checkLaptop(t, servers[0], shop, bank)

	t.Run("one health check covers every part", func(t *testing.T) { r.checkHealth(t, pods, shop) })

	made := r.secret(t, "decklog-credentials")
	for _, p := range pods {
		if status := p.Stop(); status != 0 {
			t.Errorf("%s stopped with status %d", p.name, status)
		}
		if strings.Contains(p.Stderr(), string(made["collector"])) || strings.Contains(p.Stderr(), string(made["replicator"])) {
			t.Errorf("%s logged a password", p.name)
		}
	}
	// Until the Job has run, services try to make the streams. A forwarder finds out that it is limited by asking for more.
	pods["collector"].hadEveryRight(t, "STREAM.CREATE", "$JS.API.INFO")
	pods["replicator"].hadEveryRight(t, "STREAM.CREATE")
	pods["forward-siem"].hadEveryRight(t, "STREAM.INFO", "*.core.namespaces.*")
	pods["ui"].hadEveryRight(t)
	pods["index"].hadEveryRight(t, strayReply)

	t.Run("an upgrade adds a password and changes none", func(t *testing.T) {
		r.install(t, values(shop+","+bank))
		r.startJob(t, "credentials").awaitSuccess(t)
		want := maps.Clone(made)
		want[bank+"_reader"] = []byte(r.entry(t, "decklog-credentials", bank+"_reader"))
		if made = r.secret(t, "decklog-credentials"); fmt.Sprint(made) != fmt.Sprint(want) {
			t.Error("the credentials changed")
		}
	})
	t.Run("uninstalling leaves the data and holds nothing up", func(t *testing.T) {
		r.helm(t, "uninstall", "decklog")
		if fmt.Sprint(r.secret(t, "decklog-credentials")) != fmt.Sprint(made) {
			t.Error("the credentials changed")
		}
		held := r.plane.Kubectl(t, "", "-n", shop, "get", "secretgenerator/database", "secret/database", "-o", "jsonpath={..finalizers}") +
			r.plane.Kubectl(t, "", "-n", bank, "get", "secret/database", "configmap/prices", "-o", "jsonpath={..finalizers}")
		if held != "" {
			t.Errorf("finalizers are left: %s", held)
		}
	})
}

// startReceiver returns a webhook's URL, and a function that gives all that was sent to it.
func startReceiver(t *testing.T) (string, func() testenv.Result) {
	var mu sync.Mutex
	var bodies strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(&bodies, request.Body)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() testenv.Result {
		mu.Lock()
		defer mu.Unlock()
		return testenv.Result{Stdout: bodies.String()}
	}
}

// awaitCopy returns an object's data once it exists.
func (r *release) awaitCopy(t *testing.T, namespace, object string) (data string) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		data, err = r.plane.RunKubectl(t.Context(), "", "-n", namespace, "get", object, "-o", "jsonpath={.data}")
		return err
	})
	return data
}
