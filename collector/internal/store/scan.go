package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

// Newest returns the sequence, according to the leader, of the last record that matches any of filters.
func (s *Store) Newest(ctx context.Context, filters ...string) (uint64, error) {
	return s.stream.Newest(ctx, filters...)
}

// ScanHeads visits the last record of each subject that matches filter. A
// subject that is written meanwhile may be visited again.
func (s *Store) ScanHeads(ctx context.Context, filter string, bodies bool, visit func(record.Record)) error {
	select {
	case s.scans <- struct{}{}:
		defer func() { <-s.scans }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return s.read(ctx, streams.Scan{Filters: []string{filter}, Latest: true, HeadersOnly: !bodies}, func(r record.Record) error {
		visit(r)
		return nil
	})
}

// Follow visits the last record of each matching subject and then every later one, until ctx ends or visit fails.
func (s *Store) Follow(ctx context.Context, filters []string, bodies bool, visit func(record.Record) error) error {
	return s.read(ctx, streams.Scan{Filters: filters, Latest: true, HeadersOnly: !bodies, Follow: true}, visit)
}

func (s *Store) read(ctx context.Context, scan streams.Scan, visit func(record.Record) error) (failure error) {
	err := s.stream.Read(ctx, scan, func(m streams.Message) bool {
		var r record.Record
		if r, failure = decode(m.Subject, m.Sequence, m.Header, m.Data); failure == nil {
			failure = visit(r)
		}
		return failure == nil
	})
	if errors.Is(err, streams.ErrRolledBack) {
		return fmt.Errorf("%w: a record that was read is gone", ErrLost)
	}
	return cmp.Or(failure, err)
}
