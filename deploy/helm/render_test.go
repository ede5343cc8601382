package chart

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/decklog/decklog/internal/test/testenv"
)

func objects(t *testing.T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var found []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		object := new(unstructured.Unstructured)
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return found
		}
		if testenv.Must(t, err); object.Object != nil {
			found = append(found, object)
		}
	}
}

func TestRendersAreIdenticalAndHoldNoSecret(t *testing.T) {
	t.Parallel()
	values := load(t, "testdata/everything.yaml")
	first := succeeded(t, render(t, "decklog", values))
	if first != succeeded(t, render(t, "decklog", values)) {
		t.Error("two renders differ")
	}
	if slices.ContainsFunc(objects(t, first), func(o *unstructured.Unstructured) bool { return o.GetKind() == "Secret" }) {
		t.Error("the chart renders a Secret")
	}
	succeeded(t, helm(t, "lint", "--strict", "--kube-version", "1.34.0", chartPath(), "--values", save(t, values)))
}

func TestEveryPartIsValidAndRestricted(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	// The Prometheus Operator's CRDs are not here.
	values := strings.NewReplacer("serviceMonitor: {enabled: true", "serviceMonitor: {enabled: false", "alerts: {enabled: true", "alerts: {enabled: false").Replace(load(t, "testdata/everything.yaml"))
	manifests := succeeded(t, render(t, r.namespace, values))
	r.plane.Kubectl(t, manifests, "create", "--dry-run=server", "--validate=strict", "-f", "-")

	var admitted []string
	for _, object := range objects(t, manifests) {
		content, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec")
		if !found {
			continue
		}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: object.GetName()}}
		testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod.Spec))
		if object.GetKind() == "StatefulSet" {
			claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "claim"}}
			name := map[string]string{"decklog-nats": "clustered", "decklog-index": "data"}[object.GetName()]
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: claim})
		}
		_, err := r.plane.Client.CoreV1().Pods(r.namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		testenv.Must(t, err)
		admitted = append(admitted, pod.Spec.Containers[0].Name)
	}
	slices.Sort(admitted)
	if want := "certificate collector credentials forward-shop forward-siem index nats replicator setup ui"; strings.Join(admitted, " ") != want {
		t.Errorf("pods are %v, want %s", admitted, want)
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for values, remedy := range map[string]string{
		"collector: {replicas: 0}":                                "no feed",
		"audit: {namespaces: [shop]}":                             "no feed",
		"collector: {extraArgs: [--sync-feed=false]}":             "set replicator.enabled",
		"replicator: {extraArgs: [--cluster-name, other]}":        "set clusterName",
		"{audit: {enabled: false}, replicator: {enabled: false}}": "nothing to run",
		"{audit: {enabled: false}, readers: [shop]}":              "audit.enabled=true",
		"{audit: {enabled: false}, index: {enabled: true}}":       "audit.enabled=true",
		"audit: {maxBytes: 20Gi}":                                 "below nats.storage.size",
		"audit: {retention: 90}":                                  "retention",
		"audit: {retension: 90d}":                                 "retension",
		"nats: {replicas: 2}":                                     "1 or 3",
		"nats: {external: {url: 'nats://a:b@nats'}}":              "holds a login",
		"nats: {external: {url: 'nats://nats'}}":                  "existingSecret",
		"actors: {auditWebhook: {enabled: true}}":                 "tokenSecret",
		"readers: ['*']":                                          "readers",

		"{audit: {namespaces: [a], clusterScoped: ['*']}, replicator: {enabled: false}}": "full plural name",

		"clusterName: a.b": "clusterName",
	} {
		if result := render(t, "decklog", values); result.Status == 0 || !strings.Contains(result.Stderr, remedy) {
			t.Errorf("%s: exit status %d, want an error with %q:\n%s", values, result.Status, remedy, result.Stderr)
		}
	}
}

func TestArgumentsFollowValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"nats: {storage: {size: 1.5G}}":                            "--max-bytes=1200000000\n",
		"audit: {maxBytes: 5000000000}":                            "--max-bytes=5000000000\n",
		"replicator: {dialects: [reflector, mittwald]}":            "--dialects=reflector,mittwald\n",
		"audit: {retention: 0}":                                    "--retention=0\n",
		"audit: {shortenRetention: 0}":                             "--shorten-retention-from=0\n",
		"audit: {heal: false, healRate: 5}":                        "--heal=false\n          - --heal-rate=5\n",
		"nats: {external: {url: leaf, auth: none, jsDomain: hub}}": "--nats-js-domain=hub\n",
	} {
		if !strings.Contains(succeeded(t, render(t, "decklog", values)), want) {
			t.Errorf("%s: no %s", values, want)
		}
	}
}

func TestGoMemoryLimitIsBelowTheContainersUnlessItIsSet(t *testing.T) {
	t.Parallel()
	const values = `
collector: {resources: {limits: {memory: 1000Ki}}}
replicator: {extraEnv: [{name: GOMEMLIMIT, value: 77MiB}]}
index: {resources: {limits: {memory: 1.5G}}, extraEnv: [{name: GOGC, value: "50"}]}
ui: {enabled: true, resources: {limits: {memory: null}}}
nats: {resources: {limits: {memory: 1000000000}}}`
	got := map[string]string{}
	for _, object := range objects(t, succeeded(t, render(t, "decklog", values))) {
		content, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec")
		if !found || object.GetKind() == "Job" {
			continue
		}
		var pod corev1.PodSpec
		testenv.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod))
		var limits []string
		for _, variable := range pod.Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				limits = append(limits, variable.Value)
			}
		}
		got[pod.Containers[0].Name] = strings.Join(limits, " and ")
	}
	want := map[string]string{"collector": "819200", "replicator": "77MiB", "index": "1200000000", "ui": "", "nats": "800000000"}
	if !maps.Equal(got, want) {
		t.Errorf("GOMEMLIMIT is %q, want %q", got, want)
	}
}

func TestPlainManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	deploy, fresh := filepath.Join(testenv.Root(), "deploy"), t.TempDir()
	succeeded(t, run(t, filepath.Join(deploy, "generate.sh"), []string{testenv.Tool(t, "helm"), fresh}))
	for _, name := range []string{"decklog.yaml", "permanent.yaml"} {
		if load(t, filepath.Join(fresh, name)) != load(t, filepath.Join(deploy, "manifests", name)) {
			t.Errorf("deploy/manifests/%s is out of date: run `make manifests`", name)
		}
	}
	built := succeeded(t, run(t, testenv.Tool(t, "kubectl"), []string{"kustomize", filepath.Join(deploy, "manifests")}))
	if got, want := len(objects(t, built)), len(objects(t, load(t, filepath.Join(fresh, "decklog.yaml")))); got != want {
		t.Errorf("the kustomization has %d objects, want %d", got, want)
	}
	for _, object := range objects(t, load(t, filepath.Join(fresh, "permanent.yaml")))[1:] {
		if guards := object.GetAnnotations(); !strings.Contains(guards["argocd.argoproj.io/sync-options"], "Prune=false") || guards["kustomize.toolkit.fluxcd.io/prune"] != "disabled" {
			t.Errorf("%s could be pruned: %v", object.GetName(), guards)
		}
	}
}

func TestWorksAsKubectlPlugin(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	testenv.Must(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "kubectl-decklog")))
	help := succeeded(t, run(t, testenv.Tool(t, "kubectl"), []string{"decklog", "history", "--help"}, "PATH="+bin))
	if !strings.Contains(help, "kubectl decklog history") {
		t.Errorf("the help is:\n%s", help)
	}
}
