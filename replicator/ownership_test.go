package replicator_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

func TestOwnership(t *testing.T) {
	newStack(t).subtests(t, map[string]func(*testing.T, *stack){
		"someone else's object is left alone": conflictsAreLeftAlone,
		"an offered object is adopted":        offeredObjectsAreAdopted,
		"rival sources settle":                rivalsSettle,
		"copies are not copied":               chainsAreRefused,
		"tokens are not copied":               tokensAreRefused,
		"pasted markers delete nothing":       pastedMarkersDeleteNothing,
		"a false feed moves nothing":          falseFeedMovesNothing,
		"protected namespaces must agree":     protectedNamespacesMustAgree,
		"a hanging target holds up no change": aHangingTargetHoldsUpNoChange,
		"a namespace can decline":             namespacesCanDecline,
	})
}

func conflictsAreLeftAlone(t *testing.T, s *stack) {
	home, free, freed, taken := s.namespace(t), s.namespace(t), s.namespace(t), s.namespace(t)
	first, second := s.createSecret(t, freed, "db", "theirs", nil), s.createSecret(t, taken, "db", "theirs", nil)
	s.createSecret(t, home, "db", "ours", pairs{replicateTo: free + " " + freed + " " + taken})
	s.awaitValue(t, free, "db", "ours")
	s.awaitEvent(t, home, "db", "Conflict", freed, taken, "decklog.io/adopt="+home+"/db")
	s.assertUntouched(t, first, second)
	s.deleteSecret(t, freed, "db")
	s.awaitValue(t, freed, "db", "ours")
	s.deleteSecret(t, home, "db")
	s.awaitAbsent(t, freed, "db")
	s.settle(t)
	s.assertUntouched(t, second)
}

func offeredObjectsAreAdopted(t *testing.T, s *stack) {
	home, successor, away := s.namespace(t), s.namespace(t), s.namespace(t)
	original := s.createSecret(t, away, "db", "theirs", nil)
	// The API server tracks no manager on an object whose managedFields were cleared.
	s.patchSecret(t, away, "db", `{"metadata":{"managedFields":[{}]}}`)
	for _, namespace := range []string{home, successor} {
		s.createSecret(t, namespace, "db", namespace, pairs{replicateTo: away})
		s.awaitEvent(t, namespace, "db", "Conflict", away)
		s.patchSecret(t, away, "db", annotation("decklog.io/adopt", namespace+"/db"))
		if s.awaitValue(t, away, "db", namespace).UID != original.UID {
			t.Fatal("it was not adopted in place")
		}
	}
	adopted := s.patchSecret(t, away, "db", `{"metadata":{"annotations":{"decklog.io/adopt":null}}}`)
	s.deleteSecret(t, home, "db")
	s.settle(t)
	s.assertUntouched(t, adopted)
	s.deleteSecret(t, successor, "db")
	s.awaitAbsent(t, away, "db")
}

func rivalsSettle(t *testing.T, s *stack) {
	prefix := testenv.UniqueName("rival")
	a, b, prize := s.namedNamespace(t, prefix+"-a"), s.namedNamespace(t, prefix+"-b"), s.namedNamespace(t, prefix+"-c")
	var sources []*corev1.Secret
	for _, home := range []string{a, b} {
		s.createSecret(t, home, "db", home, nil)
	}
	for _, home := range []string{a, b} {
		sources = append(sources, s.patchSecret(t, home, "db", annotation(replicateTo, prefix+"-*")))
	}
	winner := string(s.awaitSecret(t, prize, "db", func(*corev1.Secret) bool { return true }).Data["value"])
	loser := pairs{a: b, b: a}[winner]
	s.awaitEvent(t, loser, "db", "Conflict", prize, "another source's copy")
	s.settle(t)
	s.deleteSecret(t, prize, "db")
	restored := s.awaitValue(t, prize, "db", winner)
	s.settle(t)
	s.assertUntouched(t, append(sources, restored)...)

	s.patchSecret(t, winner, "db", annotation(replicateTo, ""))
	s.awaitValue(t, prize, "db", loser)
}

func chainsAreRefused(t *testing.T, s *stack) {
	home, away, further := s.namespace(t), s.namespace(t), s.namespace(t)
	source := s.createSecret(t, home, "db", "v", pairs{replicateTo: away})
	s.awaitValue(t, away, "db", "v")
	s.patchSecret(t, away, "db", annotation(replicateTo, further+","+home))
	s.awaitEvent(t, away, "db", "Refused", "itself a copy")
	s.assertAbsent(t, further, "db")
	s.assertUntouched(t, source)
	s.setValue(t, home, "db", "next")
	s.awaitValue(t, away, "db", "next")
}

func tokensAreRefused(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	for name, kind := range map[string]corev1.SecretType{"account": corev1.SecretTypeServiceAccountToken,
		"bootstrap": corev1.SecretTypeBootstrapToken} {
		token := newSecret(home, name, "v", pairs{replicateTo: away, corev1.ServiceAccountNameKey: "default"})
		token.Type = kind
		s.create(t, token)
		s.awaitEvent(t, home, name, "Refused", string(kind))
		s.assertAbsent(t, away, name)
	}
}

func pastedMarkersDeleteNothing(t *testing.T, s *stack) {
	home, away, other := s.namespace(t), s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "db", "ours", pairs{replicateTo: away})
	copied := s.awaitValue(t, away, "db", "ours")
	lookalike := newSecret(other, "db", "theirs", copied.Annotations)
	lookalike.Labels = copied.Labels
	lookalike = s.create(t, lookalike)
	s.awaitEvent(t, home, "db", "LeftAlone", other)
	s.deleteSecret(t, home, "db")
	s.awaitAbsent(t, away, "db")
	s.settle(t)
	s.assertUntouched(t, lookalike)
}

func falseFeedMovesNothing(t *testing.T, s *stack) {
	label := testenv.UniqueName("trusted")
	home, away, other := s.namespace(t), s.CreateNamespace(t, "ns", pairs{label: "yes"}, nil), s.namespace(t)
	asked := pairs{"decklog.io/replicate-to-matching": label}
	source, private := s.createSecret(t, home, "db", "v", asked), s.createSecret(t, home, "private", "v", nil)
	copied, theirs := s.awaitValue(t, away, "db", "v"), s.createSecret(t, other, "theirs", "v", nil)
	s.settle(t)

	js, sync := s.nats.Connect(t), subjects.Sync("default")
	for _, lie := range []feed.Entry{
		{Kind: feed.Namespaces, Namespace: other, Name: other, Labels: pairs{label: "yes"}},
		{Kind: feed.Namespaces, Namespace: away, Name: away},
		{Kind: feed.Secrets, Namespace: home, Name: "private", UID: string(private.UID), ResourceVersion: private.ResourceVersion,
			Annotations: pairs{replicateTo: other}, Digests: feed.Digests{KeyID: "k"}},
		{Kind: feed.Secrets, Namespace: other, Name: "theirs", UID: string(theirs.UID), ResourceVersion: theirs.ResourceVersion,
			Labels: copied.Labels, Annotations: pairs{"decklog.io/source": home + "/gone"}, Manager: feed.ManagerPrefix + home + "/gone"},
		{Kind: feed.Secrets, Namespace: home, Name: "db", Gone: true},
	} {
		_, err := js.Publish(t.Context(), sync.Object(lie.Object()), lie.Encode())
		testenv.Must(t, err)
		s.settle(t)
	}
	_, err := js.Publish(t.Context(), sync.Object(subjects.Object{Namespace: home, Kind: feed.Secrets.Resource(), Name: "db"}),
		[]byte("{not json"))
	testenv.Must(t, err)
	s.awaitEvent(t, home, "db", "BadFeedMessage", "only collectors")
	s.settle(t)
	s.assertAbsent(t, other, "db")
	s.assertAbsent(t, other, "private")
	s.assertUntouched(t, source, copied, theirs)
}

func protectedNamespacesMustAgree(t *testing.T, s *stack) {
	tenant := s.namespace(t)
	_, err := s.Client.CoreV1().ConfigMaps(tenant).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: tenant, Annotations: pairs{replicateTo: "kube-system"}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	s.awaitEvent(t, tenant, tenant, "Refused", "kube-system", "--source-namespaces", "accept-from="+tenant)
	present := func(want bool) error {
		if _, err := s.Client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), tenant, metav1.GetOptions{}); (err == nil) != want {
			return fmt.Errorf("the copy's presence should be %t: %w", want, err)
		}
		return nil
	}
	testenv.Must(t, present(false))
	plan := testenv.Decklog(t, "plan", "--kubeconfig", s.Kubeconfig, "-n", tenant)
	if !strings.Contains(plan.Stdout, "refuse    kube-system/"+tenant+": the namespace is protected") {
		t.Errorf("plan says %+v", plan)
	}
	s.patchNamespace(t, "kube-system", annotation("decklog.io/accept-from", tenant))
	testenv.Eventually(t, func() error { return present(true) })
	s.patchNamespace(t, "kube-system", `{"metadata":{"annotations":null}}`)
	testenv.Eventually(t, func() error { return present(false) })
}

func namespacesCanDecline(t *testing.T, s *stack) {
	home := s.CreateNamespace(t, "platform", nil, nil)
	open, closed := s.CreateNamespace(t, "ns", nil, pairs{"decklog.io/accept-from": "platform-*"}),
		s.CreateNamespace(t, "ns", nil, pairs{"decklog.io/accept-from": ""})
	s.createSecret(t, home, "db", "v", pairs{replicateTo: open + "," + closed})
	s.awaitValue(t, open, "db", "v")
	s.awaitEvent(t, home, "db", "Refused", closed, "accept-from")
	s.assertAbsent(t, closed, "db")
	s.patchNamespace(t, open, annotation("decklog.io/accept-from", "other"))
	s.awaitAbsent(t, open, "db")
}

func TestOperatorsRules(t *testing.T) {
	s := newStack(t, "--source-namespaces", "trusted-*", "--require-consent", "--deletion-policy", "retain")
	trusted, tenant := s.CreateNamespace(t, "trusted", nil, nil), s.namespace(t)
	willing, silent := s.CreateNamespace(t, "ns", nil, pairs{"decklog.io/accept-from": "*"}), s.namespace(t)
	s.createSecret(t, tenant, "untrusted", "v", pairs{replicateTo: willing})
	s.createSecret(t, trusted, "kept", "v", pairs{replicateTo: willing + "," + silent})
	s.createSecret(t, trusted, "dropped", "v", pairs{replicateTo: willing, "decklog.io/deletion-policy": "Delete"})
	kept := s.awaitValue(t, willing, "kept", "v")
	s.awaitValue(t, willing, "dropped", "v")
	s.awaitEvent(t, tenant, "untrusted", "Refused", "--source-namespaces")
	s.awaitEvent(t, trusted, "kept", "Refused", silent, "--require-consent")
	s.assertAbsent(t, willing, "untrusted")
	s.assertAbsent(t, silent, "kept")
	s.deleteSecret(t, trusted, "kept")
	s.deleteSecret(t, trusted, "dropped")
	s.awaitAbsent(t, willing, "dropped")
	s.awaitIdle(t)
	s.assertUntouched(t, kept)
}
