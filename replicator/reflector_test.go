package replicator_test

import (
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decklog/decklog/internal/test/testenv"
)

// assertReflected checks the markers by which Reflector would know an object as up to date.
func assertReflected(t *testing.T, object, source *corev1.Secret, auto string) {
	t.Helper()
	marks := object.Annotations
	if marks[reflector+"reflects"] != source.Namespace+"/"+source.Name || marks[reflector+"auto-reflects"] != auto ||
		marks[reflector+"reflected-version"] != source.ResourceVersion ||
		!regexp.MustCompile(`^\d{4}-.*\+00:00$`).MatchString(marks[reflector+"reflected-at"]) {
		t.Errorf("the markers are %v", marks)
	}
}

func reflectorPushes(t *testing.T, s *stack) {
	home, away, taken := s.namespace(t), s.namespace(t), s.namespace(t)
	theirs := s.createSecret(t, taken, "db", "theirs", pairs{"note": "theirs"})
	source := newSecret(home, "db", "v", reflectedTo(home+","+away+","+taken))
	source.Type, source.Immutable, source.Labels, source.Annotations["note"] = "example.com/custom", new(true), pairs{"team": "a"}, "n"
	source = s.create(t, source)
	copied := s.awaitValue(t, away, "db", "v")
	assertReflected(t, copied, source, "True")
	if len(foreignKeys(copied.ObjectMeta)) != 4 || copied.Immutable != nil || copied.Type != source.Type {
		t.Errorf("the copy is %s", copied)
	}
	s.awaitEvent(t, home, "db", "Conflict", taken)
	s.assertUntouched(t, source, theirs)

	s.patchSecret(t, away, "db", `{"metadata":{"labels":{"own":"x"}},"stringData":{"value":"edited","own":"x"}}`)
	if restored := s.awaitData(t, away, "db", pairs{"value": "v"}); restored.Labels["own"] != "x" {
		t.Errorf("the copy's own label is gone: %s", restored)
	}
	s.deleteSecret(t, away, "db")
	s.awaitValue(t, away, "db", "v")
	s.patchSecret(t, home, "db", annotation("decklog.io/replicate-metadata", "true"))
	s.awaitSecret(t, away, "db", func(c *corev1.Secret) bool { return c.Labels["team"] == "a" && c.Annotations["note"] == "n" })
	s.patchSecret(t, home, "db", annotation(reflector+"reflection-auto-enabled", "false"))
	s.awaitAbsent(t, away, "db")

	release := newSecret(home, "release", "v", reflectedTo(away))
	release.Type = "helm.sh/release.v1"
	s.create(t, release)
	s.awaitEvent(t, home, "release", "Refused", "Helm")
	s.assertAbsent(t, away, "release")

	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Annotations: reflectedTo(away)}}
	settings.Data, settings.BinaryData = pairs{"a": "1"}, map[string][]byte{"b": {0xff}}
	_, err := s.Client.CoreV1().ConfigMaps(home).Create(t.Context(), settings, metav1.CreateOptions{})
	testenv.Must(t, err)
	s.awaitConfigMap(t, away, "settings", func(c *corev1.ConfigMap) bool { return c.Data["a"] == "1" && len(c.BinaryData["b"]) == 1 })
}

func reflectorPulls(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	source := s.createSecret(t, home, "db", "v", in(reflector, "reflection-allowed", "true"))
	mine := newSecret(away, "mine", "", in(reflector, "reflects", " "+home+"/db "))
	mine.Labels, mine.Data["own"] = pairs{"team": "b"}, []byte("x")
	s.create(t, mine)
	pulled := s.awaitData(t, away, "mine", pairs{"value": "v"})
	if len(pulled.Labels) != 1 || pulled.Annotations[reflector+"auto-reflects"] != "False" {
		t.Errorf("the object is %s", pulled)
	}
	s.patchSecret(t, away, "mine", `{"metadata":{"annotations":{"`+reflector+`reflected-version":"","`+reflector+`reflects":"`+home+`/db"}}}`)
	pulled = s.awaitSecret(t, away, "mine", func(o *corev1.Secret) bool { return o.Annotations[reflector+"reflected-version"] != "" })
	assertReflected(t, pulled, source, "False")
	s.assertAbsent(t, away, "db")

	relay := newSecret(away, "relay", "", reflectedTo(home))
	relay.Annotations[reflector+"reflects"] = home + "/db"
	s.create(t, relay)
	s.awaitValue(t, away, relay.Name, "v")
	s.awaitEvent(t, away, relay.Name, "Refused", "chains")
	s.assertAbsent(t, home, relay.Name)

	s.createSecret(t, away, "bare", "", in(reflector, "reflects", "db"))
	s.awaitEvent(t, away, "bare", "InvalidAnnotation", "<namespace>/<name>")

	s.patchSecret(t, home, "db", `{"metadata":{"annotations":{"`+reflector+`reflection-allowed":"false"}},"stringData":{"value":"next"}}`)
	s.awaitEvent(t, away, "mine", "Refused", reflector+"reflection-allowed=true")
	s.deleteSecret(t, home, "db")
	s.settle(t)
	s.assertUntouched(t, pulled)
}

// leftByReflector has the quotes that old releases put round the time.
func leftByReflector(source string) pairs {
	return in(reflector, "reflects", source, "auto-reflects", "True", "reflected-version", "1", "reflected-at", `"2024-01-01T00:00:00+00:00"`)
}

func reflectorCopiesAreAdopted(t *testing.T, s *stack) {
	home, away, outside := s.namespace(t), s.namespace(t), s.namespace(t)
	left := s.createSecret(t, away, "db", "old", leftByReflector(home+"/db"))
	stray := s.createSecret(t, outside, "db", "old", leftByReflector(home+"/db"))
	source := newSecret(home, "db", "new", reflectedTo(away))
	source.Type = "example.com/another"
	source = s.create(t, source)
	adopted := s.awaitValue(t, away, "db", "new")
	assertReflected(t, adopted, source, "True")
	if adopted.UID != left.UID {
		t.Error("it was not taken over in place")
	}
	s.awaitEvent(t, home, "db", "LeftAlone", outside)
	s.assertSays(t, 0, "plan -n "+home, "obeyed only with --dialects reflector", "0 to delete")

	// Moving on to decklog's own annotations keeps the copy, and drops Reflector's markers.
	s.patchSecret(t, home, "db", `{"metadata":{"annotations":{"`+reflector+`reflection-allowed":null,"`+replicateTo+`":"`+away+`"}}}`)
	s.awaitSecret(t, away, "db", func(c *corev1.Secret) bool { return len(foreignKeys(c.ObjectMeta)) == 0 })
	s.deleteSecret(t, home, "db")
	s.awaitAbsent(t, away, "db")
	s.settle(t)
	s.assertUntouched(t, stray)
}

func reflectorMarkedAUsersObject(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, away, "db", "", in(reflector, "reflects", home+"/db"))
	_, err := s.secrets(away).Patch(t.Context(), "db", types.MergePatchType, []byte(annotation(reflector+"auto-reflects", "True")),
		metav1.PatchOptions{FieldManager: "reflector"})
	testenv.Must(t, err)
	s.createSecret(t, home, "db", "v", reflectedTo(away))
	pulled := s.awaitValue(t, away, "db", "v")
	s.deleteSecret(t, home, "db")
	s.awaitEvent(t, away, "db", "Refused", "does not exist or")
	s.assertUntouched(t, pulled)
	if slices.ContainsFunc(s.events(t, home, "db"), func(e corev1.Event) bool { return e.Reason == "Conflict" }) {
		t.Error("the object that pulls was reported as a conflict")
	}
}
