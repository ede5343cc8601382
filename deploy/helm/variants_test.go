package chart

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/decklog/decklog/internal/test/testenv"
)

// It is not parallel, so that its replicator never meets another release's.
func TestReplicationAloneOutlivesItsNATS(t *testing.T) {
	r := newRelease(t)
	r.install(t, "audit: {enabled: false}")
	if claims := r.kubectl(t, "get", "statefulset/decklog-nats", "-o", "jsonpath={.spec.volumeClaimTemplates}"); claims != "" {
		t.Errorf("NATS has a volume: %s", claims)
	}
	r.kubeRefuses(t, "decklog-collector", "", "list pods")
	r.startJob(t, "credentials").awaitSuccess(t)
	server := r.startNATS(t)[0]
	r.startJob(t, "setup").awaitSuccess(t)
	collector, replicator := r.startDeployment(t, "decklog-collector"), r.startDeployment(t, "decklog-replicator")
	source, target := r.plane.CreateNamespace(t, "source", nil, nil), r.plane.CreateNamespace(t, "target", nil, nil)
	r.plane.Kubectl(t, fmt.Sprintf(generator, source, target), "apply", "-f", "-")
	r.awaitCopy(t, target, "secret/database")

	server.Kill()
	r.plane.Kubectl(t, "", "-n", target, "delete", "secret/database", "--wait=false")
	r.startNATS(t)
	r.awaitCopy(t, target, "secret/database")
	collector.awaitReady(t)
	replicator.awaitReady(t)
	shows(t, func() testenv.Result { return r.as(t, "admin", "status", "--strict") }, "Replication:", "copies are in step")
	shows(t, func() testenv.Result { return r.as(t, "admin", "status", "-o", "json") }, `"replication"`, `"inStep"`)
	collector.hadEveryRight(t)
	replicator.hadEveryRight(t)
	collector.Kill()
	if result := r.as(t, "admin", "status", "--strict"); result.Status != 1 || !strings.Contains(result.Stderr, "no collector writes") {
		t.Errorf("without a collector: %+v", result)
	}
	r.plane.Kubectl(t, "", "-n", source, "delete", "secretgenerator/database")
}

func TestOneNamespaceWithAdmissionOnThreeServersOverTLS(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	shop := r.plane.CreateNamespace(t, "shop", nil, nil)
	pair := testenv.NewKeyPair(t)
	r.createSecret(t, "nats-tls", map[string]string{"tls.crt": load(t, pair.Cert), "tls.key": load(t, pair.Key), "ca.crt": load(t, pair.Cert)})
	r.createSecret(t, "audit-token", map[string]string{"token": "a-token-of-the-api-server"})
	manifests := succeeded(t, render(t, r.namespace, fmt.Sprintf(`
audit: {namespaces: [%s], include: [configmaps], clusterScoped: [nodes, priorityclasses.scheduling.k8s.io]}
replicator: {enabled: false}
actors: {admission: {enabled: true}, auditWebhook: {enabled: true, tokenSecret: audit-token}, tls: {extraHosts: [127.0.0.1]}}
nats: {replicas: 3, tls: {serverSecret: nats-tls, clientSecret: nats-tls}}
`, shop)))
	r.plane.Kubectl(t, r.withLocalWebhook(t, manifests), "apply", "-f", "-")
	r.kubeRefuses(t, "decklog-collector", "", "list configmaps", "list namespaces")
	r.kubeRefuses(t, "decklog-collector", r.namespace, "list secrets")
	r.startJob(t, "credentials").awaitSuccess(t)
	r.startJob(t, "certificate").awaitSuccess(t)
	servers := r.startNATS(t)
	if output := r.startJob(t, "setup").awaitSuccess(t); !strings.Contains(output, "replicas 3") {
		t.Errorf("setup printed: %s", output)
	}
	collector := r.startDeployment(t, "decklog-collector")
	collector.awaitReady(t)
	metrics, err := testenv.Get(collector.url("metrics") + "/metrics")
	if !strings.Contains(metrics, `decklog_actor_calls_total{result="accepted",source="audit"} 0`) {
		t.Errorf("no alert could tell that the audit webhook is never called: %v", err)
	}

	r.plane.Kubectl(t, "", "-n", shop, "create", "configmap", "prices")
	history := func() testenv.Result {
		// The API server takes a moment to learn the webhook's CA, and fails open until then.
		r.plane.Kubectl(t, "", "-n", shop, "annotate", "--overwrite", "configmap", "prices", "change="+testenv.UniqueName("a"))
		return r.as(t, "auditor", "history", "configmap/prices", "-n", shop, "-o", "json", "--nats-tlsca", pair.Cert, "--nats-tlscert", pair.Cert, "--nats-tlskey", pair.Key)
	}
	shows(t, history, `"user":"admin"`)
	class := testenv.UniqueName("class")
	r.plane.Kubectl(t, "", "create", "priorityclass", class, "--value=1")
	shows(t, func() testenv.Result {
		return r.as(t, "auditor", "history", "priorityclass/"+class, "-o", "json",
			"--nats-tlsca", pair.Cert, "--nats-tlscert", pair.Cert, "--nats-tlskey", pair.Key)
	}, `"user":"admin"`)
	if result := r.as(t, "auditor", "status", "--nats-tlsca", pair.Cert); result.Status != 1 || !strings.Contains(result.Stderr, "--nats-tlscert") {
		t.Errorf("without a client certificate: %+v", result)
	}
	collector.hadEveryRight(t)
	collector.Kill()
	r.plane.Kubectl(t, "", "-n", shop, "delete", "configmap", "prices", "--wait=false")
	servers[0].Kill()
	r.checkTunnel(t, len(servers), pair)
}

// withLocalWebhook points the admission webhook at the collector's process, since no Service leads there.
func (r *release) withLocalWebhook(t *testing.T, manifests string) string {
	var list []string
	for _, object := range objects(t, manifests) {
		if webhooks, found, _ := unstructured.NestedSlice(object.Object, "webhooks"); found {
			webhook := webhooks[0].(map[string]any)
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{"url": "https://" + r.address("decklog-collector", 10250) + path}
			object.Object["webhooks"] = webhooks
		}
		text, err := json.Marshal(object)
		testenv.Must(t, err)
		list = append(list, string(text))
	}
	return strings.Join(list, "\n")
}

func TestServiceEndsWhenItsConnectionCannotComeBack(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t, "max_control_line: 1024")
	result := testenv.Decklog(t, "forward", "--name=siem", "--to=http://"+testenv.FreeAddress(), "--nats-url", server.URL, "--nats-inbox-prefix", strings.Repeat("a", 2000))
	if result.Status != 1 || !strings.Contains(result.Stderr, "ended the connection for good") {
		t.Errorf("the forwarder gave: %+v", result)
	}
}

func TestOutsideServerWithNKeysAndOwnKey(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	seeds := map[string]string{}
	var users []string
	for _, login := range []string{"admin", "collector"} {
		user, err := nkeys.CreateUser()
		testenv.Must(t, err)
		public, _ := user.PublicKey()
		seed, _ := user.Seed()
		seeds[login], users = string(seed), append(users, "{nkey: "+public+"}")
	}
	server := testenv.NewNATS(t, "authorization {users: ["+strings.Join(users, ",")+"]}")
	r.createSecret(t, "logins", seeds)
	r.createSecret(t, "own", map[string]string{"decklog.key": load(t, testenv.NewKeyPair(t).Key)})
	r.install(t, fmt.Sprintf(`
clusterName: eu
credentials: {existingSecret: own}
audit: {namespaces: [%s], include: [services]}
replicator: {enabled: false}
nats: {external: {url: %q, auth: nkey, existingSecret: logins}}
`, r.namespace, server.URL))
	if made := r.kubectl(t, "get", "statefulsets,jobs", "-o", "name"); strings.Count(made, "\n") != 1 {
		t.Errorf("wanted only the setup Job:\n%s", made)
	}
	r.startJob(t, "setup").awaitSuccess(t)
	r.startDeployment(t, "decklog-collector").awaitReady(t)
	shows(t, func() testenv.Result {
		return testenv.Decklog(t, "get", "services", "-n", r.namespace, "--cluster-name=eu", "--nats-url", server.URL, "--nats-nkey", save(t, seeds["admin"]))
	}, "decklog-collector")
	laptop := testenv.Decklog(t, "status", "--installation", r.namespace, "--kubeconfig", r.plane.Kubeconfig)
	if !strings.Contains(laptop.Stderr, "--nats-url "+server.URL+" --cluster-name eu") {
		t.Errorf("looking for the log gave %+v", laptop)
	}
}
