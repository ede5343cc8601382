package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

const (
	firstBackoff = 250 * time.Millisecond
	// stopGrace lets a request finish on a clean stop, which then repeats nothing.
	stopGrace = 5 * time.Second
)

// deliver returns nil once the entry is done, and an error only when ctx ends.
func (f *Forwarder) deliver(ctx context.Context, entry history.Entry) error {
	if f.config.NoGaps && entry.Address.Section == subjects.Gaps {
		return nil
	}
	f.turn.Lock()
	defer f.turn.Unlock()
	for failures := 0; ctx.Err() == nil; failures++ {
		err := f.attempt(ctx, entry)
		if isFinal(err) {
			err = f.setAside(ctx, entry, err)
		}
		if err == nil {
			if f.delivering.Swap(nil) != nil {
				f.config.Log.Info().Int("failures", failures).Msg("records are flowing again")
			}
			return nil
		}
		wait := wake.BackoffFrom(firstBackoff, failures, f.config.MaxBackoff, rand.Float64())
		if answer, ok := errors.AsType[*answerError](err); ok {
			wait = max(wait, answer.retryAfter)
		}
		f.metrics.failures.Inc()
		// Answers can differ each time, so the count spaces the lines out: failures 1, 2, 4, 8...
		if f.delivering.Store(&err); failures&(failures+1) == 0 {
			f.config.Log.Error().Err(err).Uint64("sequence", entry.Sequence).Int("failures", failures+1).
				Stringer("wait", wait.Round(time.Millisecond)).Msg("a record is not delivered; still trying")
		}
		wake.Sleep(ctx, wait, nil)
	}
	return ctx.Err()
}

var errNoEvent = errors.New("it cannot be sent as a CloudEvent")

func isFinal(err error) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && answer.final || errors.Is(err, errNoEvent)
}

func (f *Forwarder) attempt(ctx context.Context, entry history.Entry) error {
	event, err := entry.MarshalJSON()
	if err != nil {
		return fmt.Errorf("%w: %w", errNoEvent, err)
	}
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()

	started := time.Now()
	err = f.config.Receiver.post(lingering, entry.ID, event)
	f.metrics.duration.Observe(time.Since(started).Seconds())
	if err == nil {
		f.metrics.delivered.Inc()
	}
	return err
}

// setAside notes a refusal. Unless that works, the entry is not done.
func (f *Forwarder) setAside(ctx context.Context, entry history.Entry, refusal error) error {
	waiting, err := f.refusals.add(context.WithoutCancel(ctx), entry.Sequence, entry.Type)
	if err != nil {
		return fmt.Errorf("%w, and the record cannot be set aside: %w", refusal, err)
	}
	f.metrics.refused.Inc()
	f.metrics.setAside.Set(float64(waiting))
	f.config.Log.Error().Err(refusal).Uint64("sequence", entry.Sequence).Str("subject", entry.Subject).
		Msgf("a record was refused and is set aside; send it again with --resend %d", entry.Sequence)
	return nil
}
