package forward

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/wake"
)

const (
	firstBackoff = 250 * time.Millisecond
	// stopGrace lets the records in hand arrive on a clean stop, which then repeats nothing.
	stopGrace = 5 * time.Second
)

// withGrace returns a context that ends [stopGrace] after ctx does.
func withGrace(ctx context.Context) (context.Context, func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return lingering, func() { stop(); cancel() }
}

// deliver returns nil once each entry of a batch is taken or set aside. After
// ctx has ended it tries nothing twice, and after requests has, nothing at all.
func (f *Forwarder) deliver(ctx, requests context.Context, batch []history.Entry) error {
	for failures := 0; ; failures++ {
		if wait := f.trouble.holdOff(); wait > 0 && !wake.Sleep(ctx, wait, nil) {
			return ctx.Err()
		}
		err := f.attempt(requests, batch)
		switch {
		case isFinal(err) && len(batch) > 1:
			// Halving finds the records at fault, and a size that the receiver takes.
			if err := f.deliver(ctx, requests, batch[:len(batch)/2]); err != nil {
				return err
			}
			return f.deliver(ctx, requests, batch[len(batch)/2:])
		case isFinal(err):
			err = f.setAside(requests, batch[0], err)
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if failures == 0 {
			f.trouble.begin()
			defer f.endTrouble(ctx)
		}
		wait := wake.BackoffFrom(firstBackoff, failures, f.config.MaxBackoff, rand.Float64())
		if answer, ok := errors.AsType[*answerError](err); ok {
			wait = max(wait, answer.retryAfter)
		}
		f.metrics.failures.Inc()
		// Answers can differ each time, so the count spaces the lines out: failures 1, 2, 4, 8...
		if total := f.trouble.fail(err); total&(total-1) == 0 {
			f.config.Log.Error().Err(err).Uint64("sequence", batch[0].Sequence).Int("failures", total).
				Stringer("wait", wait.Round(time.Millisecond)).Msg("a record is not delivered; still trying")
		}
		if !wake.Sleep(ctx, wait, nil) {
			return ctx.Err()
		}
	}
}

func (f *Forwarder) endTrouble(ctx context.Context) {
	if failures := f.trouble.end(); failures > 0 && ctx.Err() == nil {
		f.config.Log.Info().Int("failures", failures).Msg("records are flowing again")
	}
}

func isFinal(err error) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && answer.final || errors.Is(err, errNoBody)
}

func (f *Forwarder) attempt(ctx context.Context, batch []history.Entry) error {
	m, err := f.config.Format.encode(batch)
	if err != nil || m.body == nil {
		return err
	}
	started := time.Now()
	err = f.config.Receiver.post(ctx, m)
	f.metrics.duration.Observe(time.Since(started).Seconds())
	if err == nil {
		f.metrics.delivered.Add(float64(len(batch)))
		f.trouble.refusedInARow.Store(0)
	}
	return err
}

// setAside notes a refusal. Unless that works, the entry is not done.
func (f *Forwarder) setAside(ctx context.Context, entry history.Entry, refusal error) error {
	waiting, err := f.notes.addRefusal(ctx, entry)
	if err != nil {
		return fmt.Errorf("%w, and the record cannot be set aside: %w", refusal, err)
	}
	f.trouble.refusedInARow.Add(1)
	f.metrics.refused.Inc()
	f.metrics.setAside.Set(float64(waiting))
	f.config.Log.Error().Err(refusal).Uint64("sequence", entry.Sequence).Str("subject", entry.Subject).
		Msgf("a record was refused and is set aside; send it again with --resend %d", entry.Sequence)
	return nil
}
