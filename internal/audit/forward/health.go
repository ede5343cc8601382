package forward

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
)

// manyRefusals is how many refusals in a row mean that the receiver takes nothing.
const manyRefusals = 3

// trouble is what a forwarder's requests have in common when the receiver fails.
type trouble struct {
	refusedInARow atomic.Int64

	mu sync.Mutex
	// batches counts those that have failed and are still being tried, and failures their attempts.
	batches, failures int
	since             time.Time
	last              error
	// notBefore is what a Retry-After asked for. It holds back every request.
	notBefore time.Time
}

func (t *trouble) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.batches++; t.batches == 1 {
		t.since = time.Now()
	}
}

// fail returns how many attempts have failed since the trouble began.
func (t *trouble) fail(err error) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if answer, ok := errors.AsType[*answerError](err); ok && answer.retryAfter > time.Until(t.notBefore) {
		t.notBefore = time.Now().Add(answer.retryAfter)
	}
	t.last = err
	t.failures++
	return t.failures
}

// end returns how many attempts had failed, or 0 if other batches still fail.
func (t *trouble) end() (failures int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.batches--; t.batches == 0 {
		failures, t.failures, t.last = t.failures, 0, nil
	}
	return failures
}

func (t *trouble) holdOff() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Until(t.notBefore)
}

// current returns why records are not arriving, or nil.
func (t *trouble) current() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if refused := t.refusedInARow.Load(); t.last == nil && refused >= manyRefusals {
		return fmt.Errorf("the last %d records were refused and set aside", refused)
	}
	return t.last
}

// note describes failures that have lasted for a while, for those who cannot read the forwarder's log.
func (t *trouble) note(lasted time.Duration) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last == nil || time.Since(t.since) < lasted {
		return ""
	}
	cause := t.last.Error()
	if errors.Is(t.last, errTooManyRefusals) {
		cause = errTooManyRefusals.Error()
	} else if answer, ok := errors.AsType[*answerError](t.last); ok {
		cause = answer.summary()
	}
	return fmt.Sprintf("since %s: %.300s", t.since.UTC().Format(time.RFC3339), cause)
}

// Health is what JetStream shows of a forwarder.
type Health struct {
	// Running is false if no process reads under its name.
	Running bool `json:"running"`
	// Waiting is true if there are records, or a part of the first state, that it has not sent.
	Waiting bool `json:"waiting"`
	// Failing says since when and why its requests fail.
	Failing string `json:"failing,omitempty"`
	// SetAside has the sequences of the records that were refused.
	SetAside []uint64 `json:"setAside,omitempty"`
}

// HealthOf describes the forwarders among a log's durable consumers, by name.
func HealthOf(consumers map[string]*jetstream.ConsumerInfo) map[string]Health {
	forwarders := map[string]Health{}
	for gapsName, gaps := range consumers {
		name, paired := strings.CutSuffix(gapsName, gapsSuffix)
		changes := consumers[name]
		if !paired || changes == nil {
			continue
		}
		refused := refusalsIn(gaps.Config.Metadata)
		failing, marked := gaps.Config.Metadata[failingKey]
		if !marked && len(refused) == 0 {
			continue
		}
		_, sendingState := changes.Config.Metadata[streams.StateKey]
		// A forwarder always has a request for the next gap open, unless it is sending one.
		sendingGap := gaps.NumAckPending > 0 && gaps.Delivered.Last != nil && gaps.TimeStamp.Sub(*gaps.Delivered.Last) < time.Minute
		forwarders[name] = Health{
			Running:  gaps.NumWaiting > 0 || changes.NumWaiting > 0 || sendingGap,
			Waiting:  sendingState || changes.NumPending+gaps.NumPending > 0 || changes.NumAckPending+gaps.NumAckPending > 0,
			Failing:  strings.TrimPrefix(failing, notFailing),
			SetAside: sequencesOf(refused),
		}
	}
	return forwarders
}
