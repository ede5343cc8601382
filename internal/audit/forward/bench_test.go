package forward

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// BenchmarkChanges compares forwarding a backlog with posting the same events from memory, one at a time.
func BenchmarkChanges(b *testing.B) {
	const changes = 5000
	f := newFixture(b)
	for i := range changes {
		f.change(record.Updated, fmt.Sprint("shop/", i%100))
	}
	var forwarding, posting time.Duration
	for round := 0; b.Loop(); round++ {
		to, arrived := newEndpoint(b, httptest.NewServer), make(chan time.Time, 2*changes)
		to.answerWith(func(context.Context, event, http.Header) int {
			arrived <- time.Now()
			return http.StatusOK
		})
		process, _ := f.start(to, "--since", "seq:1", "--name", fmt.Sprint("round-", round))
		first := <-arrived
		for range changes - 1 {
			<-arrived
		}
		forwarding += time.Since(first)
		process.Stop()

		started := time.Now()
		for _, e := range to.events() {
			response, err := to.Client().Post(to.URL, "application/json", bytes.NewReader(e.body))
			testenv.Must(b, err)
			response.Body.Close()
		}
		posting += time.Since(started)
	}
	b.ReportMetric(float64(changes*b.N)/forwarding.Seconds(), "records/s")
	b.ReportMetric(posting.Seconds()/forwarding.Seconds(), "of-bare-http")
}
