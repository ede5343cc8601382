package streams

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// StoredSeal is a seal and its place in the stream.
type StoredSeal struct {
	proof.Seal
	Sequence uint64
}

// NewestSeal returns the end of the chain, which is zero if there is none, and
// the sequence of the last message on the seals' subject. It passes over messages
// there that are not seals, so that one stray publish does not end sealing.
func (s *Stream) NewestSeal(ctx context.Context, log subjects.Log) (newest StoredSeal, head uint64, err error) {
	last, err := s.Last(ctx, log.Seal())
	if err != nil || last == nil {
		return newest, 0, err
	}
	if _, err := record.Decode(last.Subject, last.Sequence, last.Header, last.Data); errors.Is(err, record.ErrNewerFormat) {
		return newest, 0, err
	}
	consider := func(msg *jetstream.RawStreamMsg) bool {
		if seal, err := proof.OpenSeal(msg.Data); err == nil && seal.Log == log && seal.To < msg.Sequence {
			newest = StoredSeal{seal, msg.Sequence}
		}
		return true
	}
	if consider(last); newest.Sequence == 0 {
		err = s.Walk(ctx, []string{log.Seal()}, 1, last.Sequence, consider)
	}
	return newest, last.Sequence, err
}
