package generator

import (
	"encoding/json"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files, and a schedule may start with CRON_TZ=.

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/decklog/decklog/internal/core/units"
)

// state is what a generator remembers. It lives in an annotation of the Secret,
// so that it changes in the same conditional write as the values: a rotation
// happens once, whichever replica gets there first and wherever one is killed.
type state struct {
	// Random, Derived and Previous are the keys that the generator wrote, by their origin.
	Random   []string `json:"random,omitempty"`
	Derived  []string `json:"derived,omitempty"`
	Previous []string `json:"previous,omitempty"`
	// Labels and Annotations are the keys that the spec set.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`

	// Request is the last value of the rotate annotation that was acted on.
	Request string `json:"request,omitempty"`
	// Due is the next rotation under Schedule.
	Schedule string    `json:"schedule,omitempty"`
	Due      time.Time `json:"due,omitzero"`
	Rotated  time.Time `json:"rotated,omitzero"`
}

// readState reports false for a Secret that is new, is being adopted, or has lost its state.
func readState(secret *corev1.Secret) (state, bool) {
	var s state
	if json.Unmarshal([]byte(secret.Annotations[stateAnnotation]), &s) != nil {
		return state{}, false
	}
	return s, true
}

func (s state) encode() string {
	text, _ := json.Marshal(s) // The times come from the clock or from JSON.
	return string(text)
}

// advance returns the state after now, without its lists of keys, and whether the values are to be rotated.
func (s state) advance(known bool, request, schedule string, now time.Time) (next state, rotate bool, err error) {
	next = state{Request: s.Request, Schedule: schedule, Due: s.Due, Rotated: s.Rotated}
	if request != "" && request != s.Request {
		next.Request, rotate = request, known
	}
	// A new schedule counts from now, so setting one never rotates by itself.
	rescheduled := schedule != s.Schedule
	if !rescheduled && !s.Due.IsZero() && !now.Before(s.Due) {
		rotate = true
	}
	if rotate {
		next.Rotated = now.UTC().Truncate(time.Second)
	}
	if rotate || rescheduled {
		next.Due, err = nextRotation(schedule, now)
	}
	return next, rotate, err
}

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
	return time.Time{}, refuse(reasonInvalid, `rotation.schedule %q names no time to come; write an interval such as 30d or 12h, `+
		`or five cron fields such as "0 3 * * 0" (Sunday is 0)`, schedule)
}
