package sealer

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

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
	// records is set by what should be sealed soon, and routine by cursors and heartbeats.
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
