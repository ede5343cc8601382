package forward

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

const benchRecords = 100_000

// BenchmarkForwarding sends a backlog of changes to 1,000 objects, each with a manifest of 1.8 KB.
func BenchmarkForwarding(b *testing.B) {
	f := newFixture(b)
	fill(b, f)
	batches := []string{"--batch", "500", "--parallel", "4"}
	round := 0
	run := func(name string, records int, delay time.Duration, args ...string) {
		b.Run(name, func(b *testing.B) {
			var forwarding, bare time.Duration
			var peak int64
			for b.Loop() {
				round++
				bare += consumeBare(b, f, records)
				took, memory := forwardBacklog(b, f, records, delay, append(args, "--name", fmt.Sprint("round-", round)))
				forwarding, peak = forwarding+took, max(peak, memory)
			}
			b.ReportMetric(float64(records*b.N)/forwarding.Seconds(), "records/s")
			b.ReportMetric(bare.Seconds()/forwarding.Seconds(), "of-bare")
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
		})
	}
	run("at once", benchRecords, 0, batches...)
	run("50 ms", benchRecords, 50*time.Millisecond, batches...)
	run("50 ms, loki", benchRecords/2, 50*time.Millisecond, append(batches, "--template", "loki")...)
	run("50 ms, changes", benchRecords/2, 50*time.Millisecond, append(batches, "--payload", "change")...)
	run("one at a time", benchRecords/20, 0)
}

func fill(b *testing.B, f *fixture) {
	log := testlog.New(b, f.js, "default")
	var variables []string
	for i := range 36 {
		variables = append(variables, fmt.Sprintf(`{"name":"SETTING_%d","value":"some value %d"}`, i, i))
	}
	spec := `"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:000000","env":[` + strings.Join(variables, ",") + `]}]}}}`
	objects := make([]record.Record, 1000)
	for i := range objects {
		objects[i] = log.Record(record.Updated, fmt.Sprint("shop/deployments.apps/web-", i), spec)
	}
	for i := range benchRecords {
		r := &objects[i%len(objects)]
		r.ID, r.Time, r.Previous, r.Sequence = record.NewID(r.Subject, fmt.Sprint(i)), time.Now(), r.Sequence, uint64(i+1)
		msg := &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: bytes.Replace(r.Data, []byte("000000"), fmt.Appendf(nil, "%06d", i), 1)}
		// One acknowledgement in 1,000 keeps the server from falling behind.
		if r.Sequence%1000 != 0 {
			testenv.Must(b, f.js.Conn().PublishMsg(msg))
		} else if ack, err := f.js.PublishMsg(b.Context(), msg); err != nil || ack.Sequence != r.Sequence {
			b.Fatalf("record %d: %+v, %v", r.Sequence, ack, err)
		}
	}
}

// consumeBare reads with nats.go's defaults. It decodes and acknowledges nothing.
func consumeBare(b *testing.B, f *fixture, records int) time.Duration {
	consumer, err := f.js.OrderedConsumer(b.Context(), testLog.Stream(), jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{"decklog.log.default.*.*.*.*"},
	})
	testenv.Must(b, err)
	started := time.Now()
	messages, err := consumer.Messages()
	testenv.Must(b, err)
	defer messages.Stop()
	for range records {
		_, err := messages.Next()
		testenv.Must(b, err)
	}
	return time.Since(started)
}

// forwardBacklog returns the time from the first request until so many records are taken, and the forwarder's peak memory.
func forwardBacklog(b *testing.B, f *fixture, records int, delay time.Duration, args []string) (time.Duration, int64) {
	var mu sync.Mutex
	var first time.Time
	taken, finished := 0, make(chan time.Duration, 1)
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	to := &endpoint{Server: httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		arrived, body := time.Now(), buffers.Get().(*bytes.Buffer)
		defer buffers.Put(body)
		body.Reset()
		if _, err := body.ReadFrom(request.Body); err != nil {
			return
		}
		count := bytes.Count(body.Bytes(), []byte("io.decklog.v1."))
		time.Sleep(delay)
		mu.Lock()
		defer mu.Unlock()
		if first.IsZero() {
			first = arrived
		}
		if taken += count; taken >= records && taken-count < records {
			finished <- time.Since(first)
		}
	}))}
	defer to.Close()
	process, _ := f.start(to, append(args, "--since", "seq:1")...)
	defer process.Kill()
	select {
	case took := <-finished:
		peak, err := process.PeakMemory()
		testenv.Must(b, err)
		return took, peak
	case <-process.Done():
		b.Fatal(process.Stderr())
		return 0, 0
	}
}
