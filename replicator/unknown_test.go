package replicator_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// unlistedGeneratorsDeleteNothing needs the CRD and logRequests.
func unlistedGeneratorsDeleteNothing(t generatorTenant) {
	var status atomic.Int32
	t.requests.refuse.Store(new(func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/namespaces/"+t.home+"/secretgenerators") {
			return int(status.Load())
		}
		return 0
	}))
	for _, code := range []int32{http.StatusForbidden, http.StatusNotFound} {
		name := fmt.Sprint("answered-", code)
		t.apply(name, generatorTarget, "Synced")
		t.createSecret(t, t.home, "plain", "v", pairs{replicateTo: t.away})
		t.awaitValue(t, t.away, "plain", "v")
		first, copied := t.awaitCopy(name, nil), t.secret(t.away, name)

		status.Store(code)
		t.deleteSecret(t, t.home, name)
		t.deleteSecret(t, t.home, "plain")
		t.awaitEvent(t, t.home, name, "GeneratorUnknown", "list secretgenerators")
		t.awaitAbsent(t, t.away, "plain")
		t.assertUntouched(t, copied)

		status.Store(0)
		t.awaitCopy(name, generatorPasswordIsNot(first))
	}
}

func TestDialectsDeleteNothingThatTheyCannotSee(t *testing.T) {
	s := newIdleStack(t)
	home, away := s.namespace(t), s.namespace(t)
	source := s.createSecret(t, home, "db", "v", reflectedTo(away))
	s.createSecret(t, home, "doomed", "v", reflectedTo(away))
	s.startCollector(t)
	s.startReplicator(t, dialects)
	copied, doomed := s.awaitValue(t, away, "db", "v"), s.awaitValue(t, away, "doomed", "v")
	for _, entry := range copied.ManagedFields {
		if strings.HasPrefix(entry.Manager, feed.ManagerPrefix) {
			t.Errorf("the first release would take a copy written by %s for its own, and delete it", entry.Manager)
		}
	}

	// The dialect is turned off, as for going back, and then on again.
	s.replicators[0].Stop()
	s.deleteSecret(t, home, "doomed")
	s.startReplicator(t)
	s.settle(t)
	s.assertUntouched(t, copied, doomed)
	s.assertSays(t, 1, "copies --strict secret/db -n "+home, "not updated", "--dialects reflector")
	s.assertSays(t, 1, "copies --strict secret/doomed -n "+home, "not updated", "--dialects reflector")
	s.replicators[1].Stop()
	s.startReplicator(t, dialects)
	s.awaitAbsent(t, away, "doomed")

	// The first release's collector digests the other tools' annotations, or leaves the object out.
	s.collector.Stop()
	js, names := s.nats.Connect(t), subjects.Sync("default")
	digested := func(secret *corev1.Secret) feed.Entry {
		entry := feed.Entry{Kind: feed.Secrets, Namespace: secret.Namespace, Name: secret.Name, UID: string(secret.UID),
			ResourceVersion: secret.ResourceVersion, Labels: secret.Labels, Annotations: pairs{}}
		entry.Digests = feed.Digests{KeyID: "old", Data: pairs{"value": "0a"}, Annotations: pairs{}}
		for key, value := range secret.Annotations {
			if feed.IsReplicationKey(key) {
				entry.Annotations[key] = value
			} else {
				entry.Digests.Annotations[key] = "0b"
			}
		}
		return entry
	}
	leftOut := feed.Entry{Kind: feed.Secrets, Namespace: home, Name: "db", Gone: true}
	for _, entry := range []feed.Entry{{Kind: feed.Namespaces, Namespace: away, Name: away}, digested(copied), digested(source), leftOut} {
		_, err := js.Publish(t.Context(), names.Object(entry.Object()), entry.Encode())
		testenv.Must(t, err)
		s.awaitIdle(t)
	}
	s.replicators[2].AwaitOutput(t, "the collector is too old")
	if result := testenv.Decklog(t, "status", "--strict", "--nats-url", s.nats.URL); result.Status != 1 ||
		!strings.Contains(result.Stderr, "a replicator cannot do its job") || !strings.Contains(result.Stdout, "the collector is too old") {
		t.Errorf("status --strict does not fail for the old collector: %+v", result)
	}
	s.assertUntouched(t, copied)
}

func TestStatusShowsReplication(t *testing.T) {
	// Other tests' sources, whose copies may be in conflict, must not count.
	s := &stack{cluster: cluster{testenv.NewControlPlane(t, testenv.Options{})}, nats: testenv.NewNATS(t)}
	home, away := s.namespace(t), s.namespace(t)
	s.collector, _ = s.start(t, "collector", "--include", "configmaps")
	await := func(status int, phrase string) (result testenv.Result) {
		t.Helper()
		testenv.Eventually(t, func() error {
			result = testenv.Decklog(t, "status", "--strict", "--nats-url", s.nats.URL)
			if result.Status != status || !strings.Contains(result.Stdout, phrase) {
				return fmt.Errorf("want status %d and %q, got %+v", status, phrase, result)
			}
			return nil
		})
		return result
	}
	if unused := await(0, "Collectors"); strings.Contains(unused.Stdout, "Replication") {
		t.Errorf("replication is not in use: %s", unused.Stdout)
	}
	s.createSecret(t, home, "db", "v", pairs{replicateTo: away})
	await(1, "no replicator is running")
	s.startReplicator(t)
	await(0, "1 of 1 copies are in step")

	// This comes early, while the replicator's first request for work is far from expiring.
	s.replicators[0].Signal(syscall.SIGSTOP)
	result := await(1, "a replicator takes work but does not answer")
	s.replicators[0].Signal(syscall.SIGCONT)
	if !strings.Contains(result.Stderr, "no replicator answers") {
		t.Errorf("%+v", result)
	}

	// A refused pull and an invalid source without copies fail nothing. A copy that is no longer updated does.
	s.createSecret(t, away, "refused", "", pairs{pullFrom: home + "/db"})
	s.createSecret(t, home, "invalid", "v", pairs{replicateTo: "dev.*"})
	await(0, "1 of 1 copies are in step; 2 sources or pulls are refused or invalid")
	s.deleteSecret(t, away, "refused")
	s.deleteSecret(t, home, "invalid")
	s.patchSecret(t, home, "db", annotation(replicateTo, "dev.*"))
	await(1, "0 of 1 copies are in step; 1 sources or pulls are refused or invalid")
	s.patchSecret(t, home, "db", annotation(replicateTo, away))

	s.createSecret(t, away, "taken", "theirs", nil)
	s.createSecret(t, home, "taken", "v", pairs{replicateTo: away})
	await(1, "1 of 2 copies are in step; 1 in conflict")

	s.killReplicators(t)
	testenv.Must(t, s.secrets(away).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	if result := await(1, "lag: 1 messages"); !strings.Contains(result.Stderr, "no replicator is running") {
		t.Errorf("%+v", result)
	}
	s.assertSays(t, 1, "copies --strict", away+"/db missing")

	s.deleteSecret(t, home, "db")
	s.deleteSecret(t, home, "taken")
	await(0, "Collectors")
	s.createSecret(t, home, "reflected", "v", reflectedTo(away))
	await(1, "no replicator is running")
	s.createSecret(t, away, "reflected", "v", leftByReflector(home+"/reflected"))
	await(0, "Collectors")
}
