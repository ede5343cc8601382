package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

const (
	deploymentsPath = "/apis/apps/v1/deployments"
	log             = subjects.Log("default")
)

var deployments = subjects.Kind{Group: "apps", Resource: "deployments"}

// deployment returns one that the API server sends as about 4.5 KB of JSON.
func deployment(name string, revision int) *appsv1.Deployment {
	labels := map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"}
	container := corev1.Container{
		Name: "app", Image: fmt.Sprintf("registry.example.com/shop/%s:1.%d", name, revision),
		Ports:     []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}},
	}
	for i := range 18 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SHOP_SETTING_", i), Value: fmt.Sprintf("https://service-%d.%s.svc.cluster.local", i, name)})
	}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}},
	}}
}

func repeat(b *testing.B, count int, do func(i int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	testenv.Must(b, group.Wait())
}

func appName(i int) string { return fmt.Sprint("app-", i) }

// populate returns an opted-in namespace with count Deployments.
func populate(b *testing.B, plane *testenv.ControlPlane, count int) (namespace string) {
	namespace = plane.CreateNamespace(b, "shop", nil, map[string]string{"watch-namespace": "true"})
	repeat(b, count, func(i int) error {
		_, err := plane.Client.AppsV1().Deployments(namespace).Create(b.Context(), deployment(appName(i), 0), metav1.CreateOptions{})
		return err
	})
	return namespace
}

// stage is a NATS server and a key for collectors, which run with sealing and the sync feed on.
type stage struct {
	nats    *testenv.NATS
	js      jetstream.JetStream
	keyFile string
}

func newStage(b *testing.B) stage {
	s := stage{nats: testenv.NewNATS(b), keyFile: filepath.Join(b.TempDir(), "key")}
	s.js = s.nats.Connect(b)
	testenv.Decklog(b, "keygen", "-f", s.keyFile)
	return s
}

func (s stage) startCollector(b *testing.B, kubeconfig string, args ...string) (process *testenv.Process, listen string) {
	b.Helper()
	listen = testenv.FreeAddress()
	process = testenv.Start(b, testenv.PlainBinary(b), append([]string{
		"collector", "--kubeconfig", kubeconfig, "--nats-url", s.nats.URL, "--key-file", s.keyFile, "--listen", listen,
	}, args...))
	process.AwaitReady(b, listen)
	return process, listen
}

func (s stage) state(b *testing.B) jetstream.StreamState {
	stream, err := s.js.Stream(b.Context(), log.Stream())
	testenv.Must(b, err)
	return stream.CachedInfo().State
}

// awaitSealed waits until the sealer has caught up, so that its cost is counted.
func awaitSealed(b *testing.B, js jetstream.JetStream) {
	stream, err := js.Stream(b.Context(), log.Stream())
	testenv.Must(b, err)
	last := stream.CachedInfo().State.LastSeq
	testenv.Eventually(b, func() error {
		seal, err := stream.GetLastMsgForSubject(b.Context(), log.Seal())
		if err == nil && seal.Sequence < last {
			return fmt.Errorf("the last seal is at %d of %d", seal.Sequence, last)
		}
		return err
	})
}

// diskPerRecord leaves out the block being written, which NATS compresses only once it is full.
func (s stage) diskPerRecord(b *testing.B) float64 {
	blocks, err := filepath.Glob(filepath.Join(s.nats.StoreDir, "jetstream", "*", "streams", log.Stream(), "msgs", "*.blk"))
	testenv.Must(b, err)
	var total, open int64
	for _, block := range blocks {
		info, err := os.Stat(block)
		testenv.Must(b, err)
		if total += info.Size(); filepath.Base(block) == fmt.Sprint(len(blocks), ".blk") {
			open = info.Size()
		}
	}
	state := s.state(b)
	return float64(total-open) / float64(int64(state.Bytes)-open) * float64(state.Bytes) / float64(state.Msgs)
}

// processorTime returns user and system time so far. It needs Linux.
func processorTime(b *testing.B, process *testenv.Process) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID()))
	testenv.Must(b, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	testenv.Must(b, err)
	const tick = 10 * time.Millisecond
	return (user + system) * tick
}

func peakMiB(b *testing.B, process *testenv.Process) float64 {
	peak, err := process.PeakMemory()
	testenv.Must(b, err)
	return float64(peak) / (1 << 20)
}

func metric(b *testing.B, listen, name string) (value float64) {
	page, err := testenv.Get("http://" + listen + "/metrics")
	testenv.Must(b, err)
	_, line, _ := strings.Cut(page, "\n"+name+" ")
	_, _ = fmt.Sscan(line, &value) // A counter that has not moved is absent.
	return value
}

// report replaces the time per iteration, which means nothing here: each benchmark runs once.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
