package replicator_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/internal/test/testenv"
)

// namespaces makes count of them, and returns a glob that matches them all.
func (c cluster) namespaces(t testing.TB, count int) (glob string, names []string) {
	t.Helper()
	return c.labelledNamespaces(t, count, nil)
}

func (c cluster) labelledNamespaces(t testing.TB, count int, labels pairs) (glob string, names []string) {
	t.Helper()
	prefix := testenv.UniqueName("fan")
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		name := fmt.Sprintf("%s-%d", prefix, i)
		names = append(names, name)
		group.Go(func() error {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
			_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(t, group.Wait())
	return prefix + "-*", names
}

// webhook sends one operation on a namespace's Secrets to decide, which returns a refusal or "". Its words are sent as warnings too.
func (c cluster) webhook(t *testing.T, namespace, operation string, decide func(*admissionv1.AdmissionRequest) string) {
	t.Helper()
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		called.Store(true)
		var refusal string
		if !*review.Request.DryRun {
			refusal = decide(review.Request)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == "",
			Result: &metav1.Status{Message: refusal}, Warnings: strings.Fields(refusal)}
		_ = json.NewEncoder(w).Encode(review) // The API server may have given up.
	}))
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Kubectl(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: test.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {url: %q, caBundle: %q}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [%[4]s]}]
`, namespace, server.URL, base64.StdEncoding.EncodeToString(authority), operation), "create", "-f", "-")
	t.Cleanup(func() {
		testenv.Must(t,
			c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
	})
	testenv.Eventually(t, func() error {
		_, err := c.secrets(namespace).Create(t.Context(), newSecret(namespace, "probe", "", nil),
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !called.Load() {
			return fmt.Errorf("the webhook is not in force: %w", err)
		}
		return nil
	})
}

func TestTargetsFailAlone(t *testing.T) {
	const value, part = "user:quoted-by-the-webhook", "quoted-by-the-webhook"
	s := newStack(t)
	home, healthy, full, guarded, slow, ending := s.namespace(t), s.namespace(t), s.namespace(t), s.namespace(t), s.namespace(t),
		s.namespace(t)

	var refusing atomic.Bool
	refusing.Store(true)
	s.webhook(t, guarded, "CREATE", func(request *admissionv1.AdmissionRequest) string {
		if refusing.Load() {
			return "policy forbids " + part + " and " + base64.StdEncoding.EncodeToString([]byte(value))
		}
		return ""
	})
	var attempts atomic.Int32
	hanging, release := make(chan struct{}), make(chan struct{})
	s.webhook(t, slow, "CREATE", func(*admissionv1.AdmissionRequest) string {
		switch attempts.Add(1) {
		case 1:
			return "not yet"
		case 2:
			close(hanging)
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return ""
	})
	s.Kubectl(t, "", "-n", full, "create", "quota", "none", "--hard=secrets=0")
	holder := newSecret(ending, "holder", "", nil)
	holder.Finalizers = []string{"example.com/hold"}
	s.create(t, holder)
	testenv.Must(t, s.Client.CoreV1().Namespaces().Delete(t.Context(), ending, metav1.DeleteOptions{}))
	testenv.Eventually(t, func() error {
		if _, err := s.secrets(full).Create(t.Context(), newSecret(full, "probe", "", nil),
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
			return fmt.Errorf("the quota is not in force")
		}
		return nil
	})

	s.createSecret(t, home, "db", value, pairs{replicateTo: strings.Join([]string{ending, full, guarded, slow, healthy}, ",")})
	s.awaitValue(t, healthy, "db", value)
	event := s.awaitEvent(t, home, "db", "CopyFailed", full, "quota", guarded, `webhook "test.example.com" denied`)
	if told := event.Message + s.replicators[0].Stderr(); strings.Contains(told, part) ||
		strings.Contains(told, base64.StdEncoding.EncodeToString([]byte(value))) {
		t.Errorf("the value was passed on: %s", told)
	}
	<-hanging
	s.deleteSecret(t, healthy, "db")
	s.awaitValue(t, healthy, "db", value)
	if attempts.Load() != 2 {
		t.Error("the restoration waited until the hanging target had timed out")
	}
	if s.metric(t, "copies_failing") < 3 {
		t.Error("the failing copies are not counted")
	}

	close(release)
	refusing.Store(false)
	testenv.Must(t, s.Client.CoreV1().ResourceQuotas(full).Delete(t.Context(), "none", metav1.DeleteOptions{}))
	for _, namespace := range []string{full, guarded, slow} {
		s.awaitValue(t, namespace, "db", value)
	}
	s.assertAbsent(t, ending, "db")
	s.deleteSecret(t, home, "db")
	s.awaitAbsent(t, guarded, "db")
}

func aHangingTargetHoldsUpNoChange(t *testing.T, s *stack) {
	home, healthy, slow := s.namespace(t), s.namespace(t), s.namespace(t)
	var attempts atomic.Int32
	release := make(chan struct{})
	s.webhook(t, slow, "CREATE", func(*admissionv1.AdmissionRequest) string {
		attempts.Add(1)
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return ""
	})
	s.createSecret(t, home, "db", "first", pairs{replicateTo: healthy + "," + slow})
	s.awaitValue(t, healthy, "db", "first")
	s.setValue(t, home, "db", "second")
	s.awaitValue(t, healthy, "db", "second")
	s.settle(t)
	if events := s.events(t, home, "db"); attempts.Load() != 1 || len(events) > 0 {
		t.Errorf("the change waited until the write had timed out: %d attempts, %v", attempts.Load(), events)
	}
	close(release)
	s.awaitValue(t, slow, "db", "second")
}

func TestDowntime(t *testing.T) {
	s := newStack(t)
	home := s.namespace(t)
	glob, targets := s.namespaces(t, 12)
	var intact []*corev1.Secret
	for _, name := range []string{"deleted", "half-deleted", "kept"} {
		s.createSecret(t, home, name, "v", pairs{replicateTo: glob})
		intact = nil
		for _, namespace := range targets {
			intact = append(intact, s.awaitValue(t, namespace, name, "v"))
		}
	}
	s.replicators[0].Kill()
	s.collector.Kill()
	s.deleteSecret(t, home, "deleted")
	s.deleteSecret(t, home, "half-deleted")
	for _, namespace := range targets[:6] {
		s.deleteSecret(t, namespace, "half-deleted")
	}
	s.deleteSecret(t, targets[0], "kept")

	s.startReplicator(t)
	s.startCollector(t)
	for _, namespace := range targets {
		s.awaitAbsent(t, namespace, "deleted")
		s.awaitAbsent(t, namespace, "half-deleted")
	}
	s.awaitValue(t, targets[0], "kept", "v")

	// The feed can be lost altogether.
	testenv.Must(t, s.nats.Connect(t).DeleteStream(t.Context(), "DECKLOG_SYNC_default"))
	s.deleteSecret(t, targets[0], "kept")
	s.awaitValue(t, targets[0], "kept", "v")

	s.nats.Kill()
	s.deleteSecret(t, targets[0], "kept")
	s.nats.Start(t)
	s.awaitValue(t, targets[0], "kept", "v")
	s.assertUntouched(t, intact[1:]...)
	if status := s.replicators[1].Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestThreeReplicatorsNeverGoBack(t *testing.T) {
	const changes = 50
	s := newStack(t)
	s.startReplicator(t)
	s.startReplicator(t)
	home := s.namespace(t)
	glob, targets := s.namespaces(t, 20)
	source := s.createSecret(t, home, "counter", "0", pairs{replicateTo: glob})
	changed, err := s.secrets("").Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=counter,metadata.namespace!=" + home,
		ResourceVersion: source.ResourceVersion, TimeoutSeconds: new(int64(testenv.Patience.Seconds()))})
	testenv.Must(t, err)
	defer changed.Stop()
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 1; i <= changes && err == nil; i++ {
			source.Data["value"] = []byte(strconv.Itoa(i))
			source, err = s.secrets(home).Update(t.Context(), source, metav1.UpdateOptions{})
		}
		written <- err
	}()

	latest := map[string]int{}
	for finished := 0; finished < len(targets); {
		event := <-changed.ResultChan()
		copied, ok := event.Object.(*corev1.Secret)
		if !ok || event.Type == watch.Deleted {
			t.Fatalf("the watch gave %v, with the copies at %v", event, latest)
		}
		value, err := strconv.Atoi(string(copied.Data["value"]))
		testenv.Must(t, err)
		if value < latest[copied.Namespace] {
			t.Fatalf("the copy in %s went back from %d to %d", copied.Namespace, latest[copied.Namespace], value)
		}
		if value == changes && latest[copied.Namespace] < changes {
			finished++
		}
		latest[copied.Namespace] = value
	}
	testenv.Must(t, <-written)

	// The others carry on without it.
	s.replicators[0].Stop()
	s.deleteSecret(t, home, "counter")
	for _, namespace := range targets {
		s.awaitAbsent(t, namespace, "counter")
	}
}
