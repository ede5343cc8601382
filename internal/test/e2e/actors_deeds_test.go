package e2e

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// These start the values of ConfigMaps and Secrets. Each is valid base64.
const (
	actorsValue  = "PlainValue00"
	actorsSecret = "SecretValue0"
)

// actorsDeed is a change that a user is known to have made.
type actorsDeed struct {
	what, user, impersonator string
	// contested changes may stay unknown where there is no exact join.
	contested bool
	// byDelete changes are exact or matched, depending on how the API server answers.
	byDelete bool
	// began is a time before the request.
	began time.Time
}

type actorsDeeds struct {
	mu    sync.Mutex
	byKey map[string]actorsDeed
	// latest is when the last deed was added.
	latest time.Time
}

func actorsKey(change record.Type, uid, version string) string {
	if change == record.Deleted {
		version = ""
	}
	return string(change) + " " + uid + " " + version
}

func (d *actorsDeeds) add(change record.Type, object metav1.Object, deed actorsDeed) {
	d.mu.Lock()
	defer d.mu.Unlock()
	deed.byDelete = deed.byDelete || change == record.Deleted
	deed.began, d.latest = cmp.Or(deed.began, d.latest), time.Now()
	d.byKey[actorsKey(change, string(object.GetUID()), object.GetResourceVersion())] = deed
}

// seenLate returns the uids of the objects with a change that may have reached a
// collector more than 5 s after it was made. A join by name and time promises
// nothing for those, and a test cannot keep a busy machine from causing that.
func (d *actorsDeeds) seenLate(entries map[string]history.Entry) map[string]bool {
	late := map[string]bool{}
	for key, deed := range d.byKey {
		if e := entries[key]; e.Time.Sub(deed.began) > 5*time.Second {
			late[e.UID] = true
		}
	}
	return late
}

// actOut has alice and bob write in every way, and returns who changed what.
func actOut(t *testing.T, plane *testenv.ControlPlane, namespace string) *actorsDeeds {
	deeds := &actorsDeeds{byKey: map[string]actorsDeed{}, latest: time.Now()}
	configs := map[string]*rest.Config{}
	for user, token := range map[string]string{"alice": "alice", "bob": "bob", "carol": "alice"} {
		configs[user] = plane.ConfigFor(plane.Token(token))
	}
	configs["carol"].Impersonate = rest.ImpersonationConfig{UserName: "carol", Groups: []string{"people"}}
	for kind, value := range map[string]string{"ConfigMap": actorsValue, "Secret": actorsSecret} {
		play := &actorsPlay{t: t, deeds: deeds, kind: kind, value: value, as: map[string]dynamic.ResourceInterface{}}
		for user, config := range configs {
			play.as[user] = dynamic.NewForConfigOrDie(config).Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")).Namespace(namespace)
		}
		play.everyVerb()
		play.withoutEffect()
		play.finalizer()
		play.race()
		play.collection()
	}
	actOnWorkloads(t, deeds, namespace, kubernetes.NewForConfigOrDie(configs["alice"]), kubernetes.NewForConfigOrDie(configs["bob"]))
	_, err := kubernetes.NewForConfigOrDie(configs["bob"]).CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "unrecorded"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	return deeds
}

// actorsCached makes a read wait until the API server's cache has an object's
// version. A write that starts from a stale cache would race with the one before.
func actorsCached(object metav1.Object) metav1.GetOptions {
	return metav1.GetOptions{ResourceVersion: object.GetResourceVersion()}
}

// actorsPlay writes ConfigMaps or Secrets.
type actorsPlay struct {
	t           *testing.T
	deeds       *actorsDeeds
	kind, value string
	as          map[string]dynamic.ResourceInterface
}

func (p *actorsPlay) object(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": p.kind, "data": map[string]any{"key": p.value}}}
	object.SetName(name)
	return object
}

// did returns a function that takes a client's results and notes the deed.
func (p *actorsPlay) did(change record.Type, deed actorsDeed) func(*unstructured.Unstructured, error) *unstructured.Unstructured {
	return func(object *unstructured.Unstructured, err error) *unstructured.Unstructured {
		p.t.Helper()
		testenv.Must(p.t, err)
		deed.what = p.kind + " " + deed.what
		p.deeds.add(change, object, deed)
		if change != record.Deleted {
			_, err = p.as["alice"].Get(p.t.Context(), object.GetName(), actorsCached(object))
			testenv.Must(p.t, err)
		}
		return object
	}
}

func (p *actorsPlay) create(user string, object *unstructured.Unstructured) *unstructured.Unstructured {
	return p.did(record.Created, actorsDeed{what: "create " + object.GetName(), user: user})(p.as[user].Create(p.t.Context(), object, metav1.CreateOptions{}))
}

func (p *actorsPlay) label(user, name, value string, dryRun ...string) (*unstructured.Unstructured, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"step":%q}}}`, value)
	return p.as[user].Patch(p.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
}

func (p *actorsPlay) everyVerb() {
	ctx, alice, bob := p.t.Context(), p.as["alice"], p.as["bob"]
	object := p.create("alice", p.object("plain"))
	object.SetLabels(map[string]string{"step": "update"})
	p.did(record.Updated, actorsDeed{what: "update", user: "bob"})(bob.Update(ctx, object, metav1.UpdateOptions{}))
	p.did(record.Updated, actorsDeed{what: "patch", user: "alice"})(p.label("alice", "plain", "patch"))
	p.did(record.Updated, actorsDeed{what: "JSON patch", user: "bob"})(
		bob.Patch(ctx, "plain", types.JSONPatchType, []byte(`[{"op":"remove","path":"/metadata/labels"}]`), metav1.PatchOptions{}))
	p.did(record.Updated, actorsDeed{what: "impersonation", user: "carol", impersonator: "alice"})(p.label("carol", "plain", "as"))
	p.did(record.Deleted, actorsDeed{what: "delete", user: "bob"})(object, bob.Delete(ctx, "plain", metav1.DeleteOptions{}))

	applied := p.object("applied")
	p.did(record.Created, actorsDeed{what: "apply that creates", user: "bob"})(bob.Apply(ctx, "applied", applied, metav1.ApplyOptions{FieldManager: "shared"}))
	applied.SetLabels(map[string]string{"batch": "yes"})
	p.did(record.Updated, actorsDeed{what: "apply", user: "alice"})(alice.Apply(ctx, "applied", applied, metav1.ApplyOptions{FieldManager: "shared"}))
}

func (p *actorsPlay) collection() {
	ctx, alice := p.t.Context(), p.as["alice"]
	for i := range 2 {
		generated := p.object("")
		generated.SetGenerateName("generated-")
		generated.SetLabels(map[string]string{"batch": "generated"})
		p.did(record.Deleted, actorsDeed{what: fmt.Sprint("deletecollection ", i), user: "alice"})(p.create("bob", generated), nil)
	}
	testenv.Must(p.t, alice.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "batch=generated"}))
}

// withoutEffect surrounds alice's changes with requests of bob's that change nothing.
func (p *actorsPlay) withoutEffect() {
	ctx, bob, dryRun := p.t.Context(), p.as["bob"], []string{metav1.DryRunAll}
	_, err := bob.Create(ctx, p.object("quiet"), metav1.CreateOptions{DryRun: dryRun})
	testenv.Must(p.t, err)
	stale := p.create("alice", p.object("quiet"))
	_, err = p.label("bob", "quiet", "dry", dryRun...)
	testenv.Must(p.t, err)
	// At the Metadata level, a no-op looks like a change.
	current := p.did(record.Updated, actorsDeed{what: "patch before no-ops", user: "alice", contested: p.kind == "Secret"})(p.label("alice", "quiet", "real"))
	_, err = p.label("bob", "quiet", "real")
	testenv.Must(p.t, err)
	_, err = bob.Update(ctx, current, metav1.UpdateOptions{})
	testenv.Must(p.t, err)
	_, conflict := bob.Update(ctx, stale, metav1.UpdateOptions{})
	_, exists := bob.Create(ctx, p.object("quiet"), metav1.CreateOptions{})
	if conflict == nil || exists == nil {
		p.t.Fatalf("requests that should fail gave %v and %v", conflict, exists)
	}
	testenv.Must(p.t, bob.Delete(ctx, "quiet", metav1.DeleteOptions{DryRun: dryRun}))
	p.did(record.Deleted, actorsDeed{what: "delete after a dry run", user: "alice"})(current, p.as["alice"].Delete(ctx, "quiet", metav1.DeleteOptions{}))
}

func (p *actorsPlay) finalizer() {
	ctx, bob := p.t.Context(), p.as["bob"]
	object := p.object("held")
	object.SetFinalizers([]string{"example.com/hold"})
	p.create("bob", object)
	testenv.Must(p.t, p.as["alice"].Delete(ctx, "held", metav1.DeleteOptions{}))
	object = p.did(record.Updated, actorsDeed{what: "delete that is held", user: "alice", contested: p.kind == "Secret"})(bob.Get(ctx, "held", metav1.GetOptions{}))
	testenv.Must(p.t, bob.Delete(ctx, "held", metav1.DeleteOptions{}))
	_, err := bob.Patch(ctx, "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	p.did(record.Deleted, actorsDeed{what: "delete that was held", user: "alice"})(object, err)
}

func (p *actorsPlay) race() {
	p.create("alice", p.object("race"))
	var racers sync.WaitGroup
	for _, user := range []string{"alice", "bob"} {
		racers.Go(func() {
			for i := range 25 {
				began := time.Now()
				object, err := p.label(user, "race", fmt.Sprint(user, i))
				if err != nil {
					p.t.Error(err)
					return
				}
				p.deeds.add(record.Updated, object, actorsDeed{what: fmt.Sprint(p.kind, " race ", i), user: user, contested: true, began: began})
			}
		})
	}
	racers.Wait()
}

func actOnWorkloads(t *testing.T, deeds *actorsDeeds, namespace string, alice, bob *kubernetes.Clientset) {
	ctx, labels := t.Context(), map[string]string{"app": "web"}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}
	deployment, err := alice.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	deeds.add(record.Created, deployment, actorsDeed{what: "create a Deployment", user: "alice"})
	scale, err := bob.AppsV1().Deployments(namespace).GetScale(ctx, "web", metav1.GetOptions{})
	testenv.Must(t, err)
	scale.Spec.Replicas = 3
	scale, err = bob.AppsV1().Deployments(namespace).UpdateScale(ctx, "web", scale, metav1.UpdateOptions{})
	testenv.Must(t, err)
	deeds.add(record.Updated, scale, actorsDeed{what: "scale", user: "bob"})
	_, err = alice.AppsV1().Deployments(namespace).Get(ctx, "web", actorsCached(scale))
	testenv.Must(t, err)
	deployment, err = alice.AppsV1().Deployments(namespace).Patch(ctx, "web", types.MergePatchType, []byte(`{"status":{"replicas":3}}`), metav1.PatchOptions{}, "status")
	testenv.Must(t, err)
	deeds.add(record.Updated, deployment, actorsDeed{what: "status", user: "alice"})

	// Here bob plays the kubelet, which completes a graceful deletion.
	spec.NodeName = "node"
	for how, remove := range map[string]func(name string) error{
		"deleted": func(name string) error {
			return alice.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{})
		},
		"evicted": func(name string) error {
			return alice.CoreV1().Pods(namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}})
		},
	} {
		_, err := bob.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: how}, Spec: spec}, metav1.CreateOptions{})
		testenv.Must(t, err)
		testenv.Must(t, remove(how))
		pod, err := bob.CoreV1().Pods(namespace).Get(ctx, how, metav1.GetOptions{})
		testenv.Must(t, err)
		deeds.add(record.Updated, pod, actorsDeed{what: "a Pod that starts to be " + how, user: "alice", byDelete: true})
		_, err = bob.CoreV1().Pods(namespace).Get(ctx, how, actorsCached(pod))
		testenv.Must(t, err)
		testenv.Must(t, bob.CoreV1().Pods(namespace).Delete(ctx, how, *metav1.NewDeleteOptions(0)))
		deeds.add(record.Deleted, pod, actorsDeed{what: "a Pod that is " + how, user: "alice"})
	}
}
