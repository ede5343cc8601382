package index

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/streams"
)

// Limits on questions. Past them a request is refused at once.
const (
	// maxWaiting is for all readers together. The others are for each first token of the
	// filter, which is a namespace or a section, so that one reader cannot use up everyone's share.
	maxWaiting      = 128
	maxWaitingEach  = 32
	perSecondEach   = 5000
	maxTrackedRates = 10_000
	// maxWorking is how many pages are made at once, which bounds their memory.
	maxWorking = 4
)

const (
	// A question waits this long for an index that is at most this far behind.
	// That is far cheaper for the reader than a consumer for the last few messages.
	catchUpWait     = 100 * time.Millisecond
	catchUpMessages = 2000
)

// admission counts the questions under way.
type admission struct {
	mu      sync.Mutex
	total   int
	waiting map[string]int
	rates   map[string]*rate.Limiter
}

func (a *admission) enter(scope string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.rates[scope] == nil {
		if len(a.rates) >= maxTrackedRates {
			clear(a.rates)
		}
		a.rates[scope] = rate.NewLimiter(perSecondEach, perSecondEach)
	}
	if a.total >= maxWaiting || a.waiting[scope] >= maxWaitingEach || !a.rates[scope].Allow() {
		return false
	}
	a.total++
	a.waiting[scope]++
	return true
}

func (a *admission) leave(scope string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.total--
	if a.waiting[scope]--; a.waiting[scope] == 0 {
		delete(a.waiting, scope)
	}
}

// server answers questions from one store.
type server struct {
	*Service
	store *store
	// fail reports a fault of the store.
	fail      func(error)
	admission admission
	working   chan struct{}
}

// serve answers until ctx ends. While nothing serves, NATS tells readers so at once.
func (s *Service) serve(ctx context.Context, store *store, fail func(error)) error {
	srv := &server{
		Service: s, store: store, fail: fail, working: make(chan struct{}, maxWorking),
		admission: admission{waiting: map[string]int{}, rates: map[string]*rate.Limiter{}},
	}
	prefix := indexapi.Prefix(s.log)
	requests, err := s.config.JetStream.Conn().QueueSubscribeSync(prefix+">", "index")
	if err != nil {
		return err
	}
	if err := requests.SetPendingLimits(-1, 16<<20); err != nil {
		return err
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	// Requests that have arrived are refused, which spares their readers a time-out.
	defer context.AfterFunc(ctx, func() {
		if !s.config.JetStream.Conn().IsConnected() || requests.Drain() != nil {
			_ = requests.Unsubscribe() // It fails only if the connection is closed.
		}
	})()
	for {
		msg, err := requests.NextMsg(time.Hour)
		if errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrSlowConsumer) {
			continue
		}
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if !checkup.MayAnswer(msg) || msg.Subject == indexapi.StatusSubject(s.log) {
			continue
		}
		filter := strings.TrimPrefix(msg.Subject, prefix)
		scope, _, _ := strings.Cut(filter, ".")
		switch {
		case len(msg.Data) > indexapi.MaxRequestBytes:
			srv.refuse(msg, refuse(indexapi.Invalid, "the request is larger than %d bytes", indexapi.MaxRequestBytes))
		case !srv.admission.enter(scope):
			srv.refuse(msg, refuse(indexapi.Busy, "it has too many questions"))
		default:
			answering.Go(func() {
				defer srv.admission.leave(scope)
				srv.handle(ctx, msg, filter)
			})
		}
	}
}

func (s *server) handle(ctx context.Context, msg *nats.Msg, filter string) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, indexapi.Timeout)
	defer cancel()
	reply, err := s.answer(ctx, filter, msg.Data)
	if err == nil && int64(len(reply)) > s.config.JetStream.Conn().MaxPayload() {
		err = refuse(indexapi.Declined, "a message is too large for a reply")
	}
	if err != nil {
		s.refuse(msg, err)
		return
	}
	s.metrics.requests.WithLabelValues(string(indexapi.Answered)).Inc()
	s.metrics.seconds.Observe(time.Since(began).Seconds())
	_ = msg.Respond(reply) // A reader that gets nothing goes to the stream.
}

func (s *server) refuse(msg *nats.Msg, err error) {
	// Other errors can name files and other namespaces, which are not the reader's business.
	why := refusal{indexapi.Declined, "it cannot vouch for an answer now; see its log"}
	errors.As(err, &why)
	s.metrics.requests.WithLabelValues(string(why.result)).Inc()
	_ = msg.Respond(indexapi.EncodeReply(indexapi.Reply{Result: why.result, Reason: why.reason}, nil)) // As above.
}

func (s *server) answer(ctx context.Context, filter string, request []byte) ([]byte, error) {
	q, err := s.parse(filter, request)
	if err != nil {
		return nil, err
	}
	if err := s.bound(ctx, q); err != nil {
		return nil, err
	}
	select {
	case s.working <- struct{}{}:
		defer func() { <-s.working }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	snapshot := s.store.db.NewSnapshot()
	defer snapshot.Close()
	q.reader = snapshot
	page, err := q.run()
	if q.err != nil {
		s.fail(q.err)
	}
	return indexapi.EncodeReply(q.reply, page), err
}

func (s *server) parse(text string, request []byte) (*query, error) {
	q := &query{prefix: s.store.prefix, reply: indexapi.Reply{Result: indexapi.Answered}}
	var valid bool
	q.filter, valid = parseFilter(text)
	domain := indexapi.DomainOf(s.config.JetStream)
	switch err := json.Unmarshal(request, &q.Request); {
	case err != nil || !valid:
		return nil, refuse(indexapi.Invalid, "the request is not JSON of the right shape, or its subject is not a filter")
	case q.Version != indexapi.Version:
		return nil, refuse(indexapi.Declined, "it speaks version %d, not %d: run the same release of decklog", indexapi.Version, q.Version)
	case q.Domain != "" && domain != "" && q.Domain != domain:
		return nil, refuse(indexapi.Declined, "it follows a log in another JetStream domain")
	case q.Form != indexapi.Scan && q.Form != indexapi.Latest && q.Form != indexapi.State:
		return nil, refuse(indexapi.Invalid, "the form of the question is unknown")
	case len(q.Only) > indexapi.MaxOnly:
		return nil, refuse(indexapi.Invalid, "the request names more than %d subjects", indexapi.MaxOnly)
	}
	q.PageBytes = max(1, min(q.PageBytes, indexapi.MaxPageBytes, int(s.config.JetStream.Conn().MaxPayload()/2)))
	q.room = q.PageBytes
	return q, nil
}

// bound finds which sequences the store can answer for. It asks the log for every page, so
// that no answer has what has expired or was lost, even before the follower has noticed.
func (s *server) bound(ctx context.Context, q *query) error {
	stream, err := streams.InspectLog(ctx, s.config.JetStream, s.log)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	last := min(state.LastSeq, cmp.Or(q.To, state.LastSeq))
	if at := s.store.position.Load(); at.Sequence < last && last-at.Sequence <= catchUpMessages && s.Ready() == nil {
		waiting, cancel := context.WithTimeout(ctx, catchUpWait)
		defer cancel()
		// If it takes longer, the reader gets the rest from the stream.
		_ = s.store.committed.Until(waiting, func() bool { return s.store.position.Load().Sequence >= last })
	}
	at := s.store.position.Load()
	q.first, q.through, q.reply.Last = state.FirstSeq, min(at.Sequence, last), last
	if state.Msgs == 0 {
		q.through = last
	}
	q.reply.Through = q.through
	return compare(ctx, stream, at)
}
