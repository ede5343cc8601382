package replicator_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/internal/test/testenv"
)

// generatorTenant has a namespace for generators, home, and one for their copies, away.
type generatorTenant struct {
	*testing.T
	*stack
	home, away string
}

type generatorStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions"`
	CopiesWanted       int                `json:"copiesWanted"`
	CopiesInSync       int                `json:"copiesInSync"`
	LastRotationTime   string             `json:"lastRotationTime"`
	NextRotationTime   string             `json:"nextRotationTime"`
}

func newGeneratorTenant(t *testing.T, s *stack) generatorTenant {
	return generatorTenant{T: t, stack: s, home: s.namespace(t), away: s.namespace(t)}
}

func (t generatorTenant) generators() dynamic.ResourceInterface {
	return t.Dynamic.Resource(schema.GroupVersionResource{Group: "decklog.io", Version: "v1alpha1",
		Resource: "secretgenerators"}).Namespace(t.home)
}

// tryApply applies a spec in YAML, in which AWAY stands for that namespace.
func (t generatorTenant) tryApply(name, spec string) error {
	text := fmt.Sprintf("{apiVersion: decklog.io/v1alpha1, kind: SecretGenerator, metadata: {name: %s}, spec: {%s}}", name,
		strings.ReplaceAll(spec, "AWAY", t.away))
	body, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		_, err = t.generators().Patch(t.Context(), name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test"})
	}
	return err
}

// apply applies a spec and waits for the reason of its Ready condition.
func (t generatorTenant) apply(name, spec, reason string) generatorStatus {
	t.Helper()
	testenv.Must(t, t.tryApply(name, spec))
	return t.await(name, reason)
}

func (t generatorTenant) await(name, reason string) (status generatorStatus) {
	t.Helper()
	testenv.Eventually(t, func() error {
		generator, err := t.generators().Get(t.Context(), name, metav1.GetOptions{})
		testenv.Must(t, err)
		fields, _, _ := unstructured.NestedMap(generator.Object, "status")
		testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status))
		ready := meta.FindStatusCondition(status.Conditions, "Ready")
		if ready == nil || ready.Reason != reason || (ready.Status == metav1.ConditionTrue) != (reason == "Synced") ||
			status.ObservedGeneration != generator.GetGeneration() || ready.ObservedGeneration != generator.GetGeneration() {
			return fmt.Errorf("generator %s at generation %d has %+v, want %s", name, generator.GetGeneration(), status, reason)
		}
		return nil
	})
	return status
}

func (t generatorTenant) rotate(name, request string) {
	t.Helper()
	_, err := t.generators().Patch(t.Context(), name, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"annotations":{"decklog.io/rotate":%q}}}`, request), metav1.PatchOptions{})
	testenv.Must(t, err)
}

func (t generatorTenant) deleteGenerator(name string, propagation metav1.DeletionPropagation) {
	t.Helper()
	testenv.Must(t, t.generators().Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &propagation}))
}

// secret returns nil if there is none.
func (t generatorTenant) secret(namespace, name string) *corev1.Secret {
	t.Helper()
	secret, err := t.secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	testenv.Must(t, err)
	return secret
}

// createTheirs makes a Secret whose password is "theirs".
func (t generatorTenant) createTheirs(namespace, name string, kind corev1.SecretType, annotations pairs) *corev1.Secret {
	t.Helper()
	return t.create(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: annotations}, Type: kind,
		StringData: pairs{"password": "theirs"}})
}

// awaitCopy waits until a Secret passes check, if there is one, and its copy has the same data. It returns the Secret.
func (t generatorTenant) awaitCopy(name string, check func(data map[string][]byte) bool) (source *corev1.Secret) {
	t.Helper()
	testenv.Eventually(t, func() error {
		source = t.secret(t.home, name)
		copied := t.secret(t.away, name)
		if source == nil || copied == nil || check != nil && !check(source.Data) || !equality.Semantic.DeepEqual(source.Data, copied.Data) {
			return fmt.Errorf("the Secret is %v and its copy %v", source, copied)
		}
		return nil
	})
	return source
}

func (t generatorTenant) awaitGone(name string) {
	t.Helper()
	t.awaitAbsent(t, t.home, name)
	t.awaitAbsent(t, t.away, name)
}

// passwordsUntil returns each password that a Secret has had, from one version of it up to another.
func (t generatorTenant) passwordsUntil(first, last *corev1.Secret) []string {
	t.Helper()
	events, err := t.secrets(first.Namespace).Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=" + first.Name, ResourceVersion: first.ResourceVersion,
		TimeoutSeconds: new(int64(testenv.Patience.Seconds())),
	})
	testenv.Must(t, err)
	defer events.Stop()
	passwords := []string{string(first.Data["password"])}
	for event := range events.ResultChan() {
		secret, ok := event.Object.(*corev1.Secret)
		if !ok {
			t.Fatalf("the watch gave %v", event.Object)
		}
		if password := string(secret.Data["password"]); password != passwords[len(passwords)-1] {
			passwords = append(passwords, password)
		}
		if secret.ResourceVersion == last.ResourceVersion {
			break
		}
	}
	return passwords
}

func generatorPasswordIsNot(old *corev1.Secret) func(map[string][]byte) bool {
	return func(data map[string][]byte) bool { return string(data["password"]) != string(old.Data["password"]) }
}

func generatorKeyIs(key, value string) func(map[string][]byte) bool {
	return func(data map[string][]byte) bool { return string(data[key]) == value }
}
