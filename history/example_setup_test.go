package history_test

import (
	"context"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// exampleNATS runs a server in this process, with a log of four records.
func exampleNATS() (js jetstream.JetStream, stop func()) {
	ctx, log := context.Background(), subjects.Log("default")
	dir := must(os.MkdirTemp("", "decklog-example"))
	embedded := must(server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir}))
	embedded.Start()
	embedded.ReadyForConnections(testenv.Patience)
	js = must(jetstream.New(must(nats.Connect("", nats.InProcessServer(embedded)))))
	stream := must(streams.OpenLog(ctx, js, log))
	heads := map[string]uint64{}
	for _, change := range [][3]string{
		{"created", "prices", `{"data":{"tea":"2"}}`}, {"created", "sale", `{"data":{"off":"10%"}}`},
		{"updated", "prices", `{"data":{"tea":"3"}}`}, {"deleted", "sale", `{"data":{"off":"10%"}}`},
	} {
		subject := log.Object(subjects.Object{Namespace: "shop", Kind: subjects.Kind{Resource: "configmaps"}, Name: change[1]})
		r := record.Record{
			Subject: subject, Address: must(subjects.Parse(subject)), Type: record.Type(change[0]), ID: record.NewID(subject, change[0]),
			Time: time.Now(), Previous: heads[subject], Data: []byte(change[2]),
		}
		heads[subject] = must(stream.Append(ctx, &r, r.Previous))
	}
	return js, func() {
		js.Conn().Close()
		embedded.Shutdown()
		os.RemoveAll(dir)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
