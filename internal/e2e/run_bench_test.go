package e2e

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/testenv"
)

// BenchmarkRunFirstStart measures the whole process, NATS included, while it
// records 10,000 Deployments, beside the same start on an empty namespace.
func BenchmarkRunFirstStart(b *testing.B) {
	plane := testenv.NewControlPlane(b, testenv.Options{})
	plane.CreateNamespace(b, "empty", map[string]string{"size": "empty"}, nil)
	namespace := plane.CreateNamespace(b, "full", map[string]string{"size": "full"}, nil)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 10_000 {
		group.Go(func() error {
			_, err := plane.Client.AppsV1().Deployments(namespace).Create(b.Context(), runDeployment(fmt.Sprint("web-", i)), metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(b, group.Wait())

	peak := func(size string) float64 {
		probes := testenv.FreeAddress()
		process := testenv.Start(b, testenv.PlainBinary(b), []string{
			"run", "--kubeconfig", plane.Kubeconfig, "--nats-port=0", "--listen", probes, "--namespace-selector", "size=" + size,
		}, testenv.Home(b)...)
		defer process.Stop()
		process.AwaitReady(b, probes)
		bytes, err := process.PeakMemory()
		testenv.Must(b, err)
		return float64(bytes) / (1 << 20)
	}
	var empty, full float64
	for b.Loop() {
		empty, full = max(empty, peak("empty")), max(full, peak("full"))
	}
	b.ReportMetric(empty, "empty-peak-MiB")
	b.ReportMetric(full, "peak-MiB")
}

func runDeployment(name string) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "nginx:1.28"}}},
			},
		},
	}
}
