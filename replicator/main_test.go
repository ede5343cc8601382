// These tests run the replicator as its users do.
//
// A replicator acts on the whole cluster, so this package has a control plane
// of its own and its top-level tests never run in parallel. Each starts one
// stack, which its parallel subtests share.
package replicator_test

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const replicateTo = "decklog.io/replicate-to"

type pairs = map[string]string

// cluster makes and checks objects as an administrator.
type cluster struct{ *testenv.ControlPlane }

// stack is NATS, a collector that writes only the sync feed, and replicators.
type stack struct {
	cluster
	nats        *testenv.NATS
	collector   *testenv.Process
	replicators []*testenv.Process
	// listen is the address of the latest replicator.
	listen string
	// requests is set by logRequests.
	requests *requestLog
}

// newStack starts everything, with flags for its one replicator.
func newStack(t testing.TB, flags ...string) *stack {
	t.Helper()
	s := newIdleStack(t)
	s.startCollector(t)
	s.startReplicator(t, flags...)
	return s
}

func newIdleStack(t testing.TB) *stack {
	t.Helper()
	return &stack{cluster: cluster{testenv.Shared(t)}, nats: testenv.NewNATS(t)}
}

func (s *stack) start(t testing.TB, command string, flags ...string) (*testenv.Process, string) {
	t.Helper()
	listen := testenv.FreeAddress()
	process := testenv.StartDecklog(t,
		append([]string{command, "--kubeconfig", s.Kubeconfig, "--nats-url", s.nats.URL, "--listen", listen}, flags...)...)
	process.AwaitReady(t, listen)
	return process, listen
}

func (s *stack) startCollector(t testing.TB) {
	t.Helper()
	s.collector, _ = s.start(t, "collector", "--log=false")
}

func (s *stack) startReplicator(t testing.TB, flags ...string) *testenv.Process {
	t.Helper()
	var process *testenv.Process
	if s.requests != nil {
		flags = append(flags, "--kubeconfig", s.requests.kubeconfig)
	}
	process, s.listen = s.start(t, "replicator", flags...)
	s.replicators = append(s.replicators, process)
	return process
}

// killReplicators first lets them finish, or a later awaitIdle would sit out the redelivery of what they held.
func (s *stack) killReplicators(t testing.TB) {
	t.Helper()
	s.awaitIdle(t)
	for _, process := range s.replicators {
		process.Kill()
	}
}

// subtests runs cases in parallel.
func (s *stack) subtests(t *testing.T, cases map[string]func(*testing.T, *stack)) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, s)
		})
	}
}

// metric reads one of the latest replicator's, named without the common prefix.
func (s *stack) metric(t testing.TB, name string) float64 {
	t.Helper()
	page, err := testenv.Get("http://" + s.listen + "/metrics")
	testenv.Must(t, err)
	match := regexp.MustCompile(`(?m)^decklog_replicator_` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("no metric %s in:\n%s", name, page)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	testenv.Must(t, err)
	return value
}

// settle waits until the replicators have dealt with every Secret written so
// far, after which a test may check that something did not happen.
func (s *stack) settle(t *testing.T) {
	t.Helper()
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "marker", "x", pairs{replicateTo: away})
	s.awaitValue(t, away, "marker", "x")
	s.awaitIdle(t)
}

// awaitIdle waits until the work for every message now in the feed is done.
func (s *stack) awaitIdle(t testing.TB) {
	t.Helper()
	stream, err := s.nats.Connect(t).Stream(t.Context(), "DECKLOG_SYNC_default")
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		consumer, err := stream.Consumer(t.Context(), "replicator")
		if err != nil {
			return err
		}
		if info := consumer.CachedInfo(); info.AckFloor.Stream < stream.CachedInfo().State.LastSeq &&
			int(info.NumPending)+info.NumAckPending > 0 {
			return fmt.Errorf("%d messages wait, and %d are being worked on", info.NumPending, info.NumAckPending)
		}
		return nil
	})
}

func (c cluster) namespace(t testing.TB) string {
	t.Helper()
	return c.CreateNamespace(t, "ns", nil, nil)
}

func (c cluster) namedNamespace(t testing.TB, name string) string {
	t.Helper()
	_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{})
	testenv.Must(t, err)
	return name
}

func (c cluster) patchNamespace(t testing.TB, name, patch string) {
	t.Helper()
	_, err := c.Client.CoreV1().Namespaces().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testenv.Must(t, err)
}

func (c cluster) secrets(namespace string) typedcorev1.SecretInterface {
	return c.Client.CoreV1().Secrets(namespace)
}

// newSecret has the one key "value".
func newSecret(namespace, name, value string, annotations pairs) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: annotations},
		Data: map[string][]byte{"value": []byte(value)}}
}

func (c cluster) create(t testing.TB, secret *corev1.Secret) *corev1.Secret {
	t.Helper()
	created, err := c.secrets(secret.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	testenv.Must(t, err)
	return created
}

func (c cluster) createSecret(t testing.TB, namespace, name, value string, annotations pairs) *corev1.Secret {
	t.Helper()
	return c.create(t, newSecret(namespace, name, value, annotations))
}

func (c cluster) patchSecret(t testing.TB, namespace, name, patch string) *corev1.Secret {
	t.Helper()
	patched, err := c.secrets(namespace).Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testenv.Must(t, err)
	return patched
}

func (c cluster) setValue(t testing.TB, namespace, name, value string) *corev1.Secret {
	t.Helper()
	return c.patchSecret(t, namespace, name, fmt.Sprintf(`{"stringData":{"value":%q}}`, value))
}

func annotation(key, value string) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

func (c cluster) deleteSecret(t testing.TB, namespace, name string) {
	t.Helper()
	testenv.Must(t, c.secrets(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func (c cluster) awaitSecret(t testing.TB, namespace, name string, ok func(*corev1.Secret) bool) (secret *corev1.Secret) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		if secret, err = c.secrets(namespace).Get(t.Context(), name, metav1.GetOptions{}); err == nil && !ok(secret) {
			err = fmt.Errorf("%s/%s is not as expected: %.2000s", namespace, name, secret)
		}
		return err
	})
	return secret
}

func (c cluster) awaitValue(t testing.TB, namespace, name, value string) *corev1.Secret {
	t.Helper()
	return c.awaitSecret(t, namespace, name, func(secret *corev1.Secret) bool { return string(secret.Data["value"]) == value })
}

func (c cluster) checkAbsent(t testing.TB, namespace, name string) error {
	_, err := c.secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s/%s should not exist", namespace, name), err)
}

func (c cluster) awaitAbsent(t testing.TB, namespace, name string) {
	t.Helper()
	testenv.Eventually(t, func() error { return c.checkAbsent(t, namespace, name) })
}

func (c cluster) assertAbsent(t testing.TB, namespace, name string) {
	t.Helper()
	testenv.Must(t, c.checkAbsent(t, namespace, name))
}

// assertUntouched checks that nothing has written to the Secrets since they were read.
func (c cluster) assertUntouched(t testing.TB, secrets ...*corev1.Secret) {
	t.Helper()
	for _, before := range secrets {
		now, err := c.secrets(before.Namespace).Get(t.Context(), before.Name, metav1.GetOptions{})
		testenv.Must(t, err)
		if now.ResourceVersion != before.ResourceVersion {
			t.Fatalf("%s/%s was written to:\nbefore %s\nnow %s", before.Namespace, before.Name, before, now)
		}
	}
}

func (c cluster) events(t testing.TB, namespace, name string) []corev1.Event {
	t.Helper()
	list, err := c.Client.CoreV1().Events(namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	testenv.Must(t, err)
	return list.Items
}

// awaitEvent waits for an Event on an object that has the reason and says each of the phrases.
// It checks that the Event is a Warning, unless the reason is good news.
func (c cluster) awaitEvent(t testing.TB, namespace, name, reason string, phrases ...string) (found corev1.Event) {
	t.Helper()
	testenv.Eventually(t, func() error {
		seen := pairs{}
		for _, found = range c.events(t, namespace, name) {
			if found.Reason == reason &&
				!slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(found.Message, phrase) }) {
				return nil
			}
			seen[found.Reason] = found.Message
		}
		return fmt.Errorf("no %s Event with %q on %s/%s, only %q", reason, phrases, namespace, name, seen)
	})
	if normal := reason == "Restored" || reason == "SelectorReinterpreted"; normal == (found.Type == corev1.EventTypeWarning) {
		t.Errorf("the %s Event is %s", reason, found.Type)
	}
	return found
}

// foreignKeys returns, in order, the labels and annotations that are not decklog's.
func foreignKeys(meta metav1.ObjectMeta) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(meta.Labels)), maps.Keys(meta.Annotations))
	slices.Sort(keys)
	return slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, "decklog.io/") })
}
