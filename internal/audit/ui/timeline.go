package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	batchNumbers = 60_000
	writeTimeout = 30 * time.Second
	// longRead is how many messages a viewer must be behind for reading each object's last manifest, and then only headers, to pay.
	longRead = 20_000
)

// placeFormat spells a [place].
const placeFormat = "%d.%d.%d.%d.%d.%d"

// place is how far a viewer has read.
type place struct {
	// settled is the sequence up to which records have been sent with their final author.
	settled uint64
	// described is the one up to which their traits have been sent.
	described          uint64
	lastGap, lastActor uint64
	// newest is the last record sent, with its time in milliseconds. It tells whether the log is still the same one.
	newest struct {
		sequence uint64
		time     int64
	}
}

// timeline streams a namespace's records, as lines of [batch]: what is stored, and then what arrives.
func (s *Server) timeline(ctx context.Context, w http.ResponseWriter, r request) error {
	t := &timeline{history: s.history, request: r, out: w, owners: newOwners(s.history), batcher: newBatcher()}
	if after := r.query.Get("after"); after != "" {
		_, err := fmt.Sscanf(after, placeFormat, &t.settled, &t.described, &t.lastGap, &t.lastActor, &t.newest.sequence, &t.newest.time)
		if err != nil {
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
	if t.settled == 0 {
		// Every record is about to be sent with the author that it has now.
		t.lastActor = info.Last
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	// Asks nginx not to hold lines back.
	w.Header().Set("X-Accel-Buffering", "no")
	if err = t.sendStored(ctx, info.Last); err == nil {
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
	owners  owners
	batcher *batcher
	// lastRecord is the highest sequence dealt with.
	lastRecord uint64
	current    bool
	written    time.Time
}

// records reads the namespace's manifests.
func (t *timeline) records(ctx context.Context, scan history.Scan) iter.Seq2[record.Record, error] {
	scan.Filter = t.history.Source.Log().Namespace(t.namespace)
	return t.history.Records(ctx, scan)
}

// checkPlace starts again if the log no longer has the viewer's place. A sequence passes
// to another record when NATS loses its last writes, or the log is restored or made anew.
func (t *timeline) checkPlace(ctx context.Context, info history.Info) error {
	holds := max(t.settled, t.described, t.lastGap, t.lastActor, t.newest.sequence) <= info.Last
	if holds && t.newest.sequence != 0 {
		found, err := history.Collect(t.records(ctx, history.Scan{From: t.newest.sequence, To: t.newest.sequence, HeadersOnly: true}))
		if err != nil {
			return err
		}
		holds = len(found) == 1 && found[0].Time.UnixMilli() == t.newest.time
	}
	if !holds {
		t.place, t.batcher.next.Reset = place{}, true
	}
	return nil
}

func (t *timeline) gapScan() history.Scan {
	return history.Scan{Filter: t.history.Source.Log().Section(subjects.Gaps), From: t.lastGap + 1}
}

func (t *timeline) sendStored(ctx context.Context, last uint64) error {
	for r, err := range t.history.Records(ctx, t.gapScan()) {
		if err == nil {
			err = t.addGap(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	if t.settled < last {
		if err := t.sendRecords(ctx, last); err != nil {
			return err
		}
	}
	t.current = true
	return t.flush()
}

// sendRecords sends what follows the viewer's place, up to the sequence last.
func (t *timeline) sendRecords(ctx context.Context, last uint64) error {
	scan := history.Scan{From: t.settled + 1, To: last, HeadersOnly: t.settled == 0 || last > t.settled+longRead}
	if scan.HeadersOnly {
		for r, err := range t.records(ctx, history.Scan{Latest: true}) {
			if err == nil {
				err = t.owners.note(ctx, &r)
			}
			if err != nil {
				return err
			}
		}
	}
	recent, settled := time.Now().Add(-history.AuditDelay), last
	for e, err := range t.history.Attribute(ctx, history.Query{Namespace: t.namespace}, t.records(ctx, scan)) {
		if err == nil {
			err = t.addRecord(ctx, &e)
		}
		if err != nil {
			return err
		}
		if e.Time.After(recent) {
			settled = min(settled, e.Sequence-1)
		}
	}
	t.settled = settled
	return nil
}

func (t *timeline) addEntry(ctx context.Context, e *history.Entry) error {
	if e.Sequence > t.lastRecord {
		if err := t.addRecord(ctx, e); err != nil {
			return err
		}
	}
	if e.User == "" {
		return nil
	}
	return t.addCredit(ctx, e)
}

// shows is false for a kind that the viewer may not list, and for a type of record that a later release added.
func (t *timeline) shows(ctx context.Context, r *record.Record) (bool, error) {
	if !slices.Contains(changeTypes, r.Type) {
		return false, nil
	}
	return t.viewer.mayList(ctx, t.namespace, r.Address.Object.Kind)
}

func (t *timeline) addRecord(ctx context.Context, e *history.Entry) error {
	t.lastRecord = max(t.lastRecord, e.Sequence)
	if e.Type == record.Started || e.Type == record.Stopped {
		change := recordingSwitch{Sequence: e.Sequence, Time: e.Time.UnixMilli(), On: e.Type == record.Started}
		t.batcher.next.Switches = append(t.batcher.next.Switches, change)
	}
	if shown, err := t.shows(ctx, &e.Record); !shown {
		return err
	}
	if err := t.owners.note(ctx, &e.Record); err != nil {
		return err
	}
	t.batcher.add(e, t.owners.bySubject[e.Subject].owner)
	t.newest.sequence, t.newest.time = e.Sequence, e.Time.UnixMilli()
	return t.flushIfFull()
}

func (t *timeline) addCredit(ctx context.Context, e *history.Entry) error {
	if shown, err := t.shows(ctx, &e.Record); !shown {
		return err
	}
	t.batcher.credit(e)
	return t.flushIfFull()
}

func (t *timeline) addTraits(ctx context.Context, r *record.Record) error {
	if shown, err := t.shows(ctx, r); !shown {
		return err
	}
	t.batcher.describe(r)
	return t.flushIfFull()
}

func (t *timeline) addGap(ctx context.Context, r record.Record) error {
	interval, err := record.Note[record.Interval](r)
	if err != nil {
		// That something is missing is known even so.
		interval = record.Interval{Kind: r.Address.Object.Kind, From: r.Time, To: r.Time, Reason: err.Error()}
	} else if !interval.Concerns(t.namespace) {
		t.lastGap = r.Sequence
		return nil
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
	next.Current, t.written = t.current, time.Now()
	next.Resume = fmt.Sprintf(placeFormat, t.settled, t.described, t.lastGap, t.lastActor, t.newest.sequence, t.newest.time)
	return t.write(next)
}

func (t *timeline) write(b batch) error {
	b.Now = time.Now().UnixMilli()
	connection := http.NewResponseController(t.out)
	return errors.Join(
		connection.SetWriteDeadline(time.Now().Add(writeTimeout)),
		json.NewEncoder(t.out).Encode(b),
		connection.Flush(),
		connection.SetWriteDeadline(time.Time{}),
	)
}
