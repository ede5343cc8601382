package ui

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
)

const (
	// maxKeptWeight holds the kept indexes to about 100 MB.
	maxKeptWeight = 2_000_000
	// readAheadLimit is the size, in messages, of the largest log that is indexed before anyone asks.
	readAheadLimit    = 500_000
	readAheadInterval = 5 * time.Minute
	readAheadRetry    = 10 * time.Second
)

// shelf keeps namespaces' indexes, so that opening a timeline reads only what
// is new. An index on it is never changed, and has every viewer's records.
type shelf struct {
	history *history.Log
	mu      sync.Mutex
	indexes map[string]*index
}

// take returns the caller's own index, of what is known and still holds.
func (s *shelf) take(ctx context.Context, namespace string, now history.Info) (*index, error) {
	s.mu.Lock()
	kept := s.indexes[namespace]
	s.mu.Unlock()
	if kept == nil {
		return newIndex(namespace, 0), nil
	}
	own := kept.clone()
	return own, own.rewind(ctx, s.history, now)
}

// keep stores a copy of an index that starts where the log does, and makes room by dropping those read longest ago.
func (s *shelf) keep(x *index) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(x.marks) == 0 || x.weight() > maxKeptWeight {
		delete(s.indexes, x.namespace)
		return
	}
	s.indexes[x.namespace] = x.clone()
	weight := 0
	for _, kept := range slices.SortedFunc(maps.Values(s.indexes), func(a, b *index) int { return b.read.Compare(a.read) }) {
		if weight += kept.weight(); weight > maxKeptWeight {
			delete(s.indexes, kept.namespace)
		}
	}
}

// readAhead keeps the indexes of a small log fresh until ctx ends. A failure
// costs only time, and a viewer who meets the same one is told.
func (s *shelf) readAhead(ctx context.Context, reachable func() error) {
	for {
		pause := readAheadInterval
		if reachable() != nil || s.refresh(ctx) != nil {
			pause = readAheadRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *shelf) refresh(ctx context.Context) error {
	info, err := s.history.Source.Info(ctx)
	if err != nil || info.Messages > readAheadLimit {
		return err
	}
	namespaces, err := s.history.Namespaces(ctx)
	if err != nil {
		return err
	}
	for _, namespace := range namespaces {
		// A viewer may have moved this index on since the pass began.
		if info, err = s.history.Source.Info(ctx); err != nil {
			return err
		}
		x, err := s.take(ctx, namespace.Name, info)
		if err == nil {
			err = x.extend(ctx, s.history, info, func(mark) error { return nil })
		}
		if err != nil {
			return err
		}
		s.keep(x)
	}
	return nil
}
