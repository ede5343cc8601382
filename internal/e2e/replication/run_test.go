package replication

import (
	"testing"

	"github.com/decklog/decklog/internal/testenv"
)

func TestRunReplicates(t *testing.T) {
	c := cluster{testenv.Shared(t)}
	home, away := c.namespace(t), c.namespace(t)
	c.createSecret(t, home, "db", "v", pairs{replicateTo: away})
	testenv.StartDecklog(t, "run", "--replicate", "--kubeconfig", c.Kubeconfig, "--nats-port", "0", "--ui-listen", testenv.FreeAddress(), "-n", home, "--include", "secrets")
	c.awaitValue(t, away, "db", "v")
	c.deleteSecret(t, away, "db")
	c.awaitValue(t, away, "db", "v")
}
