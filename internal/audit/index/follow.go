package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/internal/core/wake"
)

// checkInterval is how often the store is compared with the log when nobody asks.
const checkInterval = time.Second

var (
	errRolledBack = stalef("the log was restored, rolled back or replaced")
	errRemoved    = stalef("its folder was removed")
)

// holes counts the messages that are missing between a log's first and last.
func holes(state jetstream.StreamState) uint64 {
	if state.Msgs == 0 {
		return 0
	}
	return state.LastSeq - state.FirstSeq + 1 - state.Msgs
}

// compare returns a [staleError] unless the store's messages are those of the log. The log
// only grows, so it is enough that the last one is there, stored at the same nanosecond.
func compare(ctx context.Context, stream *streams.Stream, at *position) error {
	state := stream.CachedInfo().State
	switch {
	case at.Sequence == 0:
		return nil
	case state.FirstSeq < at.Floor:
		return errRolledBack
	case holes(state) > at.Holes:
		return stalef("messages were removed from the middle of the log")
	case at.Sequence < state.FirstSeq, at.Sequence == state.LastSeq && at.Stored.Equal(state.LastTime):
		return nil
	}
	last, err := stream.GetMsg(ctx, at.Sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && !last.Time.Equal(at.Stored) {
		return errRolledBack
	}
	return err
}

// follow adds the log's messages to the store until ctx ends or something fails.
func (s *Service) follow(ctx context.Context, store *store) error {
	if err := errors.Join(store.commit(), s.checkRoom()); err != nil {
		return err
	}
	stream, err := streams.InspectLog(ctx, s.config.JetStream, s.log)
	if err != nil {
		return err
	}
	at, state := *store.position.Load(), stream.CachedInfo().State
	if at.Sequence > state.LastSeq {
		return errRolledBack
	}
	if at.Sequence == 0 {
		err := store.update(func(p *pending) error {
			p.Holes = holes(state)
			return nil
		})
		if err != nil {
			return err
		}
	}
	// A rebuild is behind from its first moment.
	s.measure(store, &at, state, state.LastSeq)
	s.following.Set(nil)

	// The read starts with the last message in the store, so that the log cannot be replaced unnoticed in between.
	f := follower{Service: s, store: store, last: at, resuming: at.Sequence != 0}
	var failure error
	err = stream.Read(ctx, streams.Scan{Filters: []string{s.log.All()}, From: at.Sequence, Follow: true}, func(m streams.Message) bool {
		failure = f.take(ctx, &m)
		return failure == nil
	})
	if errors.Is(err, streams.ErrRolledBack) {
		return errRolledBack
	}
	return cmp.Or(failure, err)
}

// follower is one read of the log.
type follower struct {
	*Service
	store *store
	// last has the sequence and the time of the last message taken.
	last     position
	resuming bool
}

func (f *follower) take(ctx context.Context, m *streams.Message) error {
	resuming := f.resuming
	f.resuming = false
	if resuming && m.Sequence == f.last.Sequence {
		if !m.Stored.Equal(f.last.Stored) {
			return errRolledBack
		}
		return nil
	}
	if resuming || m.Sequence != f.last.Sequence+1 {
		if err := f.skipTo(ctx, m.Sequence, resuming); err != nil {
			return err
		}
	}
	full, err := f.store.add(m)
	f.last.Sequence = m.Sequence
	f.metrics.messages.Inc()
	if err != nil || !full && m.Pending > 0 {
		return err
	}
	if err := f.store.commit(); err != nil || !full {
		return err
	}
	f.store.awaitFlow(ctx)
	return f.checkRoom()
}

// skipTo notes that the messages before a sequence were not read, if that is because they have expired.
func (f *follower) skipTo(ctx context.Context, sequence uint64, resuming bool) error {
	stream, err := streams.InspectLog(ctx, f.config.JetStream, f.log)
	if err != nil {
		return err
	}
	first := stream.CachedInfo().State.FirstSeq
	if resuming && first <= f.last.Sequence {
		return errRolledBack
	}
	return f.store.update(func(p *pending) error {
		p.Floor = max(p.Floor, min(first, sequence))
		return nil
	})
}

// checkRoom stops the index before the disk is full, since the log may be on it too.
func (s *Service) checkRoom() error {
	usage, err := vfs.Default.GetDiskUsage(s.storePath())
	if errors.Is(err, fs.ErrNotExist) {
		return errRemoved
	}
	if err == nil && usage.AvailBytes < s.config.KeepFree {
		return fmt.Errorf("the disk of %s has less than %s free, so the index has stopped growing: free or grow that disk",
			s.config.Folder, units.Bytes(int64(s.config.KeepFree)))
	}
	return err
}

// watch compares the store with the log, and keeps the metrics current. It returns when ctx ends or the store is stale.
func (s *Service) watch(ctx context.Context, store *store) error {
	doubted, lastBefore := false, uint64(math.MaxUint64)
	for wake.Sleep(ctx, checkInterval, nil) {
		// The follower leaves a batch open if the server said that more was coming.
		if err := store.commit(); err != nil {
			return err
		}
		room := s.checkRoom()
		if errors.Is(room, errRemoved) {
			return room
		}
		at := store.position.Load()
		stream, err := streams.InspectLog(ctx, s.config.JetStream, s.log)
		s.checking.Set(cmp.Or(err, room))
		if err != nil {
			continue
		}
		s.measure(store, at, stream.CachedInfo().State, lastBefore)
		lastBefore = stream.CachedInfo().State.LastSeq
		limited, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
		err = compare(limited, stream, at)
		cancel()
		// A message can expire between two requests, and a new leader can be a moment behind.
		stale := errors.As(err, new(staleError))
		if stale && doubted {
			return err
		}
		doubted = stale
	}
	return nil
}

// retain removes what the log has dropped, until ctx ends or the store fails.
func (s *Service) retain(ctx context.Context, store *store) error {
	// Each pass goes by the log as it was at the one before, because replicas do not expire a message at the same instant.
	var first, removed uint64
	for {
		if first > max(removed, 1) {
			if err := store.expire(ctx, first); err != nil {
				return err
			}
			removed = first
		}
		if stream, err := streams.InspectLog(ctx, s.config.JetStream, s.log); err == nil {
			first = stream.CachedInfo().State.FirstSeq
		}
		if !wake.Sleep(ctx, s.config.ExpireInterval, nil) {
			return nil
		}
	}
}
