package streams

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// The server keeps a stream in compressed blocks, and unpacks a whole one to
// read a message or to learn its subjects, which it forgets after two minutes.
// A consumer unpacks every block between its messages, one after another, and
// up to half of the log to count what is pending. A request for one message
// unpacks only its block, and the server answers several at once.
const (
	blockBytes = 8 << 20
	// maxRequests is the most requests that a scan has under way.
	maxRequests = 8
	// chainBytes bounds what is held to put a subject's messages in order.
	chainBytes = 32 << 20
)

var errNoChain = errors.New("the messages do not name each other")

// lookUp does as much of a scan as it can without a consumer, and reports
// whether that was all of it. After any failure a consumer does the rest.
func (r *scanner) lookUp(ctx context.Context) (done bool) {
	scan, filter := &r.scan, r.scan.Filters[0]
	if scan.Follow || r.reader.ConsumerName != "" {
		return false
	}
	var err error
	if r.leader, err = r.reader.Open(ctx); err != nil {
		return false
	}
	info := r.leader.CachedInfo()
	literal, latest := !strings.ContainsAny(filter, "*>"), scan.Latest && scan.To == 0
	byTime := r.startsByTime() && scan.StoredSince.After(info.State.FirstTime)
	switch {
	case latest:
	case scan.From > 1:
		first, err := r.leader.next(ctx, filter, scan.From)
		if err != nil {
			return errors.Is(err, jetstream.ErrMsgNotFound)
		}
		if !r.deliver(first) {
			return true
		}
	case literal && !byTime && (scan.To == 0 || scan.To > info.State.LastSeq/2):
		if messages, err := r.leader.sparse(ctx, filter); err == nil {
			for _, message := range messages {
				if !r.deliver(message) {
					break
				}
			}
			return true
		}
	}
	if !byTime && (!latest || !literal) && info.Config.Replicas <= 1 {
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
	info, err := Request(ctx, s.reader, "STREAM.INFO."+s.reader.Stream, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.Info(ctx, jetstream.WithSubjectFilter(subject))
	})
	if err != nil {
		return nil, err
	}
	s = s.reader.wrap(s.Stream) // Info has replaced the cached settings.
	count := info.State.Subjects[subject]
	if count == 0 {
		return nil, nil
	}
	if count > maxRequests+2*info.State.Bytes/blockBytes {
		return nil, errNoChain
	}
	anchors, err := s.anchors(ctx, subject, count)
	if err != nil {
		return nil, err
	}
	var held atomic.Int64
	parts, err := inParallel(ctx, len(anchors)-1, func(ctx context.Context, i int) ([]Message, error) {
		return s.between(ctx, anchors[i], anchors[i+1], &held)
	})
	if err != nil {
		return nil, err
	}
	messages := inOrder(append(slices.Concat(parts...), anchors...))
	if uint64(len(messages)) != count || messages[count-1].Sequence > info.State.LastSeq {
		return nil, errNoChain
	}
	return messages, nil
}

// anchors returns a subject's first and last message, and a few spread between them.
func (s *Stream) anchors(ctx context.Context, subject string, count uint64) ([]Message, error) {
	ends, err := inParallel(ctx, int(min(count, 2)), func(ctx context.Context, i int) (Message, error) {
		if i == 0 {
			return s.last(ctx, subject)
		}
		return s.next(ctx, subject, 1)
	})
	if err != nil || count <= 2 {
		return inOrder(ends), err
	}
	last, first := ends[0].Sequence, ends[1].Sequence
	if previousOf(ends[0]) == 0 || last <= first {
		return nil, errNoChain
	}
	// Finding an anchor can unpack the blocks up to it, so each must cover several records.
	parts := min(max(count/4, 1), maxRequests)
	inner, err := inParallel(ctx, int(parts-1), func(ctx context.Context, i int) (Message, error) {
		return s.next(ctx, subject, first+(last-first)/parts*uint64(i+1))
	})
	return inOrder(append(ends, inner...)), err
}

// between returns the records that lead back from upper to lower, without those two.
func (s *Stream) between(ctx context.Context, lower, upper Message, held *atomic.Int64) (messages []Message, err error) {
	for previous := previousOf(upper); previous > lower.Sequence; previous = previousOf(upper) {
		if previous >= upper.Sequence || held.Add(int64(len(upper.Data))) > chainBytes {
			return nil, errNoChain
		}
		upper, err = s.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return s.GetMsg(ctx, previous) })
		if err != nil || upper.Subject != lower.Subject {
			return nil, cmp.Or(err, errNoChain)
		}
		messages = append(messages, upper)
	}
	return messages, nil
}

func previousOf(m Message) uint64 {
	r, err := record.Decode(m.Subject, m.Sequence, m.Header, m.Data)
	if err != nil {
		return 0
	}
	return r.Previous
}

func inOrder(messages []Message) []Message {
	slices.SortFunc(messages, func(a, b Message) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return slices.CompactFunc(messages, func(a, b Message) bool { return a.Sequence == b.Sequence })
}

func inParallel[T any](ctx context.Context, count int, call func(context.Context, int) (T, error)) ([]T, error) {
	results := make([]T, count)
	group, ctx := errgroup.WithContext(ctx)
	for i := range results {
		group.Go(func() (err error) {
			results[i], err = call(ctx, i)
			return err
		})
	}
	return results, group.Wait()
}
