// Package history reads a decklog log: past changes, changes as they happen,
// the objects at a moment, and durable subscriptions. It needs only NATS, so it
// works when the cluster is gone.
//
// Entries come in the order of their stream sequences, which is the true order
// for each object. Their times say when the collector saw them, and are only
// roughly ordered across objects. An answer is as complete as the log: ask
// [Log.Check] first what may be missing from it.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/record"
)

// Log reads one cluster's log. It is safe for concurrent use if its fields are.
type Log struct {
	Source Source
	// Warn, if set, hears of each message that a read skips or cannot read
	// whole, and of what a subscription may have missed.
	Warn func(Warning)
}

// Open returns the log of a cluster, whose name is "default" unless the
// collectors have a --cluster-name. The error wraps [ErrNoLog] if there is none.
// For a login that is limited to one namespace, see [Stream.ConsumerName].
func Open(ctx context.Context, js jetstream.JetStream, cluster string) (*Log, error) {
	source := Stream{JetStream: js, Cluster: cluster}
	if _, err := source.Info(ctx); err != nil {
		return nil, err
	}
	return &Log{Source: source}, nil
}

// Records yields the decoded messages of a scan, of any section. It skips and
// reports foreign messages, and fails on a newer format.
func (l *Log) Records(ctx context.Context, scan Scan) iter.Seq2[record.Record, error] {
	return func(yield func(record.Record, error) bool) {
		for message, err := range l.scanToDecode(ctx, scan) {
			var r record.Record
			if err == nil {
				r, err = l.decode(message)
			}
			if errors.Is(err, record.ErrForeign) {
				continue
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// scanToDecode is for a caller that keeps no headers. Another source in between might.
func (l *Log) scanToDecode(ctx context.Context, scan Scan) iter.Seq2[Message, error] {
	_, scan.decodedAtOnce = streamOf(l.Source)
	return l.Source.Scan(ctx, scan)
}

// merged is [Log.Records] for several filters. With more than one, it holds all their records at once.
func (l *Log) merged(ctx context.Context, storedSince time.Time, filters []string) iter.Seq2[record.Record, error] {
	if len(filters) == 1 {
		return l.Records(ctx, Scan{Filter: filters[0], StoredSince: storedSince})
	}
	return func(yield func(record.Record, error) bool) {
		var all []record.Record
		for _, filter := range filters {
			found, err := Collect(l.Records(ctx, Scan{Filter: filter, StoredSince: storedSince}))
			if err != nil {
				yield(record.Record{}, err)
				return
			}
			all = append(all, found...)
		}
		slices.SortFunc(all, func(a, b record.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
		each(all)(yield)
	}
}

func (l *Log) decode(m Message) (record.Record, error) {
	r, err := record.Decode(m.Subject, m.Sequence, m.Header, m.Data)
	if errors.Is(err, record.ErrForeign) {
		l.warn(Warning{Cause: Skipped, From: m.Stored, To: m.Stored, Text: fmt.Sprintf("skipped on %s: %v", m.Subject, err)})
	}
	return r, err
}

func (l *Log) warn(w Warning) {
	if l.Warn != nil {
		l.Warn(w)
	}
}

// latest returns the last record of each subject, by subject. A foreign
// message must not hide the record before it, so such subjects are read whole.
func (l *Log) latest(ctx context.Context, filter string, headersOnly bool) (map[string]record.Record, error) {
	last := map[string]record.Record{}
	hidden := map[string]bool{}
	for message, err := range l.Source.Scan(ctx, Scan{Filter: filter, Latest: true, HeadersOnly: headersOnly}) {
		if err != nil {
			return nil, err
		}
		switch r, err := record.Decode(message.Subject, message.Sequence, message.Header, message.Data); {
		case errors.Is(err, record.ErrForeign):
			hidden[message.Subject] = true
		case err != nil:
			return nil, err
		default:
			last[r.Subject] = r
		}
	}
	for subject := range hidden {
		for r, err := range l.Records(ctx, Scan{Filter: subject, HeadersOnly: headersOnly}) {
			if err != nil {
				return nil, err
			}
			last[r.Subject] = r
		}
	}
	return last, nil
}

// Collect gathers what an iterator yields, up to its first error.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}
