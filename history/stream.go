package history

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ErrNoLog means that NATS has no log for the cluster.
var ErrNoLog = streams.ErrNoStream

// ErrRolledBack ends a read when the log no longer has a message that the read has
// passed. Its sequence will be used again, so going on would skip records.
var ErrRolledBack = streams.ErrRolledBack

// Stream is the [Source] for a log in JetStream. A scan makes at most one
// consumer at a time, with a single filter, survives reconnections, and deletes its consumer.
//
// If a `decklog index` is running, a scan takes from it what it has, and only the rest from the stream.
type Stream struct {
	JetStream jetstream.JetStream
	// Cluster is the --cluster-name of the collectors.
	Cluster string
	// ConsumerName is for a login that may use only certain consumer names. With
	// "shop", scans use shop-0 to shop-7. If it is empty, names are random.
	ConsumerName string
	// NoIndex reads the stream alone. The answers are the same, and on a long log far slower.
	NoIndex bool
	// Notes, if set, hears once that reading will be slow for want of an index.
	Notes Noter
}

// Log implements [Source].
func (s Stream) Log() subjects.Log { return subjects.Log(s.Cluster) }

// Info implements [Source].
func (s Stream) Info(ctx context.Context) (Info, error) {
	stream, err := s.reader().Open(ctx)
	if errors.Is(err, ErrDenied) {
		return s.partialInfo(ctx)
	}
	if err != nil {
		return Info{}, err
	}
	config, state := stream.CachedInfo().Config, stream.CachedInfo().State
	metadata, err := record.DecodeStreamMetadata(config.Metadata)
	if err != nil {
		return Info{}, fmt.Errorf("stream %s cannot be read: %w", config.Name, err)
	}
	return Info{
		First: state.FirstSeq, Last: state.LastSeq, FirstStored: state.FirstTime, LastStored: state.LastTime,
		Retention: metadata.Retention, ExactFrom: metadata.ExactFrom,
		Messages: state.Msgs, Bytes: state.Bytes, MaxBytes: uint64(max(config.MaxBytes, 0)),
	}, nil
}

// Scan implements [Source].
func (s Stream) Scan(ctx context.Context, scan Scan) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		switch {
		case scan.To != 0 && scan.From > scan.To:
		case scan.Latest && scan.To == 0:
			s.scanLatest(ctx, scan, yield)
		default:
			s.scanInOrder(ctx, scan, yield)
		}
	}
}

func (scan Scan) forStream() streams.Scan {
	return streams.Scan{
		Filters: []string{scan.Filter}, From: scan.From, To: scan.To, Follow: scan.Follow,
		StoredSince: scan.StoredSince, Latest: scan.Latest, HeadersOnly: scan.HeadersOnly,
	}
}

// streamOf finds the stream behind a source, through wrappers that have the method Unwrap.
func streamOf(source Source) (Stream, bool) {
	if wrapper, ok := source.(interface{ Unwrap() Source }); ok {
		return streamOf(wrapper.Unwrap())
	}
	stream, ok := source.(Stream)
	return stream, ok
}

func (s Stream) reader() streams.Reader {
	return streams.Reader{
		JetStream: s.JetStream, Stream: s.Log().Stream(), ConsumerName: s.ConsumerName,
		Timeout: 10 * time.Second, PullBytes: 4 << 20,
	}
}

// partialInfo is for a reader of one namespace, who is denied stream info, which can list every subject.
func (s Stream) partialInfo(ctx context.Context) (Info, error) {
	next, err := s.reader().Start(ctx, s.Log().Section(subjects.Gaps), jetstream.DeliverNewPolicy)
	if err != nil {
		return Info{}, err
	}
	return Info{Last: next - 1, Partial: true}, nil
}

// Room returns how many more bytes the log can take before its NATS account is
// full, and false if the account has no limit. The error wraps [ErrDenied] if the login may not ask.
func (s Stream) Room(ctx context.Context) (bytes uint64, limited bool, err error) {
	stream, err := s.reader().Open(ctx)
	if err != nil {
		return 0, false, err
	}
	account, err := streams.Request(ctx, s.reader(), "API.INFO", s.JetStream.AccountInfo)
	if err != nil {
		return 0, false, err
	}
	// Use counts every replica. So does an account's limit, but a tier's counts one.
	replicas := int64(max(stream.CachedInfo().Config.Replicas, 1))
	limit, used := account.Limits.MaxStore, account.Store
	if tier, tiered := account.Tiers["R"+strconv.FormatInt(replicas, 10)]; tiered {
		limit, used = tier.Limits.MaxStore*replicas, tier.Store
	}
	return uint64(max(limit-int64(used), 0) / replicas), limit > 0, nil
}
