// Package wake lets goroutines wait for a change or for time to pass.
package wake

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Signal wakes everyone who waits on it. The zero value is ready to use.
type Signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// Next returns a channel that the next Fire closes. Take it before reading the
// state that it guards, so that no change falls in between.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

// Fire wakes the waiters.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// Until blocks until done is true, checking it after each Fire.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for next := s.Next(); !done(); next = s.Next() {
		select {
		case <-next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Sleep waits for d, or until early, which may be nil, is ready. It reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Backoff returns the pause after a number of failures in a row, with jitter, up to limit.
func Backoff(failures int, limit time.Duration) time.Duration {
	return BackoffFrom(50*time.Millisecond, failures, limit, rand.Float64())
}

// BackoffFrom doubles first with each failure up to limit, and takes off up to half by chance, which is from 0 to 1.
func BackoffFrom(first time.Duration, failures int, limit time.Duration, chance float64) time.Duration {
	pause := wait.Backoff{Duration: min(first, limit), Factor: 2, Steps: failures, Cap: limit}
	for pause.Steps > 0 {
		pause.Step()
	}
	return pause.Duration - time.Duration(chance*float64(pause.Duration/2))
}
