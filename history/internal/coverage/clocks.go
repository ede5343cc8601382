package coverage

import (
	"time"

	"github.com/decklog/decklog/internal/core/progress"
)

// ClockTolerance is how far a collector's clock may differ from the NATS server's without a warning.
const ClockTolerance = 30 * time.Second

// ClockReading compares the two clocks on one progress note or heartbeat.
// Other records are no measure, since healing and retries store them late.
type ClockReading struct {
	// Written and Next are by the collector's clock. Next is when the following note was due, if any.
	Written, Next time.Time
	// Stored is by the NATS server's clock.
	Stored time.Time
}

// Offset returns how far the collector's clock was ahead, or 0 if it may have been right.
func (c ClockReading) Offset() time.Duration {
	// Until the next note is due, a late one may simply have been retried.
	// One that was written after Next comes from a process that had stood still.
	behind := !c.Next.IsZero() && c.Stored.Sub(later(c.Next, c.Written)) > ClockTolerance
	if offset := c.Written.Sub(c.Stored); !c.Stored.IsZero() && (offset > ClockTolerance || behind) {
		return offset
	}
	return 0
}

// Correct turns a time by the collector's clock into one by the NATS server's.
func (c ClockReading) Correct(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(-c.Offset())
}

func (j *judge) clocks() {
	// The clock may have been wrong since the note before, and until the one after.
	const around = progress.Interval + Grace
	for _, c := range j.Clocks {
		offset := c.Offset()
		if offset == 0 {
			continue
		}
		// Answers are wrong both about the time at which changes happened and about the time that their records bear.
		when := Span{earlier(c.Written, c.Stored).Add(-around), later(c.Written, c.Stored).Add(around)}
		if j.Window.Overlaps(when) {
			j.holes = append(j.holes, Hole{Reason: WrongClock, Span: when, Detail: describeOffset(offset)})
		}
	}
}

func describeOffset(offset time.Duration) string {
	amount := offset.Abs().Round(10 * time.Second).String()
	if offset > 0 {
		return amount + " ahead of"
	}
	return amount + " behind"
}
