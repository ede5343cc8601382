package evidence

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// storedSeal is a seal with the message that holds it.
type storedSeal struct {
	streams.StoredSeal
	body []byte
}

// rangeVisitor is given each seal, then the messages in its range, and then the seal again.
type rangeVisitor interface {
	begin(storedSeal) error
	message(*jetstream.RawStreamMsg) error
	end(storedSeal)
}

// sealBatch bounds the bytes of seals that are held at once.
const sealBatch = 512 << 10

// walkRanges pairs the seals up to the sequence last with their messages. A seal
// can be stored any distance after its range, so the two are read by turns.
// accept says which messages on the seals' subject count; their ranges must ascend.
func walkRanges(ctx context.Context, stream *streams.Stream, log subjects.Log, filters []string, last uint64,
	accept func(*jetstream.RawStreamMsg) (proof.Seal, bool), visitor rangeVisitor,
) error {
	for next := uint64(1); next <= last; {
		var seals []storedSeal
		from, size := next, 0
		next = last + 1
		err := stream.Walk(ctx, []string{log.Seal()}, from, last, func(msg *jetstream.RawStreamMsg) bool {
			if seal, ok := accept(msg); ok {
				seals, size = append(seals, storedSeal{streams.StoredSeal{Seal: seal, Sequence: msg.Sequence}, msg.Data}), size+len(msg.Data)
			}
			if size >= sealBatch {
				next = msg.Sequence + 1
			}
			return size < sealBatch
		})
		if err == nil && len(seals) > 0 {
			err = walkBatch(ctx, stream, filters, last, seals, visitor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func walkBatch(ctx context.Context, stream *streams.Stream, filters []string, last uint64, seals []storedSeal, visitor rangeVisitor) error {
	failure := visitor.begin(seals[0])
	step := func() {
		visitor.end(seals[0])
		if seals = seals[1:]; len(seals) > 0 {
			failure = visitor.begin(seals[0])
		}
	}
	err := stream.Walk(ctx, filters, seals[0].From, min(seals[len(seals)-1].To, last), func(msg *jetstream.RawStreamMsg) bool {
		for failure == nil && msg.Sequence > seals[0].To {
			step()
		}
		if failure == nil && msg.Sequence >= seals[0].From {
			failure = visitor.message(msg)
		}
		return failure == nil
	})
	if err != nil {
		return err
	}
	for failure == nil && len(seals) > 0 {
		step()
	}
	return failure
}

func leafOf(msg *jetstream.RawStreamMsg) proof.Leaf {
	return proof.NewLeaf(msg.Subject, msg.Sequence, msg.Header, msg.Data)
}

// Progress is told how far a long read has come, in any unit. It may be nil.
type Progress func(done, total uint64)

func (p Progress) tell(done, total uint64) {
	if p != nil {
		p(done, total)
	}
}
