package collector

import (
	"context"
	"time"

	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// clockTolerance is how far the clocks may differ unremarked. The alert DecklogClockOff has the same figure.
const clockTolerance = 5 * time.Second

// watchClock compares this machine's clock, which dates the records, with that
// of the log's leader, which stamps them as it stores them, until ctx ends.
func (c *Collector) watchClock(ctx context.Context) error {
	js := c.config.JetStream
	var reported time.Duration
	for ctx.Err() == nil && natsconn.Await(ctx, js.Conn()) == nil {
		asked := time.Now()
		stream, err := streams.InspectLog(ctx, js, subjects.Log(c.config.Cluster))
		if err != nil || stream.CachedInfo().TimeStamp.IsZero() {
			// Recording reports why the log cannot be opened.
			wake.Sleep(ctx, time.Second, nil)
			continue
		}
		offset := clockOffset(asked, time.Now(), stream.CachedInfo().TimeStamp)
		c.metrics.clockOffset.Set(offset.Seconds())
		switch off := offset.Abs() > clockTolerance; {
		case off && (reported == 0 || (offset-reported).Abs() > clockTolerance):
			reported = offset
			c.logClockOffset(offset)
		case !off && reported != 0:
			reported = 0
			c.config.Log.Info().Msg("this machine's clock agrees with NATS's again")
		}
		wake.Sleep(ctx, 5*time.Second, nil)
	}
	return nil
}

// clockOffset returns the least by which the local clock is ahead (or, if negative, behind), given that the
// server read its own between asked and answered. So a slow answer is never taken for a wrong clock.
func clockOffset(asked, answered, server time.Time) time.Duration {
	return max(0, asked.Sub(server)) + min(0, answered.Sub(server))
}

func (c *Collector) logClockOffset(offset time.Duration) {
	direction := "ahead of"
	if offset < 0 {
		direction = "behind"
	}
	c.config.Log.Warn().Msgf("this machine's clock is %s %s NATS's, so records may bear wrong times; check time synchronisation on both",
		offset.Abs().Round(time.Second), direction)
}
