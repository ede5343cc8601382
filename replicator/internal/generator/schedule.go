package generator

import (
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files, and a schedule may start with CRON_TZ=.

	"github.com/robfig/cron/v3"

	"github.com/decklog/decklog/internal/core/units"
)

// nextRotation returns the schedule's first moment after now, or zero for an empty schedule.
func nextRotation(schedule string, now time.Time) (time.Time, error) {
	if schedule = strings.TrimSpace(schedule); schedule == "" {
		return time.Time{}, nil
	}
	now = now.UTC().Truncate(time.Second)
	interval, isEvery := strings.CutPrefix(schedule, "@every ")
	if duration, err := units.ParseDuration(interval); err == nil && duration >= time.Second {
		return now.Add(duration).Truncate(time.Second), nil
	}
	// The cron parser panics on a time zone with nothing after it, and rounds any interval up to a second.
	if !isEvery && !strings.Contains(schedule, "@every") && (strings.Contains(schedule, " ") || strings.HasPrefix(schedule, "@")) {
		if parsed, err := cron.ParseStandard(schedule); err == nil {
			if next := parsed.Next(now); !next.IsZero() {
				return next.UTC(), nil
			}
		}
	}
	return time.Time{}, refuse(reasonInvalid, `rotation.schedule %q names no time to come; write an interval such as 30d or 12h, or five cron fields such as "0 3 * * 0" (Sunday is 0)`, schedule)
}
