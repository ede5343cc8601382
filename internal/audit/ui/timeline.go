package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	batchNumbers = 60_000
	// liveDelay gathers a burst of changes into one batch.
	liveDelay = 100 * time.Millisecond
	// keepAlive is shorter than the idle time-outs of common proxies.
	keepAlive    = 15 * time.Second
	writeTimeout = 30 * time.Second
)

// placeFormat spells a [place].
const placeFormat = "%d.%d.%d.%d"

// place is how far a viewer has read.
type place struct {
	// settled is the sequence up to which records have been sent with their final author.
	settled, lastGap uint64
	// newest is the last mark sent. It tells whether the log is still the same one.
	newest mark
}

// timeline streams a namespace's records, as lines of [batch]: what is stored, who made it, and then what arrives.
func (s *Server) timeline(ctx context.Context, w http.ResponseWriter, r request) error {
	t := &timeline{history: s.history, request: r, out: w, batcher: newBatcher()}
	if after := r.query.Get("after"); after != "" {
		if _, err := fmt.Sscanf(after, placeFormat, &t.settled, &t.lastGap, &t.newest.sequence, &t.newest.time); err != nil {
			return badRequest("%q is not a place in a timeline. Load the page again", after)
		}
	}
	select {
	case s.timelines <- struct{}{}:
		defer func() { <-s.timelines }()
	default:
		return fmt.Errorf("%d timelines are open, which is the most that one server holds. Close one, or run another replica", maxTimelines)
	}
	info, err := s.history.Source.Info(ctx)
	if err != nil {
		return err
	}
	if err := t.checkPlace(ctx, info); err != nil {
		return err
	}
	// Only an index that starts where the log does is of use to others.
	keep := func(*index) {}
	if t.settled == 0 {
		if t.index, err = s.shelf.take(ctx, r.namespace, info); err != nil {
			return err
		}
		keep = s.shelf.keep
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	// Asks nginx not to hold lines back.
	w.Header().Set("X-Accel-Buffering", "no")
	if err = t.sendStored(ctx, info.Last, keep); err == nil {
		// From here on the index only numbers lanes and authors.
		t.index.marks = nil
		err = t.sendLive(ctx, info.Last, s.Ready)
	}
	if err != nil && ctx.Err() == nil {
		_ = t.write(batch{Error: sentence(err.Error())}) // It fails only if the viewer has gone.
	}
	return nil
}

// timeline is one connection's progress through the log.
type timeline struct {
	request
	place
	history *history.Log
	out     http.ResponseWriter
	index   *index
	batcher *batcher
	// lastRecord is the highest sequence dealt with.
	lastRecord      uint64
	current, joined bool
}

// checkPlace sets up an index that goes on from the viewer's place, or from the start if the log no longer has that.
func (t *timeline) checkPlace(ctx context.Context, info history.Info) (err error) {
	t.index = newIndex(t.history, t.namespace, t.settled)
	holds := max(t.settled, t.lastGap, t.newest.sequence) <= info.Last
	if holds && t.newest.sequence != 0 {
		holds, err = t.index.logHolds(ctx, t.newest)
	}
	if !holds {
		t.place, t.index.through, t.batcher.next.Reset = place{}, 0, true
	}
	return err
}

func (t *timeline) gapScan() history.Scan {
	return history.Scan{Filter: t.history.Source.Log().Section(subjects.Gaps), From: t.lastGap + 1}
}

func (t *timeline) sendStored(ctx context.Context, last uint64, keep func(*index)) error {
	for r, err := range t.history.Records(ctx, t.gapScan()) {
		if err == nil {
			err = t.addGap(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	recent, settled := time.Now().Add(-history.AuditDelay).UnixMilli(), last
	send := func(m mark) error {
		if m.time > recent && t.index.authors[m.author].User == "" {
			settled = min(settled, m.sequence-1)
		}
		return t.addMark(ctx, m)
	}
	for _, m := range t.index.marks {
		if err := send(m); err != nil {
			return err
		}
	}
	if err := t.index.extend(ctx, last, send); err != nil {
		return err
	}
	keep(t.index)
	t.current = true
	if err := t.flush(); err != nil {
		return err
	}
	if err := t.index.join(ctx, func(m mark) error { return t.addCredit(ctx, m) }); err != nil {
		return err
	}
	keep(t.index)
	t.settled, t.joined = settled, true
	return t.flush()
}

// sendLive reads new records twice: at once, and again when history has waited for their users.
func (t *timeline) sendLive(ctx context.Context, last uint64, reachable func() error) error {
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gapScan := t.gapScan()
	gapScan.Follow = true
	gaps := relay(ctx, &readers, t.history.Records(ctx, gapScan))
	records := relay(ctx, &readers, t.index.records(ctx, history.Scan{From: last + 1, Follow: true}))
	entries := relay(ctx, &readers, t.history.Follow(ctx, history.Query{Namespace: t.namespace, Since: history.Moment{Sequence: t.settled + 1}, ActorWait: history.AuditDelay}))

	ticker := time.NewTicker(liveDelay)
	defer ticker.Stop()
	for written := time.Now(); ; {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case next := <-gaps:
			if err = next.err; err == nil {
				err = t.addGap(ctx, next.value)
			}
		case next := <-records:
			if err = next.err; err == nil {
				err = t.addEntry(ctx, &history.Entry{Record: next.value})
			}
		case next := <-entries:
			if err = next.err; err == nil {
				err = t.addEntry(ctx, &next.value)
				t.settled = next.value.Sequence
			}
		case now := <-ticker.C:
			// The page connects again, and so has its token and rights reviewed again.
			if t.viewer.expired(now) {
				return t.flush()
			}
			if err = reachable(); err == nil && (t.batcher.size() > 0 || now.Sub(written) > keepAlive) {
				written, err = now, t.flush()
			}
		}
		if err != nil {
			return err
		}
	}
}

func (t *timeline) addEntry(ctx context.Context, e *history.Entry) error {
	if e.Sequence > t.lastRecord {
		if err := t.index.note(ctx, &e.Record, func(m mark) error { return t.addMark(ctx, m) }); err != nil {
			return err
		}
	}
	if m, known := t.index.markOf(e); known && e.User != "" {
		return t.addCredit(ctx, m)
	}
	return nil
}

func (t *timeline) addMark(ctx context.Context, m mark) error {
	t.lastRecord = max(t.lastRecord, m.sequence)
	if change := changeTypes[m.change]; change == record.Started || change == record.Stopped {
		t.batcher.next.Switches = append(t.batcher.next.Switches, recordingSwitch{Sequence: m.sequence, Time: m.time, On: change == record.Started})
	}
	allowed, err := t.viewer.mayList(ctx, t.namespace, t.index.lanes[m.lane].kind)
	if !allowed {
		return err
	}
	t.batcher.add(t.index, m)
	t.newest = m
	return t.flushIfFull()
}

func (t *timeline) addCredit(ctx context.Context, m mark) error {
	if allowed, err := t.viewer.mayList(ctx, t.namespace, t.index.lanes[m.lane].kind); !allowed {
		return err
	}
	t.batcher.credit(t.index, m)
	return t.flushIfFull()
}

func (t *timeline) addGap(ctx context.Context, r record.Record) error {
	interval, err := record.Note[record.Interval](r)
	if err != nil {
		// That something is missing is known even so.
		interval = record.Interval{Kind: r.Address.Object.Kind, From: r.Time, To: r.Time, Reason: err.Error()}
	}
	allowed, err := t.viewer.mayKnowOf(ctx, t.namespace, r.Address.Object.Kind)
	if allowed {
		t.batcher.next.Gaps = append(t.batcher.next.Gaps, gapOf(r.Sequence, r.Type, interval))
	}
	t.lastGap = r.Sequence
	return err
}

func (t *timeline) flushIfFull() error {
	if t.batcher.size() < batchNumbers {
		return nil
	}
	return t.flush()
}

func (t *timeline) flush() error {
	next := t.batcher.next
	t.batcher.next = batch{}
	next.Current, next.Joined = t.current, t.joined
	next.Resume = fmt.Sprintf(placeFormat, t.settled, t.lastGap, t.newest.sequence, t.newest.time)
	return t.write(next)
}

func (t *timeline) write(b batch) error {
	b.Now = time.Now().UnixMilli()
	connection := http.NewResponseController(t.out)
	return errors.Join(connection.SetWriteDeadline(time.Now().Add(writeTimeout)), json.NewEncoder(t.out).Encode(b), connection.Flush(), connection.SetWriteDeadline(time.Time{}))
}

type result[T any] struct {
	value T
	err   error
}

// relay runs an endless iterator in a goroutine of its own, until ctx ends.
func relay[T any](ctx context.Context, group *sync.WaitGroup, items iter.Seq2[T, error]) <-chan result[T] {
	results := make(chan result[T])
	group.Go(func() {
		for value, err := range items {
			select {
			case results <- result[T]{value, err}:
			case <-ctx.Done():
				return
			}
		}
	})
	return results
}
