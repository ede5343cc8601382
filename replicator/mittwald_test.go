package replicator_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func (c cluster) awaitConfigMap(t testing.TB, namespace, name string, ok func(*corev1.ConfigMap) bool) {
	t.Helper()
	testenv.Eventually(t, func() error {
		found, err := c.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err == nil && !ok(found) {
			err = fmt.Errorf("%s/%s is not as expected: %s", namespace, name, found)
		}
		return err
	})
}

// assertReplicated checks the markers by which mittwald's replicator would know an object as up to date.
func assertReplicated(t *testing.T, object, source *corev1.Secret, keys string) {
	t.Helper()
	marks := object.Annotations
	_, err := time.Parse(time.RFC3339, marks[mittwald+"replicated-at"])
	if err != nil || marks[mittwald+"replicated-from-version"] != source.ResourceVersion || marks[mittwald+"replicated-keys"] != keys {
		t.Errorf("the markers are %v", marks)
	}
}

func mittwaldPushes(t *testing.T, s *stack) {
	label := testenv.UniqueName("tier")
	home, away, shared, taken := s.namespace(t), s.namespace(t), s.namespace(t), s.namespace(t)
	labelled := s.CreateNamespace(t, "ns", pairs{label: "web"}, nil)
	theirs := s.createSecret(t, taken, "db", "theirs", nil)
	source := newSecret(home, "db", "v", in(mittwald,
		"replicate-to", away+","+shared+","+taken, "replicate-to-matching", label, "keep-owner-references", "true"))
	source.Labels, source.Annotations["note"], source.Data["extra"] = pairs{"team": "a", "strimzi.io/cluster": "c"}, "n", []byte("e")
	source = s.create(t, source)
	copied := s.awaitValue(t, away, "db", "v")
	assertReplicated(t, copied, source, "extra,value")
	if copied.Labels["team"] != "a" || len(foreignKeys(copied.ObjectMeta)) != 4 {
		t.Errorf("the copy is %s", copied)
	}
	s.awaitEvent(t, home, "db", "Conflict", taken)
	s.awaitEvent(t, home, "db", "NotObeyed", "keep-owner-references")
	s.assertUntouched(t, theirs)

	s.awaitValue(t, labelled, "db", "v")
	s.patchNamespace(t, labelled, `{"metadata":{"labels":null}}`)
	s.awaitAbsent(t, labelled, "db")

	s.awaitValue(t, shared, "db", "v")
	s.patchSecret(t, shared, "db", `{"stringData":{"own":"x","value":"edited"}}`)
	s.awaitData(t, shared, "db", pairs{"value": "v", "extra": "e", "own": "x"})
	s.patchSecret(t, home, "db", `{"metadata":{"annotations":{"`+mittwald+`strip-labels":"false"}},"data":{"extra":null}}`)
	s.awaitData(t, shared, "db", pairs{"value": "v", "own": "x"})
	s.awaitSecret(t, away, "db", func(c *corev1.Secret) bool { return c.Labels["team"] == "" && len(c.Data) == 1 })

	s.deleteSecret(t, home, "db")
	s.awaitAbsent(t, away, "db")
	if released := s.awaitData(t, shared, "db", pairs{"own": "x"}); len(released.Annotations)+len(released.Labels) > 0 {
		t.Errorf("markers are left on %s", released)
	}
}

func mittwaldPulls(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	source := newSecret(home, "db", "v", in(mittwald, "replication-allowed", "t"))
	source.Labels, source.Data["extra"] = pairs{"team": "a"}, []byte("e")
	s.create(t, source)
	mine := newSecret(away, "mine", "", in(mittwald, "replicate-from", home+"/db", "replicate-to", home))
	mine.Data["own"] = []byte("x")
	s.create(t, mine)
	s.awaitEvent(t, away, "mine", "Refused", "chains")
	s.awaitEvent(t, away, "mine", "Refused", away+" in "+mittwald+"replication-allowed-namespaces")
	s.assertAbsent(t, home, "mine")

	source = s.patchSecret(t, home, "db", annotation(mittwald+"replication-allowed-namespaces", away))
	assertReplicated(t, s.awaitData(t, away, "mine", pairs{"value": "v", "extra": "e", "own": "x"}), source, "extra,value")
	s.patchSecret(t, home, "db", `{"data":{"extra":null}}`)
	pulled := s.awaitData(t, away, "mine", pairs{"value": "v", "own": "x"})
	if len(pulled.Labels) > 0 {
		t.Errorf("it took labels: %s", pulled)
	}
	s.createSecret(t, away, "spaced", "", in(mittwald, "replicate-from", " "+home+"/db"))
	s.awaitEvent(t, away, "spaced", "InvalidAnnotation", "without spaces")
	s.deleteSecret(t, away, "spaced")

	s.createSecret(t, away, "former", "", in(mittwald, "replicate-from", home+"/db"))
	s.awaitValue(t, away, "former", "v")
	former := s.patchSecret(t, away, "former", `{"metadata":{"annotations":{"`+mittwald+`replicate-from":null}}}`)
	s.setValue(t, home, "db", "next")
	pulled = s.awaitValue(t, away, "mine", "next")
	s.deleteSecret(t, home, "db")
	s.settle(t)
	s.assertUntouched(t, pulled, former)

	// mittwald's replicator lets anyone pull a ConfigMap.
	s.Kubectl(t, fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %[1]s, name: settings}, data: {a: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %[2]s, name: settings, annotations: {%[3]sreplicate-from: %[1]s/settings}}}`,
		home, away, mittwald), "create", "-f", "-")
	s.assertSays(t, 0, "plan -n "+away+" "+dialects, "refuse "+away+"/settings (pulls)", mittwald+"replication-allowed=true")
	s.Kubectl(t, "", "-n", home, "annotate", "configmap", "settings",
		mittwald+"replication-allowed=1", mittwald+"replication-allowed-namespaces=*")
	s.awaitConfigMap(t, away, "settings", func(c *corev1.ConfigMap) bool { return c.Data["a"] == "b" })
}

func mittwaldCopiesAreAdopted(t *testing.T, s *stack) {
	name := testenv.UniqueName("db")
	home, rival, plain := s.namespace(t), s.namespace(t), s.namespace(t)
	shared, disputed, stale := s.namespace(t), s.namespace(t), s.namespace(t)
	marked := func(namespace string, more ...string) *corev1.Secret {
		marks := append(more, "replicated-at", "2024-01-01T00:00:00Z", "replicated-from-version", "1", "replicated-keys", "value")
		secret := newSecret(namespace, name, "old", in(mittwald, marks...))
		secret.Labels = pairs{"app.kubernetes.io/instance": "app"}
		return secret
	}
	withOwn := marked(shared)
	withOwn.Type, withOwn.Data["own"] = "example.com/theirs", []byte("x")
	left, withOwn := s.create(t, marked(plain)), s.create(t, withOwn)
	untouched := []*corev1.Secret{s.create(t, marked(stale))}
	s.assertSays(t, 0, "plan -n "+stale+" "+dialects, "leave mittwald's replicator left a copy")

	// The disputed copy comes last, so that neither source is ever the only one that targets it.
	s.patchNamespace(t, disputed, annotation("decklog.io/accept-from", ""))
	untouched = append(untouched, s.create(t, marked(disputed)),
		s.createSecret(t, rival, name, "rival", in(mittwald, "replicate-to", disputed)))
	// Older releases marked sources too.
	source := marked(home, "replicate-to", plain+","+shared+","+disputed)
	source.Data["value"] = []byte("new")
	untouched = append(untouched, s.create(t, source))
	s.patchNamespace(t, disputed, annotation("decklog.io/accept-from", "*"))

	if adopted := s.awaitValue(t, plain, name, "new"); adopted.UID != left.UID || adopted.Labels["app.kubernetes.io/instance"] != "" {
		t.Errorf("%s became %s", left, adopted)
	}
	merged := s.awaitData(t, shared, name, pairs{"value": "new", "own": "x"})
	if merged.UID != withOwn.UID || fmt.Sprint(merged.Labels) != fmt.Sprint(withOwn.Labels) {
		t.Errorf("%s became %s", withOwn, merged)
	}
	s.awaitEvent(t, home, name, "Conflict", disputed, "could also be from "+rival)
	s.awaitEvent(t, home, name, "LeftAlone", stale)
	s.assertUntouched(t, untouched...)
	s.patchSecret(t, disputed, name, annotation("decklog.io/adopt", home+"/"+name))
	s.awaitValue(t, disputed, name, "new")

	// The object stays its owner's even once the source has all of its keys.
	s.patchSecret(t, home, name, `{"stringData":{"own":"covered"}}`)
	s.awaitData(t, shared, name, pairs{"value": "new", "own": "covered"})
	s.patchSecret(t, home, name, annotation(mittwald+"replicate-to", disputed))
	s.awaitAbsent(t, plain, name)
	s.awaitData(t, shared, name, pairs{})
}

func mittwaldOtherKinds(t *testing.T, s *stack) {
	home := s.namespace(t)
	s.Kubectl(t, fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, annotations: {%[1]sreplicate-to: dev}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: robot, annotations: {%[1]sreplicate-from: a/b}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: robot, annotations: {%[1]sreplicate-to-matching: ""}},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: robot}}`, mittwald), "create", "-n", home, "-f", "-")
	refused := " " + home + "/robot refuse"
	s.assertSays(t, 0, "plan -n "+home+" "+dialects,
		"ServiceAccount"+refused, "Role"+refused, "RoleBinding"+refused, "deploy it to each namespace")
}
