package bench

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var (
	logRecords = flag.Int("log-records", 1_000_000, "messages in the long log, from 100,000 up")
	logDir     = flag.String("log-dir", "", "folder in which the long log and its index are kept for the next run")
)

const (
	longLog = subjects.Log("default")
	// Like a login for one namespace, "limited" may read through consumers only.
	logins = `no_auth_user: admin, authorization {users: [
		{user: admin, password: admin}
		{user: limited, password: limited, permissions: {publish: {deny: "$JS.API.STREAM.>"}}}
	]}`
)

// startLongLog returns a server that has the log, and the folder of this size of log.
func startLongLog(b *testing.B) (*testenv.NATS, string) {
	folder := filepath.Join(cmp.Or(*logDir, b.TempDir()), strconv.Itoa(*logRecords))
	server := testenv.NewNATS(b, fmt.Sprintf("jetstream {store_dir: %q}", filepath.Join(folder, "nats")), logins)
	// After a kill, the next start would read the whole log.
	b.Cleanup(func() { server.Stop() })
	js := server.Connect(b)
	stream, err := streams.OpenLog(b.Context(), js, longLog)
	testenv.Must(b, err)
	switch stored := stream.CachedInfo().State.Msgs; {
	case stored == 0:
		(&generator{b: b, js: js, random: rand.New(rand.NewPCG(1, 1))}).fill(*logRecords)
	case stored < uint64(*logRecords):
		b.Fatalf("the log has %d messages, so writing it was interrupted: remove %s", stored, folder)
	}
	return server, folder
}

// generator writes Pods of about 1.3 KB with their headers. Each has a uid, an address and a container id of its own.
type generator struct {
	b        *testing.B
	js       jetstream.JetStream
	random   *rand.Rand
	sequence uint64
	// acks has the server's answers to the messages that asked for one.
	acks *nats.Subscription
	// awaited is the sequence of the message whose answer has not been read, or 0.
	awaited uint64
}

// fill interleaves these evenly:
//   - jobs has 1,000 Pods at any time. A tenth of the log creates them, and another tenth deletes them.
//   - page has 2,000 Pods with 100,000 records, or a tenth of the log if that is less, and an actor for each.
//   - ns0 to ns5 have 1,000 Pods each, which change in random order.
//   - ns0's Pod "rare" has 100 records.
func (g *generator) fill(messages int) {
	steady, page, jobs := make([]record.Record, 6000), make([]record.Record, 2000), make([]record.Record, 1000)
	var rare record.Record
	var err error
	g.acks, err = g.js.Conn().SubscribeSync(nats.NewInbox())
	testenv.Must(g.b, err)
	rounds, next := messages/10, 0
	for round := range rounds {
		job := &jobs[round%len(jobs)]
		if job.Subject != "" {
			g.store(job, record.Deleted)
		}
		*job = record.Record{}
		g.change(job, "jobs", "job-"+g.hex(10))
		if round%(rounds/100) == rounds/200 {
			g.change(&rare, "ns0", "rare")
		}
		if round%max(rounds/100_000, 1) == 0 {
			i := g.random.IntN(len(page))
			g.change(&page[i], "page", "web-"+strconv.Itoa(i))
			g.actor(&page[i])
		}
		for g.sequence < uint64(round+1)*10 {
			i := g.random.IntN(len(steady))
			if next < len(steady) {
				i, next = next, next+1
			}
			g.change(&steady[i], "ns"+strconv.Itoa(i%6), "web-"+strconv.Itoa(i/6))
		}
	}
	g.awaitAck()
	testenv.Eventually(g.b, func() error {
		stream, err := streams.InspectLog(g.b.Context(), g.js, longLog)
		if err == nil && stream.CachedInfo().State.LastSeq != g.sequence {
			return fmt.Errorf("the log ends at %d, not %d", stream.CachedInfo().State.LastSeq, g.sequence)
		}
		return err
	})
}

func (g *generator) hex(digits int) string {
	return fmt.Sprintf("%016x%016x", g.random.Uint64(), g.random.Uint64())[:digits]
}

// change creates or updates a Pod.
func (g *generator) change(r *record.Record, namespace, name string) {
	if r.Subject != "" {
		g.store(r, record.Updated)
		return
	}
	object := subjects.Object{Namespace: namespace, Kind: subjects.Kind{Resource: "pods"}, Name: name}
	*r = record.Record{
		Subject: longLog.Object(object), Address: subjects.Address{Log: longLog, Object: object},
		APIVersion: "v1", Kind: "Pod", UID: g.hex(32), Manager: "kubelet",
	}
	g.store(r, record.Created)
}

const podFormat = `{"kind":"Pod","apiVersion":"v1","metadata":{"name":%q,"namespace":%q,"uid":%q,"resourceVersion":%q,` +
	`"labels":{"app":"web","pod-template-hash":"7d4b9c8f6"},"ownerReferences":[{"apiVersion":"apps/v1","kind":"ReplicaSet",` +
	`"name":"web-7d4b9c8f6","controller":true}]},"spec":{"containers":[{"name":"web","image":"example.com/web:1.%d",` +
	`"ports":[{"containerPort":8080,"protocol":"TCP"}],"resources":{"requests":{"cpu":"100m","memory":"128Mi"}}}],` +
	`"restartPolicy":"Always","serviceAccountName":"default","nodeName":"node-%d"},"status":{"phase":"Running",` +
	`"conditions":[{"type":"Ready","status":"True","lastTransitionTime":%q}],"podIP":"10.1.%d.%d",` +
	`"containerStatuses":[{"name":"web","ready":true,"restartCount":%d,"containerID":"containerd://%s"}]}}`

func (g *generator) store(r *record.Record, change record.Type) {
	r.Type, r.Time, r.Previous, r.Sequence = change, time.Now(), r.Sequence, g.sequence+1
	r.ResourceVersion = strconv.FormatUint(r.Sequence, 10)
	r.Position.Version, r.ID = r.ResourceVersion, record.NewID(r.Subject, r.ResourceVersion)
	object := r.Address.Object
	r.Data = fmt.Appendf(r.Data[:0], podFormat, object.Name, object.Namespace, r.UID, r.ResourceVersion, g.random.IntN(30), r.UID[0],
		r.Time.UTC().Format(time.RFC3339), r.UID[1], r.UID[2], g.random.IntN(9), g.hex(32))
	g.publish(r)
}

func (g *generator) actor(of *record.Record) {
	note, err := record.NewNote(longLog.Actor(of.Address.Object), record.ActorNote, of.Time, record.Actor{
		User: "user-" + g.hex(1), Verb: "update", Source: record.FromAudit, RequestID: g.hex(32),
		Began: of.Time, Ended: of.Time, Effect: of.Type, UID: of.UID, Version: of.ResourceVersion,
	})
	testenv.Must(g.b, err)
	g.publish(&note)
}

func (g *generator) publish(r *record.Record) {
	g.sequence++
	msg := &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}
	// One acknowledgement in 2,000 keeps the server from falling behind. It is read a step later, so that both sides stay busy.
	if g.sequence%2000 == 0 {
		g.awaitAck()
		msg.Reply, g.awaited = g.acks.Subject, g.sequence
	}
	if err := g.js.Conn().PublishMsg(msg); err != nil {
		g.b.Fatal(err)
	}
}

func (g *generator) awaitAck() {
	if g.awaited == 0 {
		return
	}
	ack, err := g.acks.NextMsg(10 * time.Minute)
	testenv.Must(g.b, err)
	if want := fmt.Sprintf(`"seq":%d}`, g.awaited); !strings.HasSuffix(string(ack.Data), want) {
		g.b.Fatalf("message %d was answered with %s", g.awaited, ack.Data)
	}
	g.awaited = 0
}
