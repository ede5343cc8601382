package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// The streams are on a hub, in an account that demands size limits. decklog reaches them through a leaf node with a JetStream of its own.
func TestLimitedAccountInAnotherDomain(t *testing.T) {
	t.Parallel()
	const account = "accounts {A {jetstream {max_bytes_required: true}, users: [{user: a, password: a}]}}\nno_auth_user: a"
	leafAddress := testenv.FreeAddress()
	hub := testenv.NewNATS(t, account, testenv.Domain(t, "hub"), fmt.Sprintf("leafnodes {listen: %q}", leafAddress))
	leaf := testenv.NewNATS(t, account, testenv.Domain(t, "leaf"),
		fmt.Sprintf(`leafnodes {remotes: [{url: "nats://a:a@%s", account: A}]}`, leafAddress))
	through := []string{"--nats-url", leaf.URL, "--nats-js-domain", "hub"}
	expect := func(status int, command, text string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			args := strings.Fields(command)
			result := testenv.Decklog(t, append(append(args[:1:1], through...), args[1:]...)...)
			if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, text) {
				return fmt.Errorf("%s: %+v", command, result)
			}
			return nil
		})
	}
	expect(1, "setup", "demands a size limit; give --max-bytes")
	expect(0, "setup --max-bytes 10Mi", "size limit 10.0 MiB")
	expect(0, "setup --feed-max-bytes 5Mi", "size limit 10.0 MiB")
	expect(0, "setup", "size limit 10.0 MiB")
	expect(1, "setup --nats-js-domain hob", `domain "hob"`)
	expect(2, "setup --nats-js-domain $JS.hub.API", "just the domain's name")
	feed, err := hub.Connect(t).Stream(t.Context(), subjects.Sync("default").Stream())
	if testenv.Must(t, err); feed.CachedInfo().Config.MaxBytes != 5<<20 {
		t.Errorf("the feed's limit is %d", feed.CachedInfo().Config.MaxBytes)
	}

	plane := testenv.Shared(t)
	namespace := plane.CreateNamespace(t, "domain", nil, nil)
	plane.Kubectl(t, "", "-n", namespace, "create", "configmap", "prices")
	address := testenv.FreeAddress()
	collector := testenv.StartDecklog(t, append([]string{
		"collector", "--kubeconfig", plane.Kubeconfig, "--namespaces", namespace, "--include", "configmaps", "--sync-feed", "--listen", address,
	}, through...)...)
	collector.AwaitReady(t, address)
	expect(0, "get configmaps --strict -n "+namespace, "prices")
	expect(0, "status", namespace)
	if strings.Contains(collector.Stderr(), "bucket") {
		t.Errorf("the collector cannot keep its lease:\n%s", collector.Stderr())
	}
}
