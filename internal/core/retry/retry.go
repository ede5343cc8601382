// Package retry keeps a job running through failures, and logs each cause once.
package retry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/decklog/decklog/internal/core/wake"
)

// stableAfter is how long a job must run before its next failure counts as a new outage.
const stableAfter = 10 * time.Second

type (
	finalError    struct{ error }
	expectedError struct{ error }
)

// Final marks a failure that trying again cannot cure.
func Final(err error) error { return finalError{err} }

// Expected marks a failure that is part of normal work. The job is repeated, and nothing is reported.
func Expected(err error) error { return expectedError{err} }

// Causes remembers the last failure, so that one that repeats is logged once.
type Causes struct{ last string }

// IsNew reports whether err is a failure other than the last one. A nil err forgets the last one.
func (c *Causes) IsNew(err error) bool {
	before := c.last
	c.last = ""
	if err != nil {
		c.last = err.Error()
	}
	return err != nil && c.last != before
}

// Supervisor repeats one job, and knows why it is not working.
type Supervisor struct {
	// MaxPause bounds the pause between attempts, which doubles with each failure.
	MaxPause time.Duration
	// Log, if set, is given each new cause of failure.
	Log func(error)

	mu      sync.Mutex
	err     error
	changed time.Time
}

// Err returns the job's last failure, or what was set since.
func (s *Supervisor) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Set replaces the result of Err, and logs nothing. A job sets nil once it works.
func (s *Supervisor) Set(err error) { s.swap(err) }

// swap also reports whether the job had been working for a while.
func (s *Supervisor) swap(err error) (wasStable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wasStable = s.err == nil && time.Since(s.changed) > stableAfter
	if err != nil || s.err != nil {
		s.err, s.changed = err, time.Now()
	}
	return wasStable
}

// Run repeats job until it returns nil or a [Final] error. It returns nil when ctx ends.
func (s *Supervisor) Run(ctx context.Context, job func(context.Context) error) error {
	var causes Causes
	for failures := 0; ctx.Err() == nil; failures++ {
		began := time.Now()
		err := job(ctx)
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		if err == nil || ctx.Err() != nil {
			break
		}
		if time.Since(began) > stableAfter {
			failures = 0
		}
		if !errors.As(err, new(expectedError)) {
			wasStable := s.swap(err)
			if wasStable {
				causes = Causes{}
			}
			if causes.IsNew(err) && s.Log != nil {
				s.Log(err)
			}
		}
		wake.Sleep(ctx, wake.Backoff(failures, s.MaxPause), nil)
	}
	return nil
}
