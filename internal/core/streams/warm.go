package streams

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// The server keeps a stream in compressed blocks. It unpacks a whole one to learn its subjects, and forgets them
// after two idle minutes: the block is then cold. Three calls unpack any number of cold blocks while appends wait:
//
//   - Finding the next message under a filter unpacks every block up to that message.
//   - A new filtered consumer counts what is pending, in the blocks between its start and the nearer end of the log.
//   - A new consumer of each subject's last message unpacks every block that has one.
//
// So before each of them, those blocks are warmed by requests that unpack one block each, with appends in between.
// Warming changes no answer, so a read goes on if it fails.
const (
	blockBytes = 8 << 20
	// fewBlocks is how many cold blocks one call may unpack.
	fewBlocks = 2
	// warmRequests is how many requests are under way. An append waits for those that the server has begun.
	warmRequests = 2
	// warmFor is how long a block counts as warm. A long scan renews that as often, well within the server's two minutes.
	warmFor = 40 * time.Second
	// manySubjects is the number from which the server looks for a wildcard's next message up to the end of the log.
	manySubjects = 64 << 10
	// absentSubject is in no stream. A search for it ends in the block where it starts, and costs nothing if that is warm.
	absentSubject = "decklog.absent"
)

// place is a part of a stream on one server: the block of a sequence, or the last messages under a filter.
// With neither, it stands for a stream that the login may not open.
type place struct {
	conn           *nats.Conn
	server, stream string
	sequence       uint64
	filter         string
}

// visited has when each place was last asked for, since one command makes many scans, each with a new [Reader].
var visited = struct {
	sync.Mutex
	at map[place]time.Time
}{at: map[place]time.Time{}}

func (r Reader) place(sequence uint64) place {
	conn := r.JetStream.Conn()
	return place{conn: conn, server: conn.ConnectedServerId(), stream: r.Stream, sequence: sequence}
}

func (p place) recent() bool {
	visited.Lock()
	defer visited.Unlock()
	return time.Since(visited.at[p]) < warmFor
}

func (p place) visit() {
	visited.Lock()
	defer visited.Unlock()
	visited.at[p] = time.Now()
}

// warmer warms the blocks of a stream, as it was a moment ago.
type warmer struct {
	*Stream
	state jetstream.StreamState
	// perBlock is the average number of sequences in a block.
	perBlock uint64
}

// warmer returns false if the stream is too short to hold up appends, or cannot be opened, as by a login for one namespace.
func (r Reader) warmer(ctx context.Context) (warmer, bool) {
	visited.Lock()
	maps.DeleteFunc(visited.at, func(_ place, at time.Time) bool { return time.Since(at) > warmFor })
	visited.Unlock()
	if r.place(0).recent() {
		return warmer{}, false
	}
	stream, err := r.Open(ctx)
	if errors.Is(err, ErrDenied) {
		r.place(0).visit()
	}
	if err != nil || stream.CachedInfo().State.Bytes <= fewBlocks*blockBytes {
		return warmer{}, false
	}
	state := stream.CachedInfo().State
	return warmer{Stream: stream, state: state, perBlock: (state.LastSeq-state.FirstSeq)/(state.Bytes/blockBytes) + 1}, true
}

// warmBefore warms what the server reads to make a consumer. It returns config with any start time turned into a sequence.
func (r Reader) warmBefore(ctx context.Context, config jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	if len(filtersOf(config)) == 0 || config.DeliverPolicy == jetstream.DeliverAllPolicy {
		return config
	}
	w, long := r.warmer(ctx)
	if !long {
		return config
	}
	first, last := w.state.FirstSeq, w.state.LastSeq
	if config.OptStartTime != nil {
		start, err := w.sequenceAt(ctx, config.OptStartTime)
		if err != nil {
			w.warm(ctx, first, last)
			return config
		}
		config.DeliverPolicy, config.OptStartTime, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, nil, start
	}
	switch start, filters := config.OptStartSeq, filtersOf(config); {
	case config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy:
		for _, filter := range filters {
			w.warmHeads(ctx, filter)
		}
	case start <= first || start > last:
	// The server chooses the nearer end by blocks, which sequences only approximate.
	case start-first < (last-first)/3:
		w.warm(ctx, w.firstMatch(ctx, filters), start)
	case last-start < (last-first)/3:
		w.warm(ctx, start, w.searchEnd(ctx, filters, true))
	default:
		w.warm(ctx, w.firstMatch(ctx, filters), w.searchEnd(ctx, filters, true))
	}
	return config
}

// warmAhead warms the blocks in which a consumer will look for its pending messages, from a sequence on.
func (r Reader) warmAhead(ctx context.Context, config jetstream.ConsumerConfig, from, pending uint64) {
	filters := filtersOf(config)
	// A consumer of last messages has their sequences from the start.
	if pending == 0 || len(filters) == 0 || config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy {
		return
	}
	w, long := r.warmer(ctx)
	// One that takes most of the messages unpacks the blocks one at a time by itself.
	if long && from+2*pending <= w.state.LastSeq && len(w.cold(from, w.state.LastSeq)) > 0 {
		w.warm(ctx, max(from, w.firstMatch(ctx, filters)), w.searchEnd(ctx, filters, false))
	}
}

// sequenceAt asks a consumer without a filter, which unpacks one block.
func (w warmer) sequenceAt(ctx context.Context, at *time.Time) (uint64, error) {
	if w.reader.ConsumerName != "" {
		return 0, ErrDenied
	}
	return w.reader.start(ctx, jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: at})
}

// firstMatch returns a sequence before which the server looks in no block for filters.
func (w warmer) firstMatch(ctx context.Context, filters []string) uint64 {
	// Once a subject's first message has expired, the server searches for the next from the start of the log.
	if w.state.FirstSeq > 1 {
		return w.state.FirstSeq
	}
	first := w.state.LastSeq
	for _, filter := range filters {
		if m, err := w.search(ctx, filter, 1); err == nil {
			first = min(first, m.Sequence)
		}
	}
	return first
}

// searchEnd returns a sequence after which the server looks in no block for filters, be it to count or to deliver.
func (w warmer) searchEnd(ctx context.Context, filters []string, counting bool) uint64 {
	if (len(filters) > 1 || !isLiteral(filters[0])) && (counting || w.state.NumSubjects >= manySubjects) {
		return w.state.LastSeq
	}
	last, _ := w.Newest(ctx, filters...)
	return last
}

// warmHeads warms the blocks that have a subject's last message. With few subjects, that is far from all of them.
func (w warmer) warmHeads(ctx context.Context, filter string) {
	heads, cold := w.reader.place(0), w.cold(w.state.FirstSeq, w.state.LastSeq)
	if heads.filter = filter; len(cold) == 0 || isLiteral(filter) || heads.recent() {
		return
	}
	switch count, err := w.reader.countSubjects(ctx, filter); {
	case err != nil || count <= fewBlocks:
	case count >= len(cold):
		w.warm(ctx, w.state.FirstSeq, w.state.LastSeq)
	default:
		state, _ := w.reader.countBySubject(ctx, filter)
		requestEach(ctx, slices.Collect(maps.Keys(state.Subjects)), func(subject string) error {
			_, err := w.Last(ctx, subject)
			return err
		})
	}
	heads.visit()
}

// countSubjects asks for a page past the end of the list of subjects. nats.go would fetch all of them, which can be millions.
func (r Reader) countSubjects(ctx context.Context, filter string) (int, error) {
	api, options := "STREAM.INFO."+r.Stream, r.JetStream.Options()
	prefix := cmp.Or(options.APIPrefix, jetstream.DefaultAPIPrefix)
	if options.Domain != "" {
		prefix = "$JS." + options.Domain + ".API"
	}
	reply, err := Request(ctx, r, api, func(ctx context.Context) (*nats.Msg, error) {
		body := fmt.Appendf(nil, `{"subjects_filter":%q,"offset":%d}`, filter, math.MaxInt32)
		return r.JetStream.Conn().RequestWithContext(ctx, strings.TrimSuffix(prefix, ".")+"."+api, body)
	})
	if err != nil {
		return 0, err
	}
	var page struct{ Total int }
	err = json.Unmarshal(reply.Data, &page)
	return page.Total, err
}

// cold returns sequences that lie in each block between two others, less those that were warmed lately.
// The server does not tell where blocks end, so there are two to four for a block of average messages.
func (w warmer) cold(from, to uint64) (places []place) {
	from, to = max(from, w.state.FirstSeq), min(to, w.state.LastSeq)
	if from+(fewBlocks-1)*w.perBlock >= to {
		return nil
	}
	// A power of two gives the same sequences while the average drifts.
	step := uint64(1) << max(bits.Len64(w.perBlock)-2, 0)
	next := w.reader.place(from/step*step + step)
	for ; next.sequence <= to; next.sequence += step {
		if !next.recent() {
			places = append(places, next)
		}
	}
	return places
}

func (w warmer) warm(ctx context.Context, from, to uint64) {
	requestEach(ctx, w.cold(from, to), func(p place) error {
		if p.recent() {
			return nil
		}
		_, err := w.search(ctx, absentSubject, p.sequence)
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		p.visit()
		return nil
	})
}

// requestEach stops at the first failure.
func requestEach[T any](ctx context.Context, items []T, request func(T) error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(warmRequests)
	for _, item := range items {
		if ctx.Err() == nil {
			group.Go(func() error { return request(item) })
		}
	}
	_ = group.Wait()
}

func filtersOf(config jetstream.ConsumerConfig) []string {
	if config.FilterSubject != "" {
		return []string{config.FilterSubject}
	}
	return config.FilterSubjects
}

func isLiteral(filter string) bool { return !strings.ContainsAny(filter, "*>") }
