package streams_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

func TestOtherUnansweredWritesAreNotBlamedOnTheDisk(t *testing.T) {
	const log = subjects.Log("default")
	for _, cause := range []string{"forbidden", "paused"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			server := testenv.NewNATS(t, `authorization {users: [{user: u, password: p, permissions: {publish: {deny: ["`+log.Seal()+`"]}}}]}`)
			stream, err := streams.OpenLog(t.Context(), server.Connect(t, nats.UserInfo("u", "p")), log)
			testenv.Must(t, err)
			subject := log.Seal()
			if cause == "paused" {
				subject = log.Heartbeat()
				server.Signal(syscall.SIGSTOP)
			}
			// A process takes a moment to pause, and may answer until then.
			for err == nil {
				_, err = stream.Publish(t.Context(), &nats.Msg{Subject: subject})
			}
			if errors.Is(err, streams.ErrNotStoring) {
				t.Errorf("got %v", err)
			}
		})
	}
}
