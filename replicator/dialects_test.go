package replicator_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

const (
	reflector = "reflector.v1.k8s.emberstack.com/"
	mittwald  = "replicator.v1.mittwald.de/"
	dialects  = "--dialects=reflector,mittwald"
)

func TestDialectsAndPulls(t *testing.T) {
	s := newStack(t, dialects)
	// These reach every namespace, so they go before there are more.
	t.Run("each dialect chooses namespaces in its own way", func(t *testing.T) { dialectsChooseNamespaces(t, s) })
	s.subtests(t, map[string]func(*testing.T, *stack){
		"Reflector's copies hold data alone":           reflectorPushes,
		"Reflector's pulls replace the data":           reflectorPulls,
		"Reflector's copies are taken over":            reflectorCopiesAreAdopted,
		"a user's object that Reflector marked stays":  reflectorMarkedAUsersObject,
		"what people deploy is never taken as a copy":  deployedObjectsStayTheirOwners,
		"a withheld key leaves a typed copy":           withheldKeysLeaveTypedCopies,
		"mittwald's copies take labels and merge keys": mittwaldPushes,
		"mittwald's pulls merge, and need permission":  mittwaldPulls,
		"mittwald's copies are taken over":             mittwaldCopiesAreAdopted,
		"mittwald's other kinds are refused":           mittwaldOtherKinds,
		"a bad pattern deletes nothing":                badPatternsDeleteNothing,
		"a second controller is reported":              secondControllerIsReported,
		"a pulled object stays its owner's":            pulledObjectsStayTheirOwners,
		"a refused pull tells nothing":                 refusedPullsTellNothing,
		"pulls need the namespace's consent":           pullsNeedConsent,
		"pulls form no chains or loops":                pullsFormNoChains,
		"typed and immutable objects pull":             typedObjectsPull,
		"copies shows how each stands":                 copiesShowsEach,
	})
}

// in prefixes each key, and takes keys and values in turn.
func in(prefix string, keysAndValues ...string) pairs {
	annotations := pairs{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		annotations[prefix+pair[0]] = pair[1]
	}
	return annotations
}

func reflectedTo(list string) pairs {
	return in(reflector, "reflection-allowed", "true", "reflection-auto-enabled", "true", "reflection-auto-namespaces", list)
}

func dataOf(secret *corev1.Secret) pairs {
	data := pairs{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (c cluster) awaitData(t testing.TB, namespace, name string, want pairs) *corev1.Secret {
	t.Helper()
	return c.awaitSecret(t, namespace, name, func(secret *corev1.Secret) bool { return maps.Equal(dataOf(secret), want) })
}

// assertSays runs a command on the cluster and checks its exit status and its output, in which runs of spaces count as one.
func (c cluster) assertSays(t testing.TB, status int, args string, phrases ...string) {
	t.Helper()
	result := testenv.Decklog(t, append(strings.Fields(args), "--kubeconfig", c.Kubeconfig)...)
	said := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	if result.Status != status || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(said, phrase) }) {
		t.Errorf("decklog %s should give status %d and %q:\n%+v", args, status, phrases, result)
	}
}

func dialectsChooseNamespaces(t *testing.T, s *stack) {
	p := testenv.UniqueName("d")
	home, names := s.namespace(t), []string{"dev", "dev2", "team-a"}
	for _, name := range names {
		s.patchNamespace(t, s.namedNamespace(t, p+"-"+name), fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, p, name))
	}
	const all = "dev dev2 team-a"
	// In the values, @ stands for the prefix of the names, and # for the label's key.
	auto := func(more ...string) pairs {
		return in(reflector, append([]string{"reflection-allowed", " TRUE ", "reflection-auto-enabled", "True"}, more...)...)
	}
	tests := []struct {
		annotations pairs
		want        string
	}{
		{auto("reflection-auto-namespaces", " "), all},
		{auto("reflection-allowed", "1"), ""},
		{auto("reflection-auto-enabled", "yes"), ""},
		{auto("reflection-auto-namespaces", ","), ""},
		{auto("reflection-auto-namespaces", " @dev , ,@team-.*"), "dev team-a"},
		{auto("reflection-auto-namespaces", "@dev|@dev2,@TEAM-A"), "dev"},
		{auto("reflection-auto-namespaces", "@dev[0-9]{1,3},@team-*"), ""},
		{auto("reflection-allowed-namespaces", "@dev.*", "reflection-auto-namespaces", "@dev2,@team-a"), "dev2"},
		{auto("reflection-auto-namespaces-selector", "#=dev,#=dev2"), "dev2"},
		{auto("reflection-allowed-namespaces", "@dev", "reflection-allowed-namespaces-selector", "# in (team-a,x)"), "dev team-a"},
		{auto("reflection-auto-namespaces", "@dev", "reflection-auto-namespaces-selector", "#>1"), "dev"},
		{in(mittwald, "replicate-to", ""), ""},
		{in(mittwald, "replicate-to", "*"), all},
		{in(mittwald, "replicate-to", "@dev, @team-*,@DEV2"), "dev"},
		{in(mittwald, "replicate-to", "@dev|"+p+"-none"), "dev dev2"},
		{in(mittwald, "replicate-to", "(,@dev2"), "dev2"},
		{in(mittwald, "replicate-to-matching", ""), all},
		{in(mittwald, "replicate-to-matching", "#=dev,#=dev2"), ""},
		{in(mittwald, "replicate-to-matching", "# in (dev"), ""},
		{in(mittwald, "replicate-to", "@dev", "replicate-to-matching", "#=team-a"), "dev team-a"},
	}
	for i, test := range tests {
		for key, value := range test.annotations {
			test.annotations[key] = strings.NewReplacer("@", p+"-", "#", p).Replace(value)
		}
		if test.want == all {
			// Other tests' namespaces are left out, to save time.
			test.annotations[replicateTo] = "![^d]*"
		}
		s.createSecret(t, home, fmt.Sprint("row-", i), "v", test.annotations)
	}
	s.settle(t)
	for i, test := range tests {
		for _, name := range names {
			if slices.Contains(strings.Fields(test.want), name) {
				s.awaitValue(t, p+"-"+name, fmt.Sprint("row-", i), "v")
			} else if err := s.checkAbsent(t, p+"-"+name, fmt.Sprint("row-", i)); err != nil {
				t.Errorf("%v: %v", test.annotations, err)
			}
		}
	}
	testenv.Must(t, s.secrets(home).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func badPatternsDeleteNothing(t *testing.T, s *stack) {
	home, away, other := s.namespace(t), s.namespace(t), s.namespace(t)
	for name, key := range (pairs{"reflected": reflector + "reflection-auto-namespaces", "replicated": mittwald + "replicate-to"}) {
		annotations := pairs{key: away}
		if name == "reflected" {
			annotations = reflectedTo(away)
		}
		s.createSecret(t, home, name, "v", annotations)
		copied := s.awaitValue(t, away, name, "v")
		s.patchSecret(t, home, name, annotation(key, "(?!prod)"+away+","+other))
		s.awaitEvent(t, home, name, "InvalidAnnotation", key, "without look-around")
		// The other entry still works.
		s.setValue(t, home, name, "next")
		s.awaitValue(t, other, name, "next")
		s.assertUntouched(t, copied)
	}
	s.assertSays(t, 1, "plan -n "+home+" "+dialects, "Go can read", "0 to delete")
	s.patchSecret(t, home, "replicated", annotation(mittwald+"replicate-to", other))
	s.awaitAbsent(t, away, "replicated")
}

func deployedObjectsStayTheirOwners(t *testing.T, s *stack) {
	const applied = corev1.LastAppliedConfigAnnotation
	home, helm, kubectl, restored := s.namespace(t), s.namespace(t), s.namespace(t), s.namespace(t)
	targets, merged := helm+","+kubectl+","+restored, testenv.UniqueName("merged")
	var hijacked []*corev1.Secret
	for namespace, mark := range map[string]pairs{
		helm: {"meta.helm.sh/release-name": "app"}, kubectl: {applied: "{}"},
		restored: {applied: fmt.Sprintf(`{"%sauto-reflects": "True", "%sreplicated-keys": "value"}`, reflector, mittwald)},
	} {
		byReflector, byMittwald := leftByReflector(home+"/db"), in(mittwald, "replicated-from-version", "1", "replicated-keys", "value")
		maps.Copy(byReflector, mark)
		maps.Copy(byMittwald, mark)
		s.createSecret(t, namespace, merged, "old", byMittwald)
		if left := s.createSecret(t, namespace, "db", "theirs", byReflector); namespace != restored {
			hijacked = append(hijacked, left)
		}
	}
	s.createSecret(t, home, "db", "v", reflectedTo(targets))
	source := newSecret(home, merged, "v", in(mittwald, "replicate-to", targets))
	source.Labels = pairs{"team": "a"}
	s.create(t, source)
	s.awaitEvent(t, home, "db", "Conflict", helm, kubectl, "auto-reflects to False")
	s.awaitValue(t, restored, "db", "v")
	for _, namespace := range []string{helm, kubectl, restored} {
		if found := s.awaitValue(t, namespace, merged, "v"); (len(found.Labels) > 0) != (namespace == restored) {
			t.Errorf("the labels in %s are %v", namespace, found.Labels)
		}
	}
	s.assertSays(t, 0, "plan -n "+home+" "+dialects, "conflict "+helm+"/db: Reflector marked")

	s.deleteSecret(t, home, "db")
	s.deleteSecret(t, home, merged)
	s.awaitAbsent(t, restored, "db")
	s.awaitAbsent(t, restored, merged)
	s.awaitData(t, helm, merged, pairs{})
	s.awaitData(t, kubectl, merged, pairs{})
	s.assertUntouched(t, hijacked...)
}

func withheldKeysLeaveTypedCopies(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	source := newSecret(home, "tls", "", reflectedTo(away+",kube-system"))
	source.Type, source.Data = corev1.SecretTypeTLS, map[string][]byte{"tls.crt": []byte("public"), "tls.key": []byte("private")}
	source.Annotations[reflector+"reflection-allowed-namespace"] = "none"
	s.create(t, source)
	s.awaitData(t, away, "tls", pairs{"tls.crt": "public", "tls.key": "private"})
	s.awaitEvent(t, home, "tls", "Refused", "kube-system", "protected")
	s.awaitEvent(t, home, "tls", "NotObeyed", "reflection-allowed-namespace is not known")
	s.patchSecret(t, home, "tls", annotation("decklog.io/replicate-keys", "tls.crt"))
	s.awaitData(t, away, "tls", pairs{"tls.crt": "public"})
}

func secondControllerIsReported(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "db", "v", reflectedTo(away))
	s.awaitValue(t, away, "db", "v")
	s.patchSecret(t, away, "db", annotation(reflector+"reflected-version", "1"))
	s.awaitEvent(t, home, "db", "Contested", "Reflector has written")

	// A GitOps tool keeps emptying an object that pulls.
	s.createSecret(t, away, "pulled", "", in(reflector, "reflects", home+"/db"))
	s.awaitValue(t, away, "pulled", "v")
	s.repeatUntilBackoff(t, away, "pulled", func() { s.setValue(t, away, "pulled", "") })
	s.setValue(t, home, "db", "next")
	s.awaitValue(t, away, "pulled", "next")

	// mittwald's replicator keeps writing its own version into a pushed copy.
	s.createSecret(t, home, "pushed", "v", in(mittwald, "replicate-to", away))
	s.awaitValue(t, away, "pushed", "v")
	rewrite := func() { s.patchSecret(t, away, "pushed", annotation(mittwald+"replicated-from-version", "1")) }
	rewrite()
	s.awaitEvent(t, home, "pushed", "Contested", "mittwald's replicator has written")
	s.repeatUntilBackoff(t, home, "pushed", rewrite)
	source := s.setValue(t, home, "pushed", "next")
	assertReplicated(t, s.awaitValue(t, away, "pushed", "next"), source, "value")
}

// repeatUntilBackoff writes until an Event on the named object says that the replicator backs off.
func (c cluster) repeatUntilBackoff(t *testing.T, namespace, name string, write func()) {
	t.Helper()
	testenv.Eventually(t, func() error {
		write()
		for _, event := range c.events(t, namespace, name) {
			if event.Reason == "Contested" && strings.Contains(event.Message, "less and less often") {
				return nil
			}
		}
		return fmt.Errorf("the replicator has not backed off")
	})
}

func copiesShowsEach(t *testing.T, s *stack) {
	home, away, taken := s.namespace(t), s.namespace(t), s.namespace(t)
	closed := s.CreateNamespace(t, "closed", nil, pairs{"decklog.io/accept-from": ""})
	s.createSecret(t, home, "db", "v", pairs{replicateTo: away + "," + closed + "*", pullableBy: taken})
	s.createSecret(t, taken, "mine", "", pairs{pullFrom: home + "/db"})
	s.awaitValue(t, away, "db", "v")
	s.awaitValue(t, taken, "mine", "v")
	s.assertSays(t, 0, "copies secret/db --strict -n "+home,
		away+"/db in step", taken+"/mine (pulls) in step", closed+"/db refused", "2 in step, 0 need attention")
	s.createSecret(t, taken, "db", "theirs", nil)
	s.patchSecret(t, home, "db", annotation(replicateTo, strings.Join([]string{away, taken, closed}, ",")))
	s.assertSays(t, 1, "copies --strict -o json -n "+home, `"state": "conflict", "fault": true`, "2 need attention")
	s.assertSays(t, 1, "copies cm/db -n "+home, `no ConfigMap named "db"`)
	s.assertSays(t, 2, "copies pod/db", "secret/NAME")
}
