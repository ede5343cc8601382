package history

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// caughtUpKey, in a consumer's metadata, holds a sequence up to which nothing
	// was left to send. JetStream's own position stands still while nothing matches.
	caughtUpKey = "decklog.caught-up"
	// positionCheck is how often a subscriber compares its position with the ends of the log.
	positionCheck = time.Minute
)

// position is how far a subscriber has come. JetStream moves a consumer past
// records that have expired, or back with a log that lost its tail, and tells nobody.
type position struct {
	// sequence is that of the last message that was handed over or was not for this subscriber.
	sequence uint64
	// last is the last message that this process handed over or left out.
	last           Message
	checked, saved time.Time
}

func positionOf(info *jetstream.ConsumerInfo) position {
	caughtUp, _ := strconv.ParseUint(info.Config.Metadata[caughtUpKey], 10, 64) // A damaged one costs a needless warning.
	acknowledged := info.Delivered.Stream - min(info.Delivered.Stream, uint64(info.NumAckPending))
	if info.NumAckPending > 1 {
		acknowledged = info.AckFloor.Stream
	}
	return position{sequence: max(caughtUp, acknowledged, max(info.Config.OptStartSeq, 1)-1)}
}

// checkExpiry warns if messages after the position have expired. If it cannot
// tell, the next call tries again. Gaps are too rare for their position to mean much.
func (s *subscriber) checkExpiry(ctx context.Context) error {
	if s.Gaps {
		return nil
	}
	first, err := s.stream.reader().Start(ctx, s.filter(), jetstream.DeliverAllPolicy)
	if err != nil {
		return err
	}
	if s.position.checked = time.Now(); first > s.position.sequence+1 {
		s.log.warn(Warning{Cause: Expired, Namespace: s.Query.Namespace, Text: fmt.Sprintf(
			"subscription %s fell behind the retention: sequences %d to %d expired before it read them, so changes and deletions may be missing; for the whole state again, start under a new name",
			s.Name, s.position.sequence+1, first-1)})
		s.position.sequence = first - 1
	}
	return nil
}

// noteCaughtUp moves the position of an idle subscriber to the end of the log. It may fail: a later call makes up for it.
func (s *subscriber) noteCaughtUp(ctx context.Context) {
	if s.Gaps || time.Since(s.position.saved) < positionCheck || s.checkExpiry(ctx) != nil {
		return
	}
	next, err := s.stream.reader().Start(ctx, s.filter(), jetstream.DeliverNewPolicy)
	if err != nil {
		return
	}
	info, err := s.info(ctx)
	if err != nil || info.NumPending > 0 || info.NumAckPending > 0 {
		return
	}
	if s.position.saved = time.Now(); next-1 != s.position.sequence {
		s.position.sequence, s.config = next-1, info.Config
		_ = s.save(ctx, caughtUpKey, strconv.FormatUint(next-1, 10))
	}
}

// arrive reports whether a message is new. One comes again if its acknowledgement was lost.
// The time of storing tells that from a message that takes its sequence after a rollback.
func (s *subscriber) arrive(ctx context.Context, m Message) bool {
	last := s.position.last
	if m.Sequence <= last.Sequence && !m.Stored.After(last.Stored) {
		return false
	}
	if m.Sequence <= last.Sequence {
		s.log.warn(Warning{Cause: RolledBack, Namespace: s.Query.Namespace, Text: fmt.Sprintf(
			"subscription %s had reached sequence %d, but NATS lost its last writes or was restored: sequences from about %d on are being used again, for other records",
			s.Name, last.Sequence, m.Sequence)})
		// What is known of actors goes by sequence.
		*s.join = *s.log.joiner(s.Query, true)
	}
	if m.Sequence > s.position.sequence+1 && time.Since(s.position.checked) > positionCheck {
		_ = s.checkExpiry(ctx)
	}
	return true
}
