package replicator_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestRunReplicatesWithoutTheCRDAndWithAFullLog(t *testing.T) {
	c := cluster{testenv.Shared(t)}
	home, away := c.namespace(t), c.namespace(t)
	c.createSecret(t, home, "db", "v", pairs{replicateTo: away})
	for i := range 8 {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)},
			Data: pairs{"text": strings.Repeat("x", 40_000)}}
		_, err := c.Client.CoreV1().ConfigMaps(home).Create(t.Context(), filler, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	process := testenv.StartDecklog(t, "run", "--replicate", "--kubeconfig", c.Kubeconfig, "--nats-port", "0",
		"--ui-listen", testenv.FreeAddress(),
		"-n", home, "--include", "configmaps", "--max-bytes", "200KB")
	process.AwaitOutput(t, "kubectl apply -f deploy/helm/decklog/crds")
	process.AwaitOutput(t, "the stream is full")
	c.awaitValue(t, away, "db", "v")
	c.deleteSecret(t, away, "db")
	c.awaitValue(t, away, "db", "v")
}
