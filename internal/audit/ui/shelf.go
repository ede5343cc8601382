package ui

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/wake"
)

const (
	// maxKeptWeight holds the kept indexes to about 100 MB.
	maxKeptWeight = 2_000_000
	// readAheadLimit is the size, in messages, of the largest log that is indexed before anyone asks.
	// In a larger one, only what has been asked for is kept fresh.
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
	fresh := newIndex(s.history, namespace, 0)
	if kept == nil || now.Last < kept.through {
		return fresh, nil
	}
	if holds, err := kept.logHolds(ctx, kept.marks[len(kept.marks)-1]); !holds {
		return fresh, err
	}
	own := kept.clone()
	for len(own.marks) > 0 && own.marks[0].sequence < now.First {
		own.marks = own.marks[1:]
	}
	return own, nil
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
	for _, kept := range slices.Backward(s.oldestFirst()) {
		if weight += kept.weight(); weight > maxKeptWeight {
			delete(s.indexes, kept.namespace)
		}
	}
}

// oldestFirst needs the lock.
func (s *shelf) oldestFirst() []*index {
	return slices.SortedFunc(maps.Values(s.indexes), func(a, b *index) int { return a.read.Compare(b.read) })
}

// readAhead keeps indexes fresh until ctx ends. A failure
// costs only time, and a viewer who meets the same one is told.
func (s *shelf) readAhead(ctx context.Context, reachable func() error) {
	for ctx.Err() == nil {
		pause := readAheadInterval
		if reachable() != nil || s.refresh(ctx, readAheadLimit) != nil {
			pause = readAheadRetry
		}
		wake.Sleep(ctx, pause, nil)
	}
}

func (s *shelf) refresh(ctx context.Context, limit uint64) error {
	namespaces, err := s.worthReading(ctx, limit)
	if err != nil {
		return err
	}
	nothing := func(mark) error { return nil }
	for _, namespace := range namespaces {
		// A viewer may have moved this index on since the pass began.
		info, err := s.history.Source.Info(ctx)
		if err != nil {
			return err
		}
		x, err := s.take(ctx, namespace, info)
		if err == nil {
			err = x.extend(ctx, info.Last, nothing)
		}
		if err == nil {
			s.keep(x)
			err = x.join(ctx, nothing)
		}
		if err != nil {
			return err
		}
		s.keep(x)
	}
	return nil
}

// worthReading returns every namespace of a log of up to limit messages, and otherwise those on the shelf.
func (s *shelf) worthReading(ctx context.Context, limit uint64) (names []string, err error) {
	info, err := s.history.Source.Info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Messages <= limit {
		namespaces, err := s.history.Namespaces(ctx)
		for _, namespace := range namespaces {
			names = append(names, namespace.Name)
		}
		return names, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.oldestFirst() {
		names = append(names, kept.namespace)
	}
	return names, nil
}
