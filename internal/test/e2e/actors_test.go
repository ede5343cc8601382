package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// actorsRig is one API server whose writes go into several logs, each with its own source of names.
type actorsRig struct {
	plane      *testenv.ControlPlane
	nats       *testenv.NATS
	namespace  string
	auditFile  string
	logs       map[string]*history.Log
	collectors []*testenv.Process
}

func newActorsRig(t *testing.T) *actorsRig {
	dir := t.TempDir()
	file := func(name string, data []byte) string {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	pair := testenv.NewKeyPair(t)
	certPEM, err := os.ReadFile(pair.Cert)
	testenv.Must(t, err)
	const token = "a-token-for-the-audit-webhook"
	certFile, keyFile, tokenFile := pair.Cert, pair.Key, file("token", []byte(token+"\n"))
	audit, admission := testenv.FreeAddress(), testenv.FreeAddress()
	webhookConfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"decklog": {Server: "https://" + audit + "/audit", CertificateAuthority: certFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"decklog": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"decklog": {Cluster: "decklog", AuthInfo: "decklog"}},
		CurrentContext: "decklog",
	})
	testenv.Must(t, err)

	rig := &actorsRig{nats: testenv.NewNATS(t), auditFile: filepath.Join(dir, "audit.log"), logs: map[string]*history.Log{}}
	rig.plane = testenv.NewControlPlane(t, testenv.Options{APIServerFlags: []string{
		"--audit-policy-file=../../../deploy/audit-policy.yaml", "--audit-log-path=" + rig.auditFile,
		"--audit-webhook-config-file=" + file("webhook", webhookConfig), "--audit-webhook-batch-max-wait=300ms",
		"--audit-webhook-initial-backoff=100ms", "--audit-webhook-batch-throttle-enable=false",
	}})
	rig.namespace = rig.plane.CreateNamespace(t, "who", nil, nil)
	_, err = rig.plane.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "people"},
		Subjects:   []rbacv1.Subject{{Kind: "Group", Name: "people"}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)

	probes := map[string]*testenv.Process{}
	for cluster, flags := range map[string][]string{
		"webhook":   {"--audit-listen", audit, "--audit-tls-cert", certFile, "--audit-tls-key", keyFile, "--audit-token-file", tokenFile},
		"admission": {"--admission-listen", admission, "--admission-tls-cert", certFile, "--admission-tls-key", keyFile},
		"file":      nil,
		"gke":       nil,
	} {
		listen := testenv.FreeAddress()
		probes[listen] = testenv.StartDecklog(t, append([]string{"collector", "--kubeconfig", rig.plane.Kubeconfig, "--nats-url", rig.nats.URL,
			"--cluster-name", cluster, "--listen", listen, "--namespaces", rig.namespace, "--include", "configmaps,secrets,deployments.apps,pods", "--sync-feed=false"}, flags...)...)
		rig.logs[cluster] = &history.Log{Source: history.Stream{JetStream: rig.nats.Connect(t), Cluster: cluster}}
	}
	rig.registerAdmission(t, "https://"+admission+"/admission", certPEM)
	for listen, collector := range probes {
		collector.AwaitReady(t, listen)
		rig.collectors = append(rig.collectors, collector)
	}
	// The API server takes a moment to start calling a new webhook.
	testenv.Eventually(t, func() error {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := rig.plane.Client.CoreV1().ConfigMaps(rig.namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{"All"}})
		testenv.Must(t, err)
		if sources, err := rig.logs["admission"].Sources(t.Context()); err != nil || len(sources) == 0 || sources[0].LastCall.IsZero() {
			return errors.Join(errors.New("admission has not been called"), err)
		}
		return nil
	})
	return rig
}

func (r *actorsRig) registerAdmission(t *testing.T, url string, ca []byte) {
	_, err := r.plane.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "decklog"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "actors.decklog.io", ClientConfig: admissionv1.WebhookClientConfig{URL: &url, CABundle: ca},
			FailurePolicy: new(admissionv1.Ignore), SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun), AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*/*"}},
			}},
		}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
}

func (r *actorsRig) decklog(t *testing.T, cluster string, args ...string) string {
	t.Helper()
	result := testenv.Decklog(t, append(args, "--nats-url", r.nats.URL, "--cluster-name", cluster)...)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", args, result)
	}
	return result.Stdout
}

// check compares a log with what the users did. It fails the test at once on a wrong name.
func (r *actorsRig) check(t *testing.T, cluster string, deeds *actorsDeeds) error {
	entries, err := history.Collect(r.logs[cluster].Replay(t.Context(), history.Query{Namespace: r.namespace}))
	testenv.Must(t, err)
	found := map[string]history.Entry{}
	for _, e := range entries {
		found[actorsKey(e.Type, e.UID, e.ResourceVersion)] = e
	}
	for key, deed := range deeds.byKey {
		if _, recorded := found[key]; !recorded {
			return fmt.Errorf("%s is not recorded", deed.what)
		}
	}
	var missing []error
	late := deeds.seenLate(found)
	for key, deed := range deeds.byKey {
		e := found[key]
		// The policy keeps Secrets at the Metadata level, and admission sees only attempts.
		sure := history.Exact
		if cluster == "admission" && e.Type != record.Created || cluster != "admission" && e.Kind == "Secret" {
			sure = history.Matched
		}
		switch {
		case late[e.UID] && (sure == history.Matched || deed.byDelete):
			t.Logf("%s: %s is not judged, as the watch lagged", cluster, deed.what)
		case e.User != "" && e.User != deed.user:
			t.Fatalf("%s: %s is credited to %s, but %s did it: %+v", cluster, deed.what, e.User, deed.user, e.Actor)
		case e.User == "" && deed.contested && sure == history.Matched:
		case e.User == "" || e.Attribution != sure && !deed.byDelete:
			missing = append(missing, fmt.Errorf("%s: got user %q (%s), want %s (%s)", deed.what, e.User, e.Attribution, deed.user, sure))
		case cluster != "admission" && (e.Actor.Impersonator != deed.impersonator || e.Actor.UserAgent == "" || !slices.Contains(e.Actor.Groups, "people") || len(e.Actor.SourceIPs) == 0):
			t.Fatalf("%s: %s has the actor %+v", cluster, deed.what, e.Actor)
		}
	}
	return errors.Join(missing...)
}

// expectUsers checks the CloudEvents, one a line, of the ConfigMap that every verb is tried on.
func (d *actorsDeeds) expectUsers(t *testing.T, lines string) {
	t.Helper()
	if got := strings.Count(lines, "\n"); got != 6 {
		t.Errorf("got %d events, want 6:\n%s", got, lines)
	}
	for line := range strings.Lines(lines) {
		var event struct{ Type, UID, ResourceVersion, User, Impersonator, Attribution string }
		testenv.Must(t, json.Unmarshal([]byte(line), &event))
		deed := d.byKey[actorsKey(record.Type(strings.TrimPrefix(event.Type, "io.decklog.v1.")), event.UID, event.ResourceVersion)]
		if event.User != deed.user || event.Impersonator != deed.impersonator || event.Attribution != "exact" {
			t.Errorf("%s by %s: got %+v", deed.what, deed.user, event)
		}
	}
}

func TestActorsOfARealAPIServer(t *testing.T) {
	t.Parallel()
	rig := newActorsRig(t)
	if out := rig.decklog(t, "file", "status"); !strings.Contains(out, "no source of names is set up") {
		t.Errorf("status does not say that names are lacking:\n%s", out)
	}
	forwarded := make(chan string, 64)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		forwarded <- strings.TrimSpace(string(event)) + "\n"
	}))
	t.Cleanup(receiver.Close)
	start := func(args ...string) *testenv.Process {
		return testenv.StartDecklog(t, append(args, "--nats-url", rig.nats.URL, "--cluster-name", "webhook")...)
	}
	tail := start("tail", "configmaps/plain", "-n", rig.namespace, "--since", "seq:1", "-o", "json")
	start("forward", "configmaps/plain", "-n", rig.namespace, "--since", "seq:1", "--gaps=false", "--name", "users", "--to", receiver.URL)
	pageAddress := testenv.FreeAddress()
	start("ui", "--listen", pageAddress)
	deeds := actOut(t, rig.plane, rig.namespace)

	t.Run("audit webhook", func(t *testing.T) {
		testenv.Eventually(t, func() error { return rig.check(t, "webhook", deeds) })
		if out := rig.decklog(t, "webhook", "actors", "import", rig.auditFile); !strings.Contains(out, " already there") || strings.Contains(out, " 0 already") {
			t.Errorf("an import does not know what the webhook stored: %s", out)
		}
	})
	t.Run("admission", func(t *testing.T) {
		testenv.Eventually(t, func() error { return rig.check(t, "admission", deeds) })
	})
	t.Run("audit file", func(t *testing.T) {
		rig.decklog(t, "file", "actors", "import", rig.auditFile)
		testenv.Eventually(t, func() error { return rig.check(t, "file", deeds) })
		if out := rig.decklog(t, "file", "actors", "import", rig.auditFile); !strings.Contains(out, " 0 actors added") {
			t.Errorf("the second import says: %s", out)
		}
	})
	t.Run("GKE's form of the audit file", func(t *testing.T) { rig.checkGKE(t, deeds) })
	t.Run("tail waits for the batch", func(t *testing.T) {
		tail.AwaitOutput(t, "io.decklog.v1.deleted")
		deeds.expectUsers(t, tail.Stdout())
	})
	t.Run("so does forward", func(t *testing.T) {
		var events string
		for !strings.Contains(events, "io.decklog.v1.deleted") {
			select {
			case event := <-forwarded:
				events += event
			case <-time.After(testenv.Patience):
				t.Fatalf("forward sent only:\n%s", events)
			}
		}
		deeds.expectUsers(t, events)
	})
	t.Run("the page", func(t *testing.T) {
		page := uiClient{t: t, client: http.DefaultClient, base: "http://" + pageAddress}
		impersonated, err := history.Collect(rig.logs["webhook"].Replay(t.Context(), history.Query{Kinds: []subjects.Kind{{Resource: "configmaps"}}, User: "carol"}))
		if err != nil || len(impersonated) == 0 {
			t.Fatalf("carol made %d changes: %v", len(impersonated), err)
		}
		const author = `"user":"carol","impersonator":"alice","attribution":"exact"`
		page.await(author, "", "record?namespace=%s&sequence=%d", rig.namespace, impersonated[0].Sequence)
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		timeline, err := page.open(ctx, "", "timeline?namespace="+rig.namespace)
		testenv.Must(t, err)
		defer timeline.Body.Close()
		lines := bufio.NewReader(timeline.Body)
		for line := ""; !strings.Contains(line, author); {
			line, err = lines.ReadString('\n')
			testenv.Must(t, err)
		}
	})
	t.Run("an export", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "export")
		rig.decklog(t, "file", "export", "-n", rig.namespace, "-f", file, "--seal-wait=0")
		deeds.expectUsers(t, rig.decklog(t, "file", "history", "configmaps/plain", "-n", rig.namespace, "-f", file, "-o", "json"))
		users := func(args ...string) []string {
			return regexp.MustCompile(`"sequence":"\d+","user":"\w+","attribution":"\w+"`).FindAllString(rig.decklog(t, "file", append(args, "-n", rig.namespace, "-o", "json")...), -1)
		}
		if exported, stored := users("history", "-f", file), users("history"); len(stored) == 0 || !slices.Equal(exported, stored) {
			t.Errorf("the export names\n%s\nand the log\n%s", exported, stored)
		}
	})
	t.Run("image changes reach Slack", rig.testImagesReachSlack)
	t.Run("no template shows a Secret", rig.testNoSecretIsForwarded)
	t.Run("no body and no other namespace is kept", func(t *testing.T) {
		auditLog, err := os.ReadFile(rig.auditFile)
		testenv.Must(t, err)
		kept := map[string]string{"the audit file": string(auditLog)}
		for i, collector := range rig.collectors {
			kept[fmt.Sprint("collector ", i)] = collector.Stderr()
		}
		for cluster, log := range rig.logs {
			for r, err := range log.Records(t.Context(), history.Scan{Filter: subjects.Log(cluster).Section(subjects.Actors)}) {
				testenv.Must(t, err)
				if r.Address.Object.Namespace != rig.namespace || strings.Contains(string(r.Data), actorsValue) {
					t.Errorf("stored on %s: %s", r.Subject, r.Data)
				}
				kept[r.Subject+r.ID] = string(r.Data)
			}
		}
		for where, text := range kept {
			if strings.Contains(text, actorsSecret) {
				t.Errorf("a Secret's value is in %s", where)
			}
		}
	})
}
