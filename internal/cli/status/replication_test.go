package status

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/test/testenv"
)

func TestReplicationWithoutALog(t *testing.T) {
	server := testenv.NewNATS(t, `authorization {users: [{user: admin, password: a},
		{user: reader, password: r, permissions: {publish: {deny: "decklog.checkup.*"}}}]}`)
	admin := server.Connect(t, nats.UserInfo("admin", "a"))
	expect := func(source history.Stream, want string) {
		t.Helper()
		testenv.Must(t, admin.Conn().Flush())
		replication, err := ReadReplication(t.Context(), source, true)
		if got := strings.Join(replication.Problems(), ", "); err != nil || got != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
	_, err := checkup.ServeFeed(admin.Conn(), "default", func() *checkup.Feed { return new(checkup.Feed) })
	testenv.Must(t, err)
	expect(history.Stream{JetStream: admin, Cluster: "default"}, "no replicator is running")

	_, err = checkup.ServeReplicator(admin.Conn(), "default", func() checkup.Replicator { return checkup.Replicator{Wanted: 1} })
	testenv.Must(t, err)
	t.Log("a login that may not ask the collectors still learns of the copies")
	reader := server.Connect(t, nats.UserInfo("reader", "r"))
	expect(history.Stream{JetStream: reader, Cluster: "default"}, "some copies are not in step")
}
