package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/streams"
)

const (
	// Many scans end at their first message, so pages start small, and grow by this factor.
	firstPageBytes = 8 << 10
	pageGrowth     = 16
	// maxLatestBytes bounds what is held to put subjects' last messages in order. Past it the stream does that.
	maxLatestBytes = 128 << 20
)

// scanInOrder yields the index's pages for as long as it gives any, and then the rest from the stream.
func (s Stream) scanInOrder(ctx context.Context, scan Scan, yield func(Message, error) bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rest := scan.forStream()
	request := indexapi.Request{Form: indexapi.Scan, From: scan.From, To: scan.To, HeadersOnly: scan.HeadersOnly, PageBytes: firstPageBytes}
	// The stream takes this hint only in the same case, and callers must see the same messages either way.
	if rest.StartsByTime() {
		request.StoredSince = scan.StoredSince
	}
	// Without this hint the index gives more than is needed, which is still quicker than the stream.
	if room := min(indexapi.MaxRequestBytes, int(s.JetStream.Conn().MaxPayload())); scan.only != nil && fits(*scan.only, room) {
		request.Only, request.PageBytes = *scan.only, indexapi.MaxPageBytes
	}
	var room indexapi.Headers
	for page := s.ask(ctx, scan.Filter, request); ; {
		if page.err != nil {
			if rest.After.Sequence != 0 {
				rest.From = 0
			}
			s.readStream(ctx, rest, page.err, yield)
			return
		}
		if len(page.messages) == 0 {
			// A start by time may lie beyond what the index has.
			if page.Through == page.Last || rest.After.Sequence != 0 || request.StoredSince.IsZero() {
				// Another replica, which is further behind, may have given this page.
				rest.From = max(scan.From, page.Through+1, rest.After.Sequence+1)
			}
			if scan.Follow || page.Through < page.Last {
				s.readStream(ctx, rest, behind(page.Reply), yield)
			}
			return
		}
		// The scan ends where the log did when it began.
		if !scan.Follow {
			request.To, rest.To = page.Last, page.Last
		}
		first := request.After.Sequence == 0
		request.After = page.messages[len(page.messages)-1].Place()
		request.PageBytes = min(request.PageBytes*pageGrowth, indexapi.MaxPageBytes)
		// The index checks After against the log. So that this is fresh when the stream takes over, only a page
		// that is sure to have messages is fetched ahead.
		next := s.askLater(ctx, scan.Filter, request, page.More && !first)
		for i, packed := range page.messages {
			if !scan.decodedAtOnce {
				room = indexapi.Headers{}
			}
			message := packed.Unpack(&room)
			if rest.After.Sequence == 0 && message.Stored.Before(request.StoredSince) {
				continue
			}
			message.Pending, rest.After = page.pendingAfter(i), Message{Sequence: message.Sequence, Stored: message.Stored}
			if err := ctx.Err(); err != nil {
				yield(Message{}, err)
				return
			}
			if !yield(message, nil) {
				return
			}
		}
		if request.After.Sequence == scan.To || !page.More && !scan.Follow && page.Through == page.Last {
			return
		}
		page = next()
	}
}

// fits reports whether a request that names subjects stays within its limits.
func fits(subjects []string, room int) bool {
	const otherFields, punctuation = 8 << 10, 3
	for _, subject := range subjects {
		room -= len(subject) + punctuation
	}
	return len(subjects) <= indexapi.MaxOnly && room >= otherFields
}

// askLater is [Stream.ask] when the result is called for, or with ahead, at once and in the background.
func (s Stream) askLater(ctx context.Context, filter string, request indexapi.Request, ahead bool) func() indexPage {
	if !ahead {
		return func() indexPage { return s.ask(ctx, filter, request) }
	}
	result := make(chan indexPage, 1)
	go func() { result <- s.ask(ctx, filter, request) }()
	return func() indexPage { return <-result }
}

// pendingAfter assumes that the rest of the log has matches as often as this page's stretch.
func (p indexPage) pendingAfter(i int) uint64 {
	count := uint64(len(p.messages))
	pending, first, last := count-uint64(i)-1, p.messages[0].Sequence, p.messages[count-1].Sequence
	if p.More && first <= last && last < p.Last {
		pending += (p.Last - last) * count / (last - first + 1)
	}
	return pending
}

// behind returns nil if the index had all that was asked for.
func behind(reply indexapi.Reply) error {
	if reply.Through >= reply.Last {
		return nil
	}
	return fmt.Errorf("the index is %d messages behind", reply.Last-reply.Through)
}

// scanLatest yields each subject's last message.
func (s Stream) scanLatest(ctx context.Context, scan Scan, yield func(Message, error) bool) {
	found, err := gathered{}, errIndexOff
	if !scan.Follow {
		found, err = s.gather(ctx, scan.Filter, indexapi.Request{Form: indexapi.Latest, From: scan.From, HeadersOnly: scan.HeadersOnly})
	}
	if err != nil {
		s.readStream(ctx, scan.forStream(), err, yield)
		return
	}
	newest := map[string]uint64{}
	for _, message := range found.tail {
		newest[message.Subject] = message.Sequence
	}
	for message := range found.all() {
		if message.Sequence >= newest[message.Subject] && !yield(message, nil) {
			return
		}
	}
}

// gathered is the answer to a question about last messages.
type gathered struct {
	// picked is what the index chose, and tail every message that it had not read yet.
	picked []indexapi.Packed
	tail   []Message
}

// all yields the messages in the order of their sequences.
func (g gathered) all() iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for _, packed := range g.picked {
			if !yield(packed.Unpack(new(indexapi.Headers))) {
				return
			}
		}
		slices.Values(g.tail)(yield)
	}
}

// gather gets all the pages of an answer before any is used, so that after a failure the stream can give all of it.
func (s Stream) gather(ctx context.Context, filter string, request indexapi.Request) (found gathered, err error) {
	request.PageBytes = indexapi.MaxPageBytes
	first := s.ask(ctx, filter, request)
	for page, held := first, 0; ; page = s.ask(ctx, filter, request) {
		for _, packed := range page.messages {
			held += packed.Size()
		}
		switch {
		case page.err != nil:
			return gathered{}, page.err
		case page.Through != first.Through:
			return gathered{}, errors.New("the index fell behind")
		case held > maxLatestBytes && request.Form == indexapi.Latest:
			return gathered{}, errors.New("the answer is too large for the index")
		}
		if found.picked = append(found.picked, page.messages...); !page.More {
			break
		}
		request.To, request.Cursor = first.Through, page.Cursor
	}
	slices.SortFunc(found.picked, func(a, b indexapi.Packed) int { return cmp.Compare(a.Sequence, b.Sequence) })
	if first.Through < first.Last {
		tail := streams.Scan{
			Filters: []string{filter}, From: max(request.From, first.Through+1), To: first.Last, HeadersOnly: request.HeadersOnly,
		}
		if found.tail, err = Collect(s.reader().Scan(ctx, tail)); err != nil {
			return gathered{}, errIndexOff
		}
	}
	return found, nil
}
