package index

import (
	"encoding/json"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/indexapi"
)

// status has the figures of the last look at the log.
func (s *Service) status() indexapi.Status {
	status := *s.measured.Load()
	if err := s.Ready(); err != nil {
		status.Stopped = err.Error()
	}
	return status
}

// serveStatus answers `decklog status`, also while there is no store.
func (s *Service) serveStatus() (*nats.Subscription, error) {
	host, _ := os.Hostname() // It only tells replicas apart.
	return s.config.JetStream.Conn().Subscribe(indexapi.StatusSubject(s.log), func(request *nats.Msg) {
		status := s.status()
		status.Name = host
		if body, err := json.Marshal(status); err == nil && checkup.MayAnswer(request) {
			_ = request.Respond(body) // The sender stops waiting by itself.
		}
	})
}

// measure notes how far a store is behind the log. It is not behind at all while it has what the
// log had at the look before, or one new message after a quiet hour would count as an hour's lag.
func (s *Service) measure(store *store, at *position, log jetstream.StreamState, lastBefore uint64) {
	status := indexapi.Status{DiskBytes: store.db.Metrics().DiskSpaceUsage()}
	if at.Sequence < min(lastBefore, log.LastSeq) && log.Msgs > 0 {
		lacking, since := log.LastSeq-at.Sequence, at.Stored
		if at.Sequence < log.FirstSeq {
			lacking, since = log.Msgs, log.FirstTime
		}
		status.LagMessages, status.LagSeconds = lacking, max(0, log.LastTime.Sub(since).Seconds())
	}
	s.measured.Store(&status)
}
