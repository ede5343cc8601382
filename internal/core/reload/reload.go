// Package reload follows files that are replaced while a service runs, such as certificates.
package reload

import (
	"sync"
	"time"
)

// Every calls load now, and returns a function that calls it again once its result is older than maxAge.
// A later failure goes to failed and leaves the last good result, since halfway through a renewal the files do not match.
func Every[T any](maxAge time.Duration, load func() (T, error), failed func(error)) (current func() T, err error) {
	var mu sync.Mutex
	value, err := load()
	loaded := time.Now()
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) >= maxAge {
			loaded = time.Now()
			fresh, err := load()
			if err != nil {
				failed(err)
				return value
			}
			value = fresh
		}
		return value
	}, err
}
