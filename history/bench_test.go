package history_test

import (
	"flag"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

const (
	benchNamespaces = 10
	benchObjects    = 1000
)

var millions = flag.Int("millions", 1, "millions of records in the benchmark's log")

// BenchmarkMillionRecords reads a log of ten interleaved namespaces, each with
// 1,000 objects and 100,000 records. Run it with -benchtime=1x.
func BenchmarkMillionRecords(b *testing.B) {
	f := newFixture(b)
	js := f.server.Connect(b)
	records := *millions * 1_000_000
	fill(b, f, js, records)
	namespace := history.Query{Namespace: "ns3"}

	// The server loads a whole block of about 8,000 records to read one, so what
	// counts is over how many blocks a history is spread. These are spread evenly.
	for _, object := range []struct {
		name    string
		records int
	}{{"rare", 10}, {"c500", 100 * *millions}} {
		b.Run(fmt.Sprintf("history of %d records", object.records), func(b *testing.B) {
			for b.Loop() {
				if got := len(f.replay(b, history.Query{Namespace: "ns0", Kinds: kinds("configmaps"), Name: object.name, WithBefore: true})); got != object.records {
					b.Fatalf("got %d records", got)
				}
			}
		})
	}
	b.Run("bare consumer of 100 records", func(b *testing.B) {
		for b.Loop() {
			consumeBare(b, js, f, "decklog.log.default.ns0.core.configmaps.c501", 1, 100)
		}
	})
	// Every object changes after each of these moments. The middle of the log is the dearest.
	for _, at := range []history.Moment{{}, {Sequence: uint64(records) * 9 / 10}, {Sequence: uint64(records) / 2}} {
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
		// Each reads records of its own, so neither warms the server's cache for the other.
		const turn, turns = 50_000, 4
		var bare, replay time.Duration
		var peak uint64
		for b.Loop() {
			for from := uint64(1); from <= 2*turn*turns; from += 2 * turn {
				start := time.Now()
				consumeBare(b, js, f, f.Log.All(), from+turn, turn)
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
		b.ReportMetric(float64(b.N*turn*turns)/replay.Seconds(), "records/s")
		b.ReportMetric(100*bare.Seconds()/replay.Seconds(), "%-of-bare")
		b.ReportMetric(float64(peak)/(1<<20), "heap-MiB")
	})
}

func heapInUse() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapInuse
}

func fill(b *testing.B, f *fixture, js jetstream.JetStream, records int) {
	objects := make([]record.Record, benchNamespaces*benchObjects)
	for i := range objects {
		objects[i] = f.Record(record.Updated, fmt.Sprintf("ns%d/configmaps/c%d", i%benchNamespaces, i/benchNamespaces), `"data":{"settings":"`+strings.Repeat("key=value;", 35)+`"}`)
	}
	rare := f.Record(record.Updated, "ns0/configmaps/rare", "")
	for i := range records {
		r := &objects[i%len(objects)]
		if i%(records/10) == 50_000 {
			r = &rare
		}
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
func consumeBare(b *testing.B, js jetstream.JetStream, f *fixture, filter string, from uint64, count int) {
	consumer, err := js.OrderedConsumer(b.Context(), f.Log.Stream(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{filter}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from})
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
