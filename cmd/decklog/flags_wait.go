package main

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/core/units"
)

// addWaitFlag is for commands that run as Jobs, beside servers that are still starting.
func addWaitFlag(flags *pflag.FlagSet, wait *time.Duration) {
	flags.Func("wait", "`duration` for which to try again after a failure, such as 5m (default none)", func(text string) (err error) {
		*wait, err = units.ParseDuration(text)
		return err
	})
}

// keepTrying repeats attempt until it succeeds or wait has passed, and logs each distinct failure once.
func (a *app) keepTrying(ctx context.Context, wait time.Duration, attempt func() error) error {
	deadline := time.Now().Add(wait)
	var reported string
	for {
		err := attempt()
		if err == nil || !time.Now().Before(deadline) {
			return err
		}
		if err.Error() != reported {
			reported = err.Error()
			a.log.Warn().Err(err).Msg("not done yet; still trying")
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
}
