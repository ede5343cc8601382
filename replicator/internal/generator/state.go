package generator

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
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
