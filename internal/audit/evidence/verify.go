package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// attempts bounds how often a read starts again because retention overtook it.
const attempts = 5

// VerifyLog checks every message of a stream against its seals. An error means
// that it could not tell; faults are in the report.
func VerifyLog(ctx context.Context, js jetstream.JetStream, log subjects.Log, trust Trust, progress Progress) (*Report, error) {
	var report *Report
	var first uint64
	for range attempts {
		stream, err := streams.InspectLog(ctx, js, log)
		if err != nil {
			return nil, err
		}
		state := stream.CachedInfo().State
		if state.LastSeq == 0 {
			return nil, fmt.Errorf("stream %s is empty, so there is nothing to verify; if it once had records, it has been replaced", log.Stream())
		}
		if report != nil && (state.FirstSeq == first || report.Faults[0].From > state.FirstSeq) {
			break
		}
		first = state.FirstSeq
		if report, err = verifyLog(ctx, stream, log, trust, progress); err != nil || report.Intact {
			return report, err
		}
	}
	return report, nil
}

func verifyLog(ctx context.Context, stream *streams.Stream, log subjects.Log, trust Trust, progress Progress) (*Report, error) {
	state := stream.CachedInfo().State
	report := &Report{Cluster: log}
	seals := chain{trust: trust, report: report, first: max(state.FirstSeq, 1)}
	ranges := rangeChecker{report: report, first: seals.first, last: state.LastSeq, progress: progress}
	var newer error
	accept := func(msg *jetstream.RawStreamMsg) (proof.Seal, bool) {
		seal, ok := seals.add(msg.Sequence, msg.Data)
		if _, err := record.Decode(msg.Subject, msg.Sequence, msg.Header, msg.Data); errors.Is(err, record.ErrNewerFormat) {
			newer = cmp.Or(newer, err)
		}
		return seal, ok
	}
	if err := walkRanges(ctx, stream, log, []string{log.All()}, state.LastSeq, accept, &ranges); cmp.Or(err, newer) != nil {
		return nil, cmp.Or(err, newer)
	}

	tail := holes{next: max(seals.previous.To+1, seals.first)}
	err := stream.Walk(ctx, []string{log.All()}, tail.next, state.LastSeq, func(msg *jetstream.RawStreamMsg) bool {
		tail.reach(msg.Sequence)
		leaf := leafOf(msg)
		ranges.lookForLast(leaf)
		report.unsealed(leaf)
		progress.tell(msg.Sequence, state.LastSeq)
		return true
	})
	if err != nil {
		return nil, err
	}
	if tail.reach(state.LastSeq + 1); tail.from != 0 {
		report.fault(Removed, tail.from, tail.to, "deleted from the stream after the newest seal's range")
	}
	seals.finish(time.Now(), state.LastSeq)
	return report, nil
}

// holes finds the first run of sequences that have no message.
type holes struct{ next, from, to uint64 }

func (h *holes) reach(sequence uint64) {
	if sequence > h.next && h.from == 0 {
		h.from, h.to = h.next, sequence-1
	}
	h.next = sequence + 1
}

// rangeChecker compares each range of a stream with its seal.
type rangeChecker struct {
	report      *Report
	first, last uint64
	progress    Progress

	seal  storedSeal
	tally proof.Tally
	holes holes
	// lastEarly is set if the range's last message has come before its end.
	lastEarly bool
	// suspect is the latest range that was taken for altered, which later
	// messages may explain better, and surplus is by how much its Sum was off.
	suspect proof.Seal
	surplus uint32
}

func (r *rangeChecker) begin(seal storedSeal) error {
	r.seal, r.tally, r.holes, r.lastEarly = seal, proof.Tally{}, holes{next: max(seal.From, r.first)}, false
	return nil
}

func (r *rangeChecker) message(msg *jetstream.RawStreamMsg) error {
	leaf := leafOf(msg)
	r.tally.Add(leaf)
	r.holes.reach(leaf.Sequence)
	r.lastEarly = r.lastEarly || leaf.Checksum() == r.seal.Last && leaf.Sequence < r.seal.To
	r.lookForLast(leaf)
	r.progress.tell(leaf.Sequence, r.last)
	return nil
}

func (r *rangeChecker) lookForLast(leaf proof.Leaf) {
	if r.suspect.Number != 0 && leaf.Checksum() == r.suspect.Last {
		r.report.reread(r.suspect.From, Inserted, "the last message that was sealed here now comes later")
		r.suspect = proof.Seal{}
	}
}

func (r *rangeChecker) end(seal storedSeal) {
	report := r.report
	r.holes.reach(min(seal.To, r.last) + 1)
	surplus := r.tally.Sum - seal.Sum
	switch {
	case maps.Equal(r.tally.Parts(), seal.Parts):
		report.verified(seal.Seal, r.tally.Count)
	case r.holes.from != 0:
		report.fault(Removed, r.holes.from, r.holes.to, "deleted from the stream; seal %d covers %s", seal.Number, sequences(seal.From, seal.To))
	case seal.From < r.first:
		report.Expiring += r.tally.Count
	case surplus == 0:
		report.fault(Reordered, seal.From, seal.To, "they are the messages that seal %d covers, in another order", seal.Number)
	case r.suspect.Number != 0 && surplus+r.surplus == 0:
		const detail = "messages have changed places with those of another range"
		report.reread(r.suspect.From, Reordered, detail)
		report.fault(Reordered, seal.From, seal.To, detail)
	case r.lastEarly || seal.Sequence <= seal.To:
		report.fault(Removed, seal.From, seal.To, "there are fewer messages than seal %d covers, and later ones have moved up", seal.Number)
	default:
		report.fault(Altered, seal.From, seal.To, "they are not what seal %d covers, which was stored from %s to %s",
			seal.Number, stamp(seal.Oldest), stamp(seal.Newest))
		r.suspect, r.surplus = seal.Seal, surplus
	}
}
