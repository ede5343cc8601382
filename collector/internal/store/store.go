// Package store is the collector's view of one stream for the length of one
// NATS connection. It notices when acknowledged writes have been lost.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ErrLost means that the stream may no longer hold what it acknowledged, as
// after a power cut. Everything remembered about it must be forgotten.
var ErrLost = errors.New("the stream may have lost acknowledged records")

// attempts bounds the tries at one write. After that its kind starts again from its cursor.
const attempts = 8

// Store reads and writes the log.
type Store struct {
	Log subjects.Log
	Retention

	stream      *streams.Stream
	observe     func(record.Type, error)
	reconnected func() bool
	scans       chan struct{}

	mu     sync.Mutex
	newest acknowledgement
}

type acknowledgement struct {
	subject  string
	sequence uint64
}

// New wraps an open log. It calls observe with the outcome of each write that was not merely overtaken.
func New(js jetstream.JetStream, stream *streams.Stream, log subjects.Log, observe func(record.Type, error)) *Store {
	// Each scan is a consumer, and a stream allows only so many.
	const concurrentScans = 4
	return &Store{
		Log: log, Retention: Retention(stream.Metadata.Retention), stream: stream, observe: observe,
		reconnected: natsconn.Reconnected(js.Conn()), scans: make(chan struct{}, concurrentScans),
	}
}

// MaxMessage returns the most bytes that a message's headers and body may have.
func (s *Store) MaxMessage() int { return s.stream.MaxMessage() }

// Retention is how far back state can be rebuilt, or 0 if nothing expires.
type Retention time.Duration

// RefreshBefore returns the time before which a record that must not expire is written again, or the zero time.
func (r Retention) RefreshBefore(now time.Time) time.Time {
	if r == 0 {
		return time.Time{}
	}
	return now.Add(-time.Duration(r) / 4)
}

// RefreshInterval returns how often to look for such records, which is at most limit.
// Together the two keep every live record younger than half the retention.
func (r Retention) RefreshInterval(limit time.Duration) time.Duration {
	if r == 0 {
		return limit
	}
	return min(limit, time.Duration(r)/8)
}

// Append stores r if its subject's last message has the sequence expected.
func (s *Store) Append(ctx context.Context, r *record.Record, expected uint64) (uint64, error) {
	return s.track(r, func() (uint64, error) { return s.stream.Append(ctx, r, expected) })
}

// Declare stores a gap or a delay.
func (s *Store) Declare(ctx context.Context, t record.Type, interval record.Interval) error {
	interval.From, interval.To = interval.From.UTC(), interval.To.UTC()
	r, err := record.NewNote(s.Log.Gap(interval.Kind), t, time.Now(), interval)
	if err == nil {
		_, err = s.track(&r, func() (uint64, error) {
			return s.stream.Publish(ctx, &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data})
		})
	}
	return err
}

func (s *Store) track(r *record.Record, publish func() (uint64, error)) (uint64, error) {
	before := s.newestAcknowledged()
	sequence, err := publish()
	if !errors.Is(err, streams.ErrMoved) && !errors.Is(err, context.Canceled) {
		s.observe(r.Type, err)
	}
	if err != nil {
		return 0, err
	}
	if sequence <= before.sequence {
		return 0, fmt.Errorf("%w: sequence %d was given out again", ErrLost, sequence)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if sequence > s.newest.sequence {
		s.newest = acknowledgement{r.Subject, sequence}
	}
	return sequence, nil
}

func (s *Store) newestAcknowledged() acknowledgement {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newest
}

// CheckIntact returns [ErrLost] unless everything acknowledged is still there.
func (s *Store) CheckIntact(ctx context.Context) error {
	if newest := s.newestAcknowledged(); newest.sequence > 0 {
		last, err := s.Last(ctx, newest.subject)
		if err != nil {
			return err
		}
		if last.Sequence < newest.sequence {
			return fmt.Errorf("%w: record %d is gone", ErrLost, newest.sequence)
		}
	}
	if s.reconnected() {
		return fmt.Errorf("%w: the connection was made again", ErrLost)
	}
	return nil
}

// Last reads the last record that matches filter from the stream's leader. Its
// Sequence is 0 if there is none, and its Type is empty if decklog did not write it.
func (s *Store) Last(ctx context.Context, filter string) (record.Record, error) {
	msg, err := s.stream.Last(ctx, filter)
	if err != nil || msg == nil {
		return record.Record{}, err
	}
	return decode(msg.Subject, msg.Sequence, msg.Header, msg.Data)
}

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

func decode(subject string, sequence uint64, header nats.Header, data []byte) (record.Record, error) {
	r, err := record.Decode(subject, sequence, header, data)
	if errors.Is(err, record.ErrForeign) {
		return record.Record{Subject: subject, Sequence: sequence}, nil
	}
	return r, err
}

// Retry calls attempt until it succeeds, or fails in a way that repeating cannot cure.
func Retry(ctx context.Context, attempt func() error) error {
	for failures := 0; ; failures++ {
		err := attempt()
		final := errors.Is(err, ErrLost) || errors.Is(err, streams.ErrFull) ||
			errors.Is(err, streams.ErrTooLarge) || errors.Is(err, record.ErrNewerFormat)
		if err == nil || final || failures == attempts {
			return err
		}
		// Being overtaken once is routine, and needs no pause.
		if (failures > 0 || !errors.Is(err, streams.ErrMoved)) && !wake.Sleep(ctx, wake.Backoff(failures, time.Second), nil) {
			return context.Cause(ctx)
		}
	}
}

// Stored is a note with the sequence and time of its record. Sequence is 0 if there is none.
type Stored[T any] struct {
	Note     T
	Sequence uint64
	Time     time.Time
}

// Parse reads a note of type t. Any other record counts as no note.
func Parse[T any](r record.Record, t record.Type) (Stored[T], error) {
	if r.Type != t {
		return Stored[T]{}, nil
	}
	note, err := record.Note[T](r)
	return Stored[T]{Note: note, Sequence: r.Sequence, Time: r.Time}, err
}

// Update changes the note on a subject by compare-and-set, unless change
// returns false. It returns the note that the subject then holds.
func Update[T any](
	ctx context.Context, s *Store, subject string, t record.Type, change func(Stored[T]) (T, bool),
) (stored Stored[T], err error) {
	err = Retry(ctx, func() error {
		last, err := s.Last(ctx, subject)
		if err != nil {
			return err
		}
		if stored, err = Parse[T](last, t); err != nil {
			return err
		}
		note, write := change(stored)
		if !write {
			return nil
		}
		r, err := record.NewNote(subject, t, time.Now(), note)
		if err == nil {
			stored = Stored[T]{Note: note, Time: r.Time}
			stored.Sequence, err = s.Append(ctx, &r, last.Sequence)
		}
		return err
	})
	return stored, err
}
