// Package sealer appends signed seals to the log.
//
// Each seal starts from what the stream holds: the sealer reads the newest
// seal, digests the messages after its range, and appends by compare-and-set.
// So restarts, a second sealer and a tail that NATS lost all leave one chain.
package sealer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// Config is what a [Sealer] needs.
type Config struct {
	JetStream jetstream.JetStream
	Log       subjects.Log
	Key       *keys.Key
	Logger    zerolog.Logger
	// Interval is the time between seals while there are new records. The default is ten seconds.
	Interval time.Duration
	// IdleInterval takes its place while only cursors and heartbeats are new. The default is five minutes.
	IdleInterval time.Duration
	// Observe, if set, is told the outcome of each attempt to bring the seals up to date.
	Observe func(error)
}

// Sealer keeps the log sealed.
type Sealer struct{ config Config }

// New returns a sealer. Config.Key must be set.
func New(config Config) *Sealer {
	config.Interval = cmp.Or(config.Interval, 10*time.Second)
	config.IdleInterval = cmp.Or(config.IdleInterval, 5*time.Minute)
	return &Sealer{config: config}
}

// Run seals until ctx ends, and then once more. It outlasts every failure, and returns nil.
func (s *Sealer) Run(ctx context.Context) error {
	var causes retry.Causes
	var last time.Time
	var maxAge time.Duration
	for ctx.Err() == nil {
		stream, err := streams.OpenLog(ctx, s.config.JetStream, s.config.Log)
		// Until a seal states a shorter retention, what it erases looks like removal. So that does not wait.
		if err == nil && (stream.Metadata.MaxAge() != maxAge || time.Since(last) >= paced(s.config.Interval, maxAge)) {
			maxAge = stream.Metadata.MaxAge()
			started := time.Now()
			if err = s.catchUp(ctx, stream, false); err == nil {
				last = started
			}
		}
		if ctx.Err() != nil {
			break
		}
		if s.config.Observe != nil {
			s.config.Observe(err)
		}
		if causes.IsNew(err) {
			s.config.Logger.Error().Err(err).Msg("cannot seal the log; still trying")
		}
		wake.Sleep(ctx, min(paced(s.config.Interval, maxAge), 2*time.Second), nil)
	}
	if err := s.Flush(context.WithoutCancel(ctx)); err != nil {
		s.config.Logger.Warn().Err(err).Msg("the log's tail stays unsealed until a collector runs again")
	}
	return nil
}

// Flush seals all that is new, bookkeeping too. It gives up after a few seconds, so that it can be part of stopping.
func (s *Sealer) Flush(ctx context.Context) error {
	if !s.config.JetStream.Conn().IsConnected() {
		return errors.New("NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	stream, err := streams.OpenLog(ctx, s.config.JetStream, s.config.Log)
	if err != nil {
		return err
	}
	return s.catchUp(ctx, stream, true)
}

// catchUp appends seals until they reach what the stream held when it was opened.
func (s *Sealer) catchUp(ctx context.Context, stream *streams.Stream, flush bool) error {
	for {
		more, err := s.sealNext(ctx, stream, flush)
		// After ErrMoved another sealer has extended the chain: go on from its seal.
		if !more && !errors.Is(err, streams.ErrMoved) {
			return err
		}
	}
}

// paced shortens a configured time under a short retention, so that no message expires
// unsealed, and a range that has begun to expire holds nothing that is still needed.
func paced(configured, maxAge time.Duration) time.Duration {
	if maxAge == 0 {
		return configured
	}
	return min(configured, maxAge/24)
}

// These keep a seal within the server's largest message.
const (
	sealOverhead = 2048
	bytesPerPart = 100
	maxParts     = 2000
)

var errUnsettled = errors.New("NATS restarted or lost messages while they were being sealed")

// draft is a range that has been read.
type draft struct {
	tally          proof.Tally
	last           proof.Leaf
	oldest, newest time.Time
	// records is set by what should be sealed soon, and routine by cursors, heartbeats and progress notes.
	records, routine bool
	// full means that the range ended before the stream did.
	full bool
}

// sealNext appends one seal if one is due, and reports whether messages are left for another.
func (s *Sealer) sealNext(ctx context.Context, stream *streams.Stream, flush bool) (more bool, err error) {
	reconnected := natsconn.Reconnected(s.config.JetStream.Conn())
	tip, head, err := stream.NewestSeal(ctx, s.config.Log)
	if err != nil {
		return false, err
	}
	state, maxAge := stream.CachedInfo().State, stream.Metadata.MaxAge()
	from := tip.To + 1
	if tip.Sequence == 0 {
		from = max(state.FirstSeq, 1)
	}
	if state.Msgs == 0 || from > state.LastSeq {
		return false, nil
	}
	idle := paced(s.config.IdleInterval, maxAge)
	d, err := s.read(ctx, stream, from, state.LastSeq, 2*idle)
	if err != nil || d.tally.Count == 0 {
		return false, err
	}
	sameKey := s.config.Key.Public().Equal(tip.Key)
	changed := !sameKey || maxAge != tip.MaxAge
	routineDue := d.routine && (flush || time.Since(tip.Time) >= idle)
	if !d.records && !d.full && !changed && !routineDue {
		return false, nil
	}

	seal := proof.Seal{
		Log: s.config.Log, Number: tip.Number + 1, Previous: tip.Hash, Time: time.Now().UTC(),
		From: from, To: d.last.Sequence, Count: d.tally.Count, Oldest: d.oldest, Newest: d.newest, MaxAge: maxAge,
		Parts: d.tally.Parts(), Sum: d.tally.Sum, Last: d.tally.Last,
		Key: s.config.Key.Public(), Rotated: tip.Rotated,
	}
	if !sameKey {
		seal.Rotated = tip.Sequence
	}
	note, err := seal.Sign(s.config.Key.Sign)
	if err != nil {
		return false, err
	}
	// A seal over messages that a power cut has since taken back would accuse an honest log for good.
	if err := stillStored(ctx, stream, d.last); err != nil {
		return false, err
	}
	if reconnected() {
		return false, errUnsettled
	}
	if _, err := stream.Append(ctx, &note, head); err != nil {
		return false, err
	}
	s.config.Logger.Debug().Uint64("from", seal.From).Uint64("to", seal.To).Msg("sealed")
	return d.full, nil
}

// read digests as much of a range as one seal may cover. The span of time is
// limited because a range can no longer be checked once its first message expires.
func (s *Sealer) read(ctx context.Context, stream *streams.Stream, from, to uint64, span time.Duration) (draft, error) {
	var d draft
	parts := min(maxParts, max(1, (stream.MaxMessage()-sealOverhead)/bytesPerPart))
	err := stream.Walk(ctx, []string{s.config.Log.All()}, from, to, func(msg *jetstream.RawStreamMsg) bool {
		if d.tally.Count == 0 {
			d.oldest = msg.Time.UTC()
		}
		if d.full = d.tally.Count == proof.MaxSealed || d.tally.PartCount() == parts || msg.Time.Sub(d.oldest) > span; d.full {
			return false
		}
		d.last, d.newest = proof.NewLeaf(msg.Subject, msg.Sequence, msg.Header, msg.Data), msg.Time.UTC()
		d.tally.Add(d.last)
		switch section, _ := d.last.Place(); section {
		case subjects.Seals:
		case subjects.Cursors, subjects.Heartbeats, progress.Section:
			d.routine = true
		default:
			d.records = true
		}
		return true
	})
	return d, err
}

func stillStored(ctx context.Context, stream *streams.Stream, leaf proof.Leaf) error {
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	msg, err := stream.GetMsg(ctx, leaf.Sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && proof.NewLeaf(msg.Subject, msg.Sequence, msg.Header, msg.Data) != leaf {
		return errUnsettled
	}
	return err
}
