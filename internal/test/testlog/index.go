package testlog

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// AwaitIndex waits until an index has all of a log.
func AwaitIndex(t testing.TB, js jetstream.JetStream, log subjects.Log) {
	t.Helper()
	testenv.Eventually(t, func() error {
		reply, err := AskIndex(js, log, log.Identity(), indexapi.Request{Version: indexapi.Version, Form: indexapi.Scan})
		if err == nil && (reply.Result != indexapi.Answered || reply.Through < reply.Last) {
			return fmt.Errorf("the index says %+v", reply)
		}
		return err
	})
}

// AskIndex makes one request of the index, and drops the reply's messages.
func AskIndex(js jetstream.JetStream, log subjects.Log, filter string, request any) (indexapi.Reply, error) {
	subject, _ := indexapi.Subject(log, filter)
	body, err := json.Marshal(request)
	if err != nil {
		return indexapi.Reply{}, err
	}
	answer, err := js.Conn().Request(subject, body, indexapi.Timeout)
	if err != nil {
		return indexapi.Reply{}, err
	}
	reply, _, err := indexapi.DecodeReply(answer.Data)
	return reply, err
}
