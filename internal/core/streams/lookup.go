package streams

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// shortChain is how many messages are worth a request each, however short the log is.
	shortChain = 8
	// chainBytes bounds what is held to put a subject's messages in order.
	chainBytes = 32 << 20
)

var errNoChain = errors.New("the messages do not name each other")

// lookUp does as much of a scan as it can without a consumer, and reports
// whether that was all of it. After any failure a consumer does the rest.
func (r *scanner) lookUp(ctx context.Context) (done bool) {
	scan, filter := &r.scan, r.scan.Filters[0]
	if r.reader.ConsumerName != "" {
		return false
	}
	var err error
	if r.leader, err = r.reader.Open(ctx); err != nil || scan.Follow {
		return false
	}
	if r.startsByResuming() {
		r.target, _ = r.leader.Newest(ctx, filter) // The consumer meets the same failure.
		return false
	}
	info := r.leader.CachedInfo()
	literal, latest := isLiteral(filter), scan.Latest && scan.To == 0
	byTime := r.scan.StartsByTime() && scan.StoredSince.After(info.State.FirstTime)
	switch {
	case latest:
	case scan.From > 1 && literal:
		first, err := r.leader.next(ctx, filter, scan.From)
		if err != nil {
			return errors.Is(err, jetstream.ErrMsgNotFound)
		}
		if !r.deliver(first) {
			return true
		}
	case scan.From <= 1 && literal && !byTime && (scan.To == 0 || scan.To > info.State.LastSeq/2):
		if messages, err := r.leader.sparse(ctx, filter); err == nil {
			for _, message := range messages {
				if !r.deliver(message) {
					break
				}
			}
			return true
		}
	}
	if scan.From <= 1 && !byTime && (!latest || !literal) && info.Config.Replicas <= 1 {
		return false
	}
	last, err := r.leader.last(ctx, filter)
	switch {
	case err != nil:
		return errors.Is(err, jetstream.ErrMsgNotFound)
	case last.Sequence < scan.From, byTime && last.Stored.Before(scan.StoredSince):
		return true
	case latest && literal:
		r.deliver(last)
		return true
	}
	r.target = last.Sequence
	return false
}

// Last reads the last message that matches filter from the stream's leader. It returns nil if there is none.
func (s *Stream) Last(ctx context.Context, filter string) (*jetstream.RawStreamMsg, error) {
	m, err := s.last(ctx, filter)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, explain(s.reader.JetStream, "read from stream "+s.reader.Stream, err)
	}
	return m.raw(), nil
}

// Newest returns the sequence, according to the leader, of the last message that matches any of filters, or 0.
func (s *Stream) Newest(ctx context.Context, filters ...string) (newest uint64, err error) {
	for _, filter := range filters {
		last, err := s.Last(ctx, filter)
		if err != nil {
			return 0, err
		}
		if last != nil {
			newest = max(newest, last.Sequence)
		}
	}
	return newest, nil
}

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

// next returns the first message under filter from a sequence on.
func (s *Stream) next(ctx context.Context, filter string, from uint64) (Message, error) {
	w, long := s.reader.warmer(ctx)
	if !long || slices.Contains(s.CachedInfo().Config.Subjects, filter) || len(w.cold(from, w.state.LastSeq)) == 0 {
		return s.search(ctx, filter, from)
	}
	if isLiteral(filter) {
		if m, err := s.at(ctx, from); err == nil && m.Subject == filter {
			return m, nil
		}
	}
	last, err := s.last(ctx, filter)
	if err != nil {
		return Message{}, err
	}
	if last.Sequence < from {
		return Message{}, jetstream.ErrMsgNotFound
	}
	w.warm(ctx, from, last.Sequence)
	return s.search(ctx, filter, from)
}

func (s *Stream) at(ctx context.Context, sequence uint64) (Message, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return s.GetMsg(ctx, sequence) })
}

// search is [Stream.next] without warming.
func (s *Stream) search(ctx context.Context, filter string, from uint64) (Message, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetMsg(ctx, from, jetstream.WithGetMsgSubject(filter))
	})
}

func (s *Stream) last(ctx context.Context, filter string) (Message, error) {
	return s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.GetLastMsgForSubject(ctx, filter)
	})
}

func (s *Stream) get(ctx context.Context, call func(context.Context) (*jetstream.RawStreamMsg, error)) (Message, error) {
	raw, err := Request(ctx, s.reader, "STREAM.MSG.GET."+s.reader.Stream, call)
	if err != nil {
		return Message{}, err
	}
	return Message{Subject: raw.Subject, Sequence: raw.Sequence, Stored: raw.Time, Header: raw.Header, Data: raw.Data}, nil
}

// sparse returns all the messages of a subject that has few for the size of the
// log. Each record names the one before it, so the blocks between them are
// not unpacked. The server's count proves that no other message lies among them.
func (s *Stream) sparse(ctx context.Context, subject string) ([]Message, error) {
	state, err := s.reader.countBySubject(ctx, subject)
	count := state.Subjects[subject]
	if err != nil || count == 0 {
		return nil, err
	}
	if count > shortChain+2*state.Bytes/blockBytes {
		return nil, errNoChain
	}
	m, err := s.last(ctx, subject)
	if err != nil || m.Sequence > state.LastSeq {
		return nil, cmp.Or(err, errNoChain)
	}
	messages, held := []Message{m}, 0
	for uint64(len(messages)) < count {
		previous := previousOf(m)
		if held += len(m.Data); previous == 0 || previous >= m.Sequence || held > chainBytes {
			return nil, errNoChain
		}
		if m, err = s.at(ctx, previous); err != nil || m.Subject != subject {
			return nil, cmp.Or(err, errNoChain)
		}
		messages = append(messages, m)
	}
	slices.Reverse(messages)
	return messages, nil
}

// countBySubject returns the stream's state with the subjects that match filter. It unpacks no block.
func (r Reader) countBySubject(ctx context.Context, filter string) (jetstream.StreamState, error) {
	// Info replaces the settings that a handle has cached, so this one is not shared.
	stream, err := r.Open(ctx)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	info, err := Request(ctx, r, "STREAM.INFO."+r.Stream, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	})
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

func previousOf(m Message) uint64 {
	r, err := record.Decode(m.Subject, m.Sequence, m.Header, m.Data)
	if err != nil {
		return 0
	}
	return r.Previous
}
