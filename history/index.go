package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/streams"
)

const (
	// These say how long an index is left alone after it did not answer, and after NATS refused the question.
	silentPause = 30 * time.Second
	deniedPause = time.Hour
	// slowMessages is the stretch of the log from which a read of the stream takes about a second.
	slowMessages = 200_000
	// sizeValid is how long the size of the log is trusted in deciding whether a read will be slow.
	sizeValid = time.Minute
)

// Reasons for reading the stream.
var (
	errIndexOff    = errors.New("the index is not used")
	errIndexAbsent = errors.New("no index is running (`decklog index` starts one)")
	errIndexSilent = errors.New("the index does not answer")
	errIndexDenied = errors.New("this NATS login may not ask the index")
)

// Noter takes remarks for the user that say nothing about whether an answer is complete.
type Noter interface {
	Note(format string, args ...any)
}

// indexLink is what one connection has learned about the index of one log.
// It is kept apart from [Stream], which callers make anew and copy as they like.
type indexLink struct {
	pause atomic.Pointer[indexPause]

	mu sync.Mutex
	// told is true once the user has heard that reading is slow.
	told     bool
	size     Info
	measured time.Time
}

type indexPause struct {
	cause error
	// filter is that of the question that met the cause.
	filter string
	until  time.Time
}

type linkKey struct {
	conn    weak.Pointer[nats.Conn]
	cluster string
}

// indexLinks maps a [linkKey] to its [indexLink].
var indexLinks sync.Map

func (s Stream) link() *indexLink {
	conn := s.JetStream.Conn()
	key := linkKey{weak.Make(conn), s.Cluster}
	link, known := indexLinks.LoadOrStore(key, new(indexLink))
	if !known {
		runtime.AddCleanup(conn, func(key linkKey) { indexLinks.Delete(key) }, key)
	}
	return link.(*indexLink)
}

// indexPage is one reply of the index, or why there is none.
type indexPage struct {
	indexapi.Reply
	messages []indexapi.Packed
	err      error
}

// ask gets one page of an answer.
func (s Stream) ask(ctx context.Context, filter string, request indexapi.Request) (page indexPage) {
	conn, link := s.JetStream.Conn(), s.link()
	subject, inLog := indexapi.Subject(s.Log(), filter)
	// With a prefix, the log is another account's, and an index in this one would follow another log.
	imported := !strings.HasPrefix(jetstream.DefaultAPIPrefix, s.JetStream.Options().APIPrefix)
	if s.NoIndex || imported || !inLog || !conn.IsConnected() {
		return indexPage{err: errIndexOff}
	}
	if pause := link.pause.Load(); pause != nil && time.Now().Before(pause.until) {
		return indexPage{err: pause.cause}
	}
	request.Version, request.Domain = indexapi.Version, indexapi.DomainOf(s.JetStream)
	body, err := json.Marshal(request)
	if err != nil {
		return indexPage{err: errIndexOff} // JSON has no room for a year past 9999.
	}
	reader, reconnects := s.reader(), conn.Stats().Reconnects
	reader.Timeout = indexapi.Timeout
	_, api, _ := strings.Cut(subject, ".")
	reply, err := streams.Request(ctx, reader, api, func(ctx context.Context) (*nats.Msg, error) {
		return conn.RequestWithContext(ctx, subject, body)
	})
	switch {
	case err == nil:
		page.Reply, page.messages, page.err = indexapi.DecodeReply(reply.Data)
	case errors.Is(err, nats.ErrNoResponders):
		page.err = errIndexAbsent
	case errors.Is(err, ErrDenied):
		page.err = errIndexDenied
		link.pause.Store(&indexPause{page.err, filter, time.Now().Add(deniedPause)})
	case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) && conn.IsConnected() && conn.Stats().Reconnects == reconnects:
		page.err = errIndexSilent
		link.pause.Store(&indexPause{page.err, filter, time.Now().Add(silentPause)})
	default:
		page.err = errIndexOff
	}
	if page.err == nil && page.Result != indexapi.Answered {
		page.err = fmt.Errorf("the index gave no answer: %s", page.Reason)
	}
	return page
}

// readStream reads what the index did not give, for the reason why. It reports whether it came to the end.
func (s Stream) readStream(ctx context.Context, scan streams.Scan, why error, yield func(Message, error) bool) bool {
	s.noteIfSlow(ctx, scan, why)
	for message, err := range s.reader().Scan(ctx, scan) {
		// The login may not read this filter in any way, which says nothing about its other questions.
		if errors.Is(err, ErrDenied) {
			s.link().endPauseFor(scan.Filters[0])
		}
		if !yield(message, err) || err != nil {
			return false
		}
	}
	return true
}

func (l *indexLink) endPauseFor(filter string) {
	if pause := l.pause.Load(); pause != nil && pause.filter == filter {
		l.pause.CompareAndSwap(pause, nil)
	}
}

// noteIfSlow tells the user, once for each connection, that a long stretch of the stream is about to be read.
func (s Stream) noteIfSlow(ctx context.Context, scan streams.Scan, why error) {
	if s.Notes == nil || why == nil || errors.Is(why, errIndexOff) {
		return
	}
	link := s.link()
	// One refusal does not show that the login lacks the index, as the stream may refuse this filter too.
	if pause := link.pause.Load(); errors.Is(why, errIndexDenied) && (pause == nil || pause.filter == scan.Filters[0]) {
		return
	}
	link.mu.Lock()
	defer link.mu.Unlock()
	if link.told {
		return
	}
	if time.Since(link.measured) > sizeValid {
		link.size, _ = s.Info(ctx) // The read itself reports what is wrong.
		link.measured = time.Now()
	}
	if stretch(scan, link.size) >= slowMessages {
		link.told = true
		s.Notes.Note("this may be slow, because the log is long and %v", why)
	}
}

// stretch estimates how many messages lie between the start and the end of a scan.
func stretch(scan streams.Scan, log Info) uint64 {
	from, to := max(scan.From, scan.After.Sequence, log.First), min(cmp.Or(scan.To, log.Last), log.Last)
	if scan.StartsByTime() && !log.Partial && scan.StoredSince.After(log.FirstStored) {
		share := scan.StoredSince.Sub(log.FirstStored).Seconds() / log.LastStored.Sub(log.FirstStored).Seconds()
		from = max(from, log.First+uint64(min(share, 1)*float64(log.Messages)))
	}
	return to - min(from, to)
}
