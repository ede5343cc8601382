package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/units"
)

// addWaitFlag is for commands that run as Jobs, beside servers that are still starting.
func addWaitFlag(flags *pflag.FlagSet, wait *time.Duration) {
	flags.Func("wait", "`duration` for which to try again after a failure, such as 5m (default none)", func(text string) (err error) {
		*wait, err = units.ParseDuration(text)
		return err
	})
}

// retryFor repeats attempt until it succeeds or wait has passed, and logs each distinct failure once.
func (a *app) retryFor(ctx context.Context, wait time.Duration, attempt func() error) error {
	deadline := time.Now().Add(wait)
	supervisor := retry.Supervisor{
		MaxPause: 500 * time.Millisecond,
		Log:      func(err error) { a.log.Warn().Err(err).Msg("not done yet; still trying") },
	}
	var last error
	_ = supervisor.Run(ctx, func(context.Context) error {
		last = attempt()
		incurable := errors.Is(last, streams.ErrWouldErase)
		if incurable || last != nil && !time.Now().Before(deadline) {
			return retry.Final(last)
		}
		return last
	})
	return last
}
