package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestACauseIsLoggedOncePerOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, denied, fatal := errors.New("down"), errors.New("denied"), errors.New("fatal")
		var logged []error
		s := Supervisor{MaxPause: time.Second, Log: func(err error) { logged = append(logged, err) }}
		attempts := []struct {
			works time.Duration
			err   error
		}{
			{0, down}, {0, down}, {0, Expected(errors.New("expired"))}, {time.Second, down},
			{time.Minute, down}, {0, denied}, {0, Final(fatal)},
		}
		err := s.Run(t.Context(), func(context.Context) error {
			attempt := attempts[0]
			attempts = attempts[1:]
			if attempt.works > 0 {
				s.Set(nil)
				time.Sleep(attempt.works)
			}
			return attempt.err
		})
		if !errors.Is(err, fatal) || !errors.Is(s.Err(), denied) || !slices.Equal(logged, []error{down, down, denied}) {
			t.Errorf("returned %v, holds %v, logged %v", err, s.Err(), logged)
		}
	})
}

func TestAttemptsSlowDownAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		attempts := 0
		err := (&Supervisor{MaxPause: 2 * time.Second}).Run(ctx, func(context.Context) error {
			attempts++
			return errors.New("down")
		})
		if err != nil || attempts < 30 || attempts > 70 {
			t.Errorf("%d attempts in a minute, then %v", attempts, err)
		}
	})
}
