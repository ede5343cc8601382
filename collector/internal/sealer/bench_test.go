package sealer_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// BenchmarkEvidence reports the time to seal, verify and export a log as a multiple of the time to only read it.
func BenchmarkEvidence(b *testing.B) {
	const records = 50_000
	js := testenv.NewNATS(b).Connect(b)
	timed := func(work func()) float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds()
	}
	for b.Loop() {
		s := newShip(b, js)
		for i := range records {
			r := s.manifest(record.Updated, configMap(fmt.Sprint("ns", i%10), fmt.Sprint("cm", i%1000)), strings.Repeat(fmt.Sprintf("%08d", i), 250))
			_, err := js.PublishMsgAsync(&nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data})
			testenv.Must(b, err)
			if (i+1)%1000 == 0 {
				<-js.PublishAsyncComplete()
			}
		}
		read := timed(func() {
			testenv.Must(b, s.stream.Walk(b.Context(), []string{s.log.All()}, 1, records, func(*jetstream.RawStreamMsg) bool { return true }))
		})
		file, err := os.CreateTemp(b.TempDir(), "export")
		testenv.Must(b, err)
		b.ReportMetric(records/read, "read-records/s")
		b.ReportMetric(timed(s.seal)/read, "seal/read")
		b.ReportMetric(timed(func() { s.mustVerify() })/read, "verify/read")
		b.ReportMetric(timed(func() {
			_, err := (&evidence.Exporter{JetStream: js, Log: s.log}).Export(b.Context(), file)
			testenv.Must(b, err)
		})/read, "export/read")
		testenv.Must(b, file.Close())
	}
}
