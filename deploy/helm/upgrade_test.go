package chart

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// firstChart is the chart of the first release, as `helm package` made it. It is never made again.
const firstChart = "testdata/decklog-0.1.0.tgz"

// restartNATS stands for a new NATS pod, on the same volume.
func (r *release) restartNATS(t *testing.T, server *pod) *pod {
	t.Helper()
	server.Stop()
	return r.startNATS(t)[0]
}

// refuses checks that an upgrade fails with a remedy, and that it changed no object.
func (r *release) refuses(t *testing.T, values, remedy string) {
	t.Helper()
	versions := func() string {
		return r.kubectl(t, "get", "configmaps,deployments,statefulsets,jobs", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()
	result := r.tryHelm(t, "upgrade", "decklog", chartPath(), "--values", save(t, values))
	if result.Status == 0 || !strings.Contains(result.Stderr, remedy) || versions() != before {
		t.Errorf("%s: want a refusal with %q that changes nothing, got %+v", values, remedy, result)
	}
}

func TestRollbackFinishesAndErasesNothing(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.install(t, "audit: {retention: 90d, maxBytes: 100000}")
	r.startJob(t, "credentials").awaitSuccess(t)
	r.startNATS(t)
	setUp := func(want string) {
		t.Helper()
		if output := r.startJob(t, "setup").awaitSuccess(t); !strings.Contains(output, want) {
			t.Fatalf("setup printed %q, want %q", output, want)
		}
	}
	setUp("retention 90d")
	r.install(t, "audit: {retention: 1y}")
	setUp("retention 365d")
	_, err := r.connect(t, "admin").Publish(t.Context(), subjects.Log("default").Heartbeat(), make([]byte, 200_000))
	testenv.Must(t, err)

	for _, consent := range []string{"true", "90d"} {
		r.install(t, "audit: {retention: 30d, shortenRetention: "+consent+"}")
		if job := r.startJob(t, "setup"); job.Wait() != 2 || !strings.Contains(job.Stderr(), "audit.shortenRetention=365d") {
			t.Fatalf("with the consent %s, setup gave status %d:\n%s", consent, job.Wait(), job.Stderr())
		}
	}
	r.install(t, "audit: {retention: 30d, shortenRetention: 1y}")
	setUp("retention 30d")
	r.install(t, "audit: {retention: 1y}")
	setUp("retention 365d")

	// The fifth revision's consent names the retention that the log has again. The first has too small a size limit as well.
	for _, revision := range []string{"5", "1"} {
		r.helm(t, "rollback", "decklog", revision)
		setUp("retention 365d, size limit 16.0 GiB")
	}

	// The fourth revision's consent was refused, and now names the log's retention.
	r.install(t, "audit: {retention: 90d, shortenRetention: 1y}")
	setUp("retention 90d")
	r.helm(t, "rollback", "decklog", "4")
	setUp("retention 90d")
}

func TestRefusedUpgradeLeavesAWorkingInstallation(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	r.install(t, "audit: {enabled: false}")
	r.startJob(t, "credentials").awaitSuccess(t)
	server := r.startNATS(t)[0]
	r.refuses(t, "audit: {enabled: true}", "delete statefulset decklog-nats")

	// Tools that only render the chart get as far as the API server's refusal.
	manifests := succeeded(t, render(t, r.namespace, "audit: {enabled: true}"))
	_, err := r.plane.RunKubectl(t.Context(), manifests, "apply", "--server-side", "--field-manager=helm", "-f", "-",
		"--selector=app.kubernetes.io/component notin (collector, setup, credentials, index)")
	if err == nil || !strings.Contains(err.Error(), `StatefulSet "decklog-nats" is invalid`) {
		t.Fatalf("applying it gave: %v", err)
	}
	server = r.restartNATS(t, server)

	r.kubectl(t, "delete", "statefulset", "decklog-nats")
	r.helm(t, "upgrade", "decklog", chartPath(), "--set", "audit.enabled=true", "--take-ownership")
	r.startJob(t, "credentials").awaitSuccess(t)
	server = r.restartNATS(t, server)
	if output := r.startJob(t, "setup").awaitSuccess(t); !strings.Contains(output, "retention 90d") {
		t.Errorf("setup printed: %s", output)
	}

	r.refuses(t, "audit: {enabled: false}", "The log stays on that volume")
	r.refuses(t, "nats: {replicas: 3}", "Back up the log")
	r.refuses(t, "nats: {storage: {size: 50Gi}}", "Growing a volume")
	r.refuses(t, "index: {storage: {size: 50Gi}}", "StatefulSet decklog-index has volumes of size 20Gi")
	r.refuses(t, "nats: {tls: {serverSecret: absent}}", "in Secret absent")
	r.refuses(t, "{credentials: {existingSecret: decklog-credentials}, ui: {enabled: true}}", "no password for ui")

	// The hook that makes the password fails, as when its image cannot be pulled.
	r.hookFails = true
	if result := r.tryHelm(t, "upgrade", "decklog", chartPath(), "--set", "ui.enabled=true"); result.Status == 0 {
		t.Error("the upgrade went on without the password")
	}
	server = r.restartNATS(t, server)
	r.helm(t, "rollback", "decklog")
	r.restartNATS(t, server)
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	stored := func(name string) string {
		return filepath.Join(testenv.Root(), "internal", "test", "e2e", "testdata", "stored", "format-1", name)
	}
	shop := strings.TrimSpace(load(t, stored("namespace.txt")))
	r := newRelease(t)
	r.plane.Kubectl(t, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "`+shop+`"}}`, "apply", "-f", "-")
	values := "{audit: {retention: 0, namespaces: [" + shop + "], include: [configmaps]}, replicator: {enabled: false}}"
	r.helm(t, "install", "decklog", firstChart, "--values", save(t, values))
	r.startJob(t, "credentials").awaitSuccess(t)
	server := r.startNATS(t)[0]
	admin := r.connect(t, "admin")
	backup := testenv.Backup{Description: []byte(load(t, stored("backup.json"))), Snapshot: []byte(load(t, stored("stream.snapshot")))}
	testenv.Restore(t, admin, logStream, backup)
	// The cluster that the log belongs to is gone. This hands it to the test's.
	claim, err := record.NewNote(subjects.Log("default").Identity(), record.IdentityNote, time.Now(), struct{}{})
	testenv.Must(t, err)
	_, err = admin.PublishMsg(t.Context(), &nats.Msg{Subject: claim.Subject, Header: claim.Header(), Data: claim.Data})
	testenv.Must(t, err)
	r.startJob(t, "setup").awaitSuccess(t)
	before := r.secret(t, "decklog-credentials")
	image := func() string {
		return r.kubectl(t, "get", "deployment", "decklog-collector", "-o", "jsonpath={.spec.template.spec.containers[0].image}")
	}
	firstImage := image()

	// --reuse-values hides every value that the chart has gained since. NATS restarts before any ordinary Job has run.
	r.helm(t, "upgrade", "decklog", chartPath(), "--reuse-values", "--set", "ui.enabled=true,actors.admission.enabled=true")
	if image() == firstImage {
		t.Errorf("the image is still %s, so a node would run its cached binary with the new arguments", firstImage)
	}
	server = r.restartNATS(t, server)
	r.helm(t, "upgrade", "decklog", chartPath(), "--values", save(t, values), "--set", "readers={"+shop+"}")
	server = r.restartNATS(t, server)
	left := r.kubectl(t, "get", "jobs,serviceaccounts,roles,rolebindings", "-l", "app.kubernetes.io/component=passwords", "-o", "name")
	if left != "" {
		t.Errorf("the hook left: %s", left)
	}
	r.startJob(t, "credentials").awaitSuccess(t)
	r.startJob(t, "setup").awaitSuccess(t)
	for name, value := range r.secret(t, "decklog-credentials") {
		if old, had := before[name]; had && !bytes.Equal(old, value) {
			t.Errorf("%s changed", name)
		}
	}

	collector := r.startDeployment(t, "decklog-collector")
	collector.awaitReady(t)
	name := testenv.UniqueName("after")
	r.plane.Kubectl(t, "", "-n", shop, "create", "configmap", name)
	history := func() testenv.Result { return r.as(t, "auditor", "history", "-n", shop, "-o", "json") }
	shows(t, history, `"v":"one"`, `"user":"alice"`, name)
	collector.Stop()
	collector.hadEveryRight(t)
	succeeded(t, r.as(t, "auditor", "verify", "--public-key", stored("key.pub"), "--public-key", save(t, string(before["decklog.key.pub"])),
		"--seal", strings.TrimSpace(load(t, stored("newest-seal.txt")))))

	r.helm(t, "rollback", "decklog", "1")
	r.restartNATS(t, server)
	r.startJob(t, "setup").awaitSuccess(t)
	shows(t, history, `"v":"one"`, name)
}
