package history

import (
	"context"
	"iter"
	"time"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

// clockSlack is how far a collector's clock may run ahead of the NATS server's.
const clockSlack = time.Hour

// Replay yields the records that q selects, oldest first, up to the end of the
// log as it is when the read starts. An error is the last thing yielded.
func (l *Log) Replay(ctx context.Context, q Query) iter.Seq2[Entry, error] {
	return l.read(ctx, q, false)
}

// Follow yields the records that q selects from q.Since on, or from the start
// of the read if that is zero. It waits for more, through any outage of NATS,
// until ctx ends, and then yields ctx's error. If the outage took back records
// that it had passed, the error wraps [ErrRolledBack].
func (l *Log) Follow(ctx context.Context, q Query) iter.Seq2[Entry, error] {
	return l.read(ctx, q, true)
}

func (l *Log) read(ctx context.Context, q Query, follow bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		scan, err := l.scanOf(ctx, q, follow)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		l.entries(ctx, q, l.joiner(q, follow), l.Records(ctx, scan))(yield)
	}
}

// scanOf returns the scan that covers q's objects and window.
func (l *Log) scanOf(ctx context.Context, q Query, follow bool) (Scan, error) {
	info, err := l.Source.Info(ctx)
	// A record can be stored long after it was seen, so a time cannot end the scan.
	scan := Scan{Filter: l.Source.Log().Filter(q.object()), From: q.Since.Sequence, To: q.Until.Sequence, Follow: follow}
	if !q.Since.Time.IsZero() {
		scan.StoredSince = q.Since.Time.Add(-clockSlack)
	}
	if follow && q.Since.IsZero() {
		scan.From = info.Last + 1
	}
	if !follow && (scan.To == 0 || scan.To > info.Last) {
		scan.To = info.Last
	}
	return scan, err
}

// entries turns the records that q selects into whole, attributed entries.
func (l *Log) entries(ctx context.Context, q Query, join *joiner, records iter.Seq2[record.Record, error]) iter.Seq2[Entry, error] {
	s := l.selector(q, join.live)
	q.WithBefore = s.needsBefore()
	// Finding a change's user costs reads, and a live read waits for it. So all that needs no user is decided first.
	candidates := keepEntries(l.whole(ctx, q, join, records), s.keepsWithoutUser)
	return keepEntries(join.attribute(ctx, candidates), s.keepsWithUser)
}

// whole turns the records of q's objects and window into entries with their manifests.
func (l *Log) whole(ctx context.Context, q Query, join *joiner, records iter.Seq2[record.Record, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var earlier manifestCache
		for r, err := range records {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			entry, selected := Entry{Record: r}, q.selects(&r)
			if selected {
				err = l.complete(ctx, &q, &earlier, &entry)
			}
			for err != nil && join.live && !join.hopeless(ctx, err) {
				streams.Pause(ctx)
				err = l.complete(ctx, &q, &earlier, &entry)
			}
			if q.WithBefore && q.covers(&r) {
				earlier.put(&entry.Record, selected)
			}
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if selected && q.covers(&entry.Record) && !yield(entry, nil) {
				return
			}
		}
	}
}

// keepEntries passes on errors, and the entries that keep accepts.
func keepEntries(entries iter.Seq2[Entry, error], keep func(*Entry) bool) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		var entry Entry // One for the whole read, as its address escapes.
		var err error
		for entry, err = range entries {
			if (err != nil || keep(&entry)) && !yield(entry, err) {
				return
			}
		}
	}
}

// complete fetches what an entry needs from other records.
func (l *Log) complete(ctx context.Context, q *Query, earlier *manifestCache, e *Entry) (err error) {
	if err = l.assemble(ctx, &e.Record); err == nil && q.WithBefore {
		e.Before, err = l.before(ctx, earlier, &e.Record)
	}
	return err
}

func each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
