package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decklog/decklog/internal/test/testenv"
)

// comparedCommands must print the same on the live cluster and, later, through `decklog at`.
func comparedCommands() []string {
	const others = "cm,secrets,sa,limits,endpoints,endpointslices,netpol,leases,roles,rolebindings,controllerrevisions,pdb,ing,pvc,quota"
	return []string{
		"get all -o wide",
		"get " + others + " -o wide",
		"get all,cm,ing,kettles -o yaml",
		"get pods -A --chunk-size=3 --show-labels",
		"get pods -l app=web --field-selector status.phase=Running,spec.nodeName!=node-2,spec.hostNetwork=false",
		"get pods --sort-by=.status.phase -o custom-columns=NAME:.metadata.name,PHASE:.status.phase",
		"get pod/crashing namespace/shop",
		"get kt --field-selector spec.tea=green -o name",
		"get nodes,pv,sc,crd,kettles -o wide",
		"get events -o wide",
		"get events.events.k8s.io -o yaml",
		"get events.events.k8s.io --field-selector regarding.name=crashing",
		"events --for pod/crashing",
		"describe pod/crashing deploy/web service/web",
	}
}

// withoutAges hides what depends on the second in which a command ran. Ages of years are kept.
func withoutAges(output string) string {
	output = regexp.MustCompile(`\b(\d+m)?\d+s\b|\b\d+m\b`).ReplaceAllString(output, "AGE")
	return regexp.MustCompile(` +`).ReplaceAllString(output, " ")
}

func TestAt(t *testing.T) {
	t.Parallel()
	plane, nats := testenv.NewControlPlane(t, testenv.Options{}), testenv.NewNATS(t)
	live := func(line string) string { return plane.Kubectl(t, "", strings.Fields("-n shop "+line)...) }
	live("create -f testdata/at/definition.yaml")
	live("create namespace shop")
	live("annotate namespace shop decklog.io/watch=true")
	live("wait --for=condition=Established crd/kettles.example.com")
	key, address := filepath.Join(t.TempDir(), "key"), testenv.FreeAddress()
	testenv.Decklog(t, "keygen", "-f", key)
	collector := testenv.StartDecklog(t, "collector", "--kubeconfig", plane.Kubeconfig, "--nats-url", nats.URL, "--listen", address,
		"--events", "--exclude", "podtemplates", "--key-file", key, "--sync-feed=false", "--cluster-scoped", "nodes,pv,sc,crd")
	collector.AwaitReady(t, address)
	live("create --validate=false -f testdata/at/plain.yaml -f testdata/at/with_status.yaml")
	live("apply --validate=false --server-side --force-conflicts --subresource=status -f testdata/at/with_status.yaml")
	live("delete pod leaving --wait=false")
	// With a moment, this waits until the collector has vouched for it.
	settle := func() {
		testenv.Eventually(t, func() error {
			return failure(testenv.Decklog(t, "get", "all,cm,secrets,events,kettles", "-n", "shop", "--at", "now", "--strict",
				"--nats-url", nats.URL))
		})
	}
	settle()
	moment, want := time.Now().Format(time.RFC3339Nano), map[string]string{}
	for _, line := range comparedCommands() {
		want[line] = live(line)
	}
	live("delete pod/gated cm/settings kettle/copper")
	live("scale deploy/web --replicas=9")
	live("run later --image=web")
	settle()
	collector.Stop()
	plane.Close()

	server := testenv.StartDecklog(t, "at", moment, "--nats-url", nats.URL)
	server.AwaitOutput(t, "export KUBECONFIG=")
	kubeconfig := strings.TrimPrefix(strings.TrimSpace(server.Stdout()), "export KUBECONFIG=")
	kubectl, home := testenv.Tool(t, "kubectl"), testenv.Home(t)
	past := func(t *testing.T, line string) testenv.Result {
		process := testenv.Start(t, kubectl, strings.Fields(line), append(home, "KUBECONFIG="+kubeconfig)...)
		return testenv.Result{Status: process.Wait(), Stdout: process.Stdout(), Stderr: process.Stderr()}
	}

	t.Run("kubectl prints what it printed then", func(t *testing.T) {
		for line, want := range want {
			got := past(t, line)
			if got.Status != 0 || got.Stderr != "" || want == "" || withoutAges(got.Stdout) != withoutAges(want) {
				t.Errorf("kubectl %s: status %d: %s\n%s", line, got.Status, got.Stderr,
					udiff.Unified("live", "past", withoutAges(want), withoutAges(got.Stdout)))
			}
		}
	})
	t.Run("what cannot be answered says why", func(t *testing.T) {
		for line, why := range map[string]string{
			"delete pod running":                   "nothing can be changed",
			"apply -f testdata/at/definition.yaml": "nothing can be changed",
			"apply -f testdata/at/plain.yaml":      "nothing can be changed",
			"logs running":                         "not what containers printed",
			"exec running -- date":                 "nothing is running",
			"get podtemplates":                     "left out by --exclude",
			"get priorityclasses":                  "were not recorded",
			"get pods -n shpo":                     "did you mean shop",
			"get pod later":                        `pods "later" not found`,
			"get pods --field-selector spec.nod=a": "field label not supported",
			"get pods --token=guess":               "must be logged in",
		} {
			if got := past(t, line); got.Status != 1 || !strings.Contains(got.Stderr, why) {
				t.Errorf("kubectl %s: %+v", line, got)
			}
		}
	})
	t.Run("a Secret can be described, and has no value", func(t *testing.T) {
		got := past(t, "get secret db -o go-template={{.data.password|base64decode}}")
		if !strings.HasPrefix(got.Stdout, "hmac-sha256:") || !strings.Contains(got.Stderr, "these are digests") {
			t.Errorf("%+v", got)
		}
		if got := past(t, "describe secret db"); got.Status != 0 || !strings.Contains(got.Stdout, "password") {
			t.Errorf("%+v", got)
		}
		restored := past(t, "get secret db -o yaml").Stdout
		_, err := testenv.Shared(t).RunKubectl(t.Context(), strings.ReplaceAll(restored, "shop", "default"), "create",
			"--dry-run=server", "-f", "-")
		if err == nil || !strings.Contains(err.Error(), "the values are digests") {
			t.Errorf("an API server takes digests for values: %v", err)
		}
	})
	t.Run("an informer syncs", func(t *testing.T) { checkInformer(t, kubeconfig) })
	t.Run("an export needs no NATS", func(t *testing.T) {
		export, line := filepath.Join(t.TempDir(), "shop.jsonl.gz"), comparedCommands()[0]
		testenv.Must(t, failure(testenv.Decklog(t, "export", "-n", "shop", "-f", export, "--nats-url", nats.URL)))
		nats.Kill()
		got := testenv.Decklog(t, append([]string{"at", moment, "-f", export, "--", kubectl}, strings.Fields(line)...)...)
		if got.Status != 0 || withoutAges(got.Stdout) != withoutAges(want[line]) {
			t.Errorf("%+v", got)
		}
	})
	if status := server.Stop(); status != 0 {
		t.Errorf("stopping gave status %d", status)
	}
	if _, err := os.Stat(filepath.Dir(kubeconfig)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the kubeconfig is left behind: %v", err)
	}
}

func failure(result testenv.Result) error {
	if result.Status != 0 {
		return fmt.Errorf("status %d: %s", result.Status, result.Stderr)
	}
	return nil
}

func checkInformer(t *testing.T, kubeconfig string) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	testenv.Must(t, err)
	client := kubernetes.NewForConfigOrDie(config)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	inform := func(resource string, example runtime.Object) cache.SharedInformer {
		informer := cache.NewSharedInformer(cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, "",
			fields.Everything()), example, 0)
		go informer.RunWithContext(ctx)
		return informer
	}
	pods, secrets := inform("pods", &corev1.Pod{}), inform("secrets", &corev1.Secret{})
	if !cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, secrets.HasSynced) {
		t.Fatal("the informers did not sync")
	}
	gated, found, _ := pods.GetStore().GetByKey("shop/gated")
	if all := pods.GetStore().ListKeys(); len(all) != 8 || !found || len(gated.(*corev1.Pod).Spec.SchedulingGates) != 1 {
		t.Errorf("the informer has %v", all)
	}
	second := int64(1)
	quiet, err := client.CoreV1().Pods("shop").Watch(ctx,
		metav1.ListOptions{ResourceVersion: pods.LastSyncResourceVersion(), TimeoutSeconds: &second})
	testenv.Must(t, err)
	for event := range quiet.ResultChan() {
		t.Errorf("the past changed: %v", event)
	}
}
