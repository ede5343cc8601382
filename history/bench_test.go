package history_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/testenv"
	"github.com/decklog/decklog/record"
)

const (
	benchRecords    = 1_000_000
	benchNamespaces = 10
	benchObjects    = 1000
)

// BenchmarkMillionRecords reads a log of ten interleaved namespaces, each with
// 1,000 objects and 100,000 records. Run it with -benchtime=1x.
func BenchmarkMillionRecords(b *testing.B) {
	f := newFixture(b)
	js := f.server.Connect(b)
	fill(b, f, js)
	namespace := history.Query{Namespace: "ns3"}

	b.Run("one object's history", func(b *testing.B) {
		for b.Loop() {
			if got := len(f.replay(b, history.Query{Namespace: "ns3", Kinds: kinds("configmaps"), Name: "c500", WithBefore: true})); got != 100 {
				b.Fatalf("got %d records", got)
			}
		}
	})
	// The second moment is the dearest: every object has changed since, and nearly all records are before it.
	for _, at := range []history.Moment{{}, {Sequence: benchRecords - benchNamespaces*benchObjects}} {
		b.Run("namespace at "+at.String(), func(b *testing.B) {
			for b.Loop() {
				if got := len(f.state(b, namespace, at)); got != benchObjects {
					b.Fatalf("got %d objects", got)
				}
			}
		})
	}
	b.Run("replay", func(b *testing.B) {
		// Short turns keep a change in the machine's load from favouring either.
		const turn = benchRecords / 10
		var bare, replay time.Duration
		var peak uint64
		for b.Loop() {
			for from := uint64(1); from <= benchRecords; from += turn {
				start := time.Now()
				consumeBare(b, js, f, from, turn)
				bare += time.Since(start)
				start = time.Now()
				count := 0
				for _, err := range f.log.Replay(b.Context(), history.Query{Since: history.Moment{Sequence: from}, Until: history.Moment{Sequence: from + turn - 1}}) {
					if err != nil {
						b.Fatal(err)
					}
					if count++; count == turn {
						peak = max(peak, heapInUse())
					}
				}
				if replay += time.Since(start); count != turn {
					b.Fatalf("got %d records", count)
				}
			}
		}
		b.ReportMetric(float64(b.N*benchRecords)/replay.Seconds(), "records/s")
		b.ReportMetric(100*bare.Seconds()/replay.Seconds(), "%-of-bare")
		b.ReportMetric(float64(peak)/(1<<20), "heap-MiB")
	})
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse
}

func fill(b *testing.B, f *fixture, js jetstream.JetStream) {
	objects := make([]record.Record, benchNamespaces*benchObjects)
	for i := range objects {
		objects[i] = f.Record(record.Updated, fmt.Sprintf("ns%d/configmaps/c%d", i%benchNamespaces, i/benchNamespaces), `"data":{"settings":"`+strings.Repeat("key=value;", 35)+`"}`)
	}
	for i := range benchRecords {
		r := &objects[i%len(objects)]
		r.ResourceVersion, r.Time = strconv.Itoa(i+1), time.Now()
		r.Position.Version, r.Previous, r.Sequence = r.ResourceVersion, r.Sequence, uint64(i+1)
		msg := &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}
		// One acknowledgement in 2,000 keeps the server from falling behind.
		if r.Sequence%2000 != 0 {
			testenv.Must(b, js.Conn().PublishMsg(msg))
		} else if ack, err := js.PublishMsg(b.Context(), msg); err != nil || ack.Sequence != r.Sequence {
			b.Fatalf("record %d: %+v, %v", r.Sequence, ack, err)
		}
	}
}

// consumeBare reads as a program would with nats.go's defaults, and decodes nothing.
func consumeBare(b *testing.B, js jetstream.JetStream, f *fixture, from uint64, count int) {
	consumer, err := js.OrderedConsumer(b.Context(), f.Log.Stream(), jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from})
	testenv.Must(b, err)
	messages, err := consumer.Messages()
	testenv.Must(b, err)
	defer messages.Stop()
	for range count {
		if _, err := messages.Next(); err != nil {
			b.Fatal(err)
		}
	}
}
