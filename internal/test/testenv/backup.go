package testenv

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// backupChunk fits the smallest max_payload that tests use.
const backupChunk = 4096

// Backup is a stream as `nats stream backup` gets it from a server.
type Backup struct {
	// Description is JSON: the stream's configuration and state.
	Description []byte
	Snapshot    []byte
}

type backupReply struct {
	Error          *jetstream.APIError `json:"error,omitempty"`
	Config         json.RawMessage     `json:"config,omitempty"`
	State          json.RawMessage     `json:"state,omitempty"`
	DeliverSubject string              `json:"deliver_subject,omitempty"`
}

func backupRequest(t testing.TB, conn *nats.Conn, subject string, body []byte) (reply backupReply) {
	t.Helper()
	msg, err := conn.Request(subject, body, Patience)
	Must(t, err)
	if len(msg.Data) > 0 {
		Must(t, json.Unmarshal(msg.Data, &reply))
	}
	if reply.Error != nil {
		t.Fatalf("%s: %v", subject, reply.Error)
	}
	return reply
}

// BackUp takes a snapshot of a stream, without its consumers.
func BackUp(t testing.TB, js jetstream.JetStream, stream string) (backup Backup) {
	t.Helper()
	chunks, err := js.Conn().SubscribeSync(js.Conn().NewInbox())
	Must(t, err)
	request, err := json.Marshal(map[string]any{"deliver_subject": chunks.Subject, "no_consumers": true, "chunk_size": backupChunk})
	Must(t, err)
	backup.Description, err = json.Marshal(backupRequest(t, js.Conn(), "$JS.API.STREAM.SNAPSHOT."+stream, request))
	Must(t, err)
	for {
		chunk, err := chunks.NextMsg(Patience)
		Must(t, err)
		if len(chunk.Data) == 0 {
			Must(t, chunks.Unsubscribe())
			return backup
		}
		if backup.Snapshot = append(backup.Snapshot, chunk.Data...); chunk.Reply != "" {
			Must(t, chunk.Respond(nil))
		}
	}
}

// Restore creates a stream from a backup, as `nats stream restore` does.
func Restore(t testing.TB, js jetstream.JetStream, stream string, backup Backup) {
	t.Helper()
	subject := backupRequest(t, js.Conn(), "$JS.API.STREAM.RESTORE."+stream, backup.Description).DeliverSubject
	for chunk := range slices.Chunk(backup.Snapshot, backupChunk) {
		backupRequest(t, js.Conn(), subject, chunk)
	}
	backupRequest(t, js.Conn(), subject, nil)
}
