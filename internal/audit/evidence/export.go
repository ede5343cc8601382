package evidence

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Exporter writes a part of a log to a file.
type Exporter struct {
	JetStream jetstream.JetStream
	Log       subjects.Log
	Scope     Scope
	// Unsealed takes in messages that no seal covers yet. A log with no seal at all needs no such leave.
	Unsealed bool
	// Patience is how long to wait for a running collector to seal the newest records.
	Patience time.Duration
	Progress Progress
}

// Exported describes a file that was written.
type Exported struct {
	// Records counts the manifests in it, and LeftOut the records that are not because they were unsealed.
	Records, LeftOut uint64
	// Report is from checking the file against the seals that it holds, whoever made them.
	Report *Report
}

// File is what an export is written to, and read back from.
type File interface {
	io.ReadWriteSeeker
	Truncate(size int64) error
}

// Export fills file. If retention drops messages while they are being read, it starts again.
func (e *Exporter) Export(ctx context.Context, file File) (Exported, error) {
	var result Exported
	stream, end, err := e.awaitSeal(ctx, &result)
	if err != nil {
		return result, err
	}
	// A cursor vouches only for a file that has all it needs from before that cursor.
	whole := stream.CachedInfo().State.LastSeq
	if result.LeftOut > 0 {
		whole = end.through
	}
	if end.progress, err = e.readProgress(ctx, stream, whole); err != nil {
		return result, err
	}
	if end.time.IsZero() {
		if end.time, err = e.endTime(ctx, stream, end.progress); err != nil {
			return result, err
		}
	}
	chosen, err := e.choose(ctx, stream, end.through)
	if err != nil {
		return result, err
	}
	var first uint64
	for range attempts {
		if stream, err = streams.InspectLog(ctx, e.JetStream, e.Log); err != nil || stream.CachedInfo().State.FirstSeq == first {
			break
		}
		first = stream.CachedInfo().State.FirstSeq
		if _, err = file.Seek(0, io.SeekStart); errors.Join(err, file.Truncate(0)) != nil {
			return result, errors.New("cannot empty the file")
		}
		if result.Records, err = e.write(ctx, stream, end, chosen, file); err != nil {
			break
		}
		if _, err = file.Seek(0, io.SeekStart); err != nil {
			break
		}
		if result.Report, err = VerifyExport(ctx, file, Trust{anyKey: true}); err != nil || result.Report.Consistent() {
			break
		}
	}
	return result, err
}

// extent is where an export ends: the last sequence for seals, and the last for other messages.
type extent struct {
	seals, through uint64
	time           time.Time
	progress       []line
}

// lastAlive is for a log without progress notes. It returns the time up to which a collector had been writing when the stream was opened.
func (e *Exporter) lastAlive(ctx context.Context, stream *streams.Stream) (time.Time, error) {
	info := stream.CachedInfo()
	var heartbeat record.Heartbeat
	msg, err := stream.Last(ctx, e.Log.Heartbeat())
	if msg != nil && json.Unmarshal(msg.Data, &heartbeat) == nil && heartbeat.Next.After(info.TimeStamp) {
		return info.TimeStamp, nil
	}
	return info.State.LastTime, err
}

// awaitSeal waits until the records that the export needs, as of now, are sealed.
func (e *Exporter) awaitSeal(ctx context.Context, result *Exported) (*streams.Stream, extent, error) {
	stream, err := streams.InspectLog(ctx, e.JetStream, e.Log)
	if err != nil {
		return nil, extent{}, err
	}
	last := stream.CachedInfo().State.LastSeq
	if stream.CachedInfo().State.Msgs == 0 {
		return nil, extent{}, fmt.Errorf("stream %s is empty, so there is nothing to export", e.Log.Stream())
	}
	for deadline := time.Now().Add(e.Patience); ; {
		seal, _, err := stream.NewestSeal(ctx, e.Log)
		if err != nil {
			return nil, extent{}, err
		}
		// A collector that has only just started has a first seal to come.
		if seal.Number == 0 && time.Since(stream.CachedInfo().State.FirstTime) > e.Patience {
			return stream, extent{through: last}, nil
		}
		waiting, err := e.countNeeded(ctx, stream, seal.To+1, last)
		if err != nil {
			return nil, extent{}, err
		}
		if waiting == 0 || time.Now().After(deadline) || time.Since(stream.CachedInfo().State.LastTime) > e.Patience {
			if waiting > 0 && (e.Unsealed || seal.Number == 0) {
				return stream, extent{seals: seal.Sequence, through: last}, nil
			}
			end := extent{seals: seal.Sequence, through: seal.To}
			if result.LeftOut = waiting; waiting > 0 {
				end.time = seal.Newest
			}
			return stream, end, nil
		}
		if !wake.Sleep(ctx, 250*time.Millisecond, nil) {
			return nil, extent{}, ctx.Err()
		}
	}
}

func (e *Exporter) countNeeded(ctx context.Context, stream *streams.Stream, from, to uint64) (count uint64, err error) {
	selector := selector{scope: e.Scope, newest: e.Scope.Until.Time}
	err = stream.Walk(ctx, e.Scope.filters(e.Log), from, to, func(msg *jetstream.RawStreamMsg) bool {
		leaf := leafOf(msg)
		if section, part := leaf.Place(); e.Scope.holds(part) && !routine(section) && selector.need(leaf) != notNeeded {
			count++
		}
		return true
	})
	return count, err
}

// choice is what only later messages can tell about earlier ones.
type choice struct {
	// state has, per subject, the last message before the window.
	state  map[subjectKey]stateMessage
	pieces map[subjectKey]bool
}

type stateMessage struct {
	sequence uint64
	pieces   []subjectKey
}

func (e *Exporter) choose(ctx context.Context, stream *streams.Stream, through uint64) (choice, error) {
	chosen := choice{state: map[subjectKey]stateMessage{}, pieces: map[subjectKey]bool{}}
	keep := func(pieces []subjectKey) {
		for _, piece := range pieces {
			chosen.pieces[piece] = true
		}
	}
	selector := selector{scope: e.Scope}
	err := stream.Walk(ctx, e.Scope.filters(e.Log), 1, through, func(msg *jetstream.RawStreamMsg) bool {
		e.Progress.tell(msg.Sequence, 2*through)
		leaf := leafOf(msg)
		if _, part := leaf.Place(); !e.Scope.holds(part) {
			return true
		}
		switch selector.need(leaf) {
		case needed:
			keep(piecesOf(msg.Subject, msg.Header))
		case neededIfLast:
			chosen.state[keyOf(msg.Subject)] = stateMessage{msg.Sequence, piecesOf(msg.Subject, msg.Header)}
		case endsNeed:
			delete(chosen.state, keyOf(msg.Subject))
		}
		return true
	})
	for _, message := range chosen.state {
		keep(message.pieces)
	}
	return chosen, err
}

func (e *Exporter) write(
	ctx context.Context, stream *streams.Stream, end extent, chosen choice, file io.Writer,
) (records uint64, err error) {
	buffered := bufio.NewWriter(file)
	zipped := gzip.NewWriter(buffered)
	w := &exportWriter{
		Exporter: e, out: zipped, chosen: chosen, selector: selector{scope: e.Scope},
		first: stream.CachedInfo().State.FirstSeq, through: end.through,
	}
	first := header{
		Format: e.Scope.format(), Cluster: e.Log, Scope: e.Scope, Created: time.Now().UTC(), Ends: end.time.UTC(),
		ExactFrom: stream.Metadata.ExactFrom, First: w.first, Progress: end.progress,
	}
	if err := w.put(first); err != nil {
		return 0, err
	}
	var sealed uint64
	accept := func(msg *jetstream.RawStreamMsg) (proof.Seal, bool) {
		seal, err := proof.OpenSeal(msg.Data)
		if err != nil || seal.Log != e.Log || seal.From <= sealed || seal.To >= msg.Sequence {
			return seal, false
		}
		sealed = seal.To
		return seal, true
	}
	filters := e.Scope.filters(e.Log)
	if err := walkRanges(ctx, stream, e.Log, filters, end.seals, accept, w); err != nil {
		return 0, err
	}
	var failure error
	w.expiring = false
	err = stream.Walk(ctx, filters, sealed+1, end.through, func(msg *jetstream.RawStreamMsg) bool {
		failure = w.message(msg)
		return failure == nil
	})
	if err = errors.Join(err, failure); err != nil {
		return 0, err
	}
	return w.records, errors.Join(w.put(line{Kind: endLine, Lines: w.lines}), zipped.Close(), buffered.Flush())
}

type exportWriter struct {
	*Exporter
	out            io.Writer
	chosen         choice
	selector       selector
	first, through uint64

	// expiring is set in a range that has begun to expire. What is left of it could not be checked.
	expiring       bool
	lines, records uint64
	buffer         bytes.Buffer
}

func (w *exportWriter) put(value any) error {
	w.buffer.Reset()
	encoder := json.NewEncoder(&w.buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if w.buffer.Len() > maxLine {
		return fmt.Errorf("a message needs more than the %d MiB that a line of an export may have: back up the stream instead", maxLine>>20)
	}
	w.lines++
	_, err := w.out.Write(w.buffer.Bytes())
	return err
}

func (w *exportWriter) begin(seal storedSeal) error {
	w.expiring = seal.From < w.first
	l := line{Kind: sealLine, Sequence: seal.Sequence}
	l.setBody(seal.body)
	return w.put(l)
}

func (w *exportWriter) end(storedSeal) {}

func (w *exportWriter) message(msg *jetstream.RawStreamMsg) error {
	w.Progress.tell(w.through+msg.Sequence, 2*w.through)
	leaf := leafOf(msg)
	section, part := leaf.Place()
	if w.expiring || !w.Scope.holds(part) {
		return nil
	}
	l := line{Kind: messageLine, Sequence: msg.Sequence, Subject: rawText(msg.Subject)}
	need, key := w.selector.need(leaf), keyOf(msg.Subject)
	isState := need == neededIfLast && w.chosen.state[key].sequence == msg.Sequence
	if need == needed || isState || need == neededIfReferred && w.chosen.pieces[key] {
		l.Headers = headers(msg.Header)
		l.setBody(msg.Data)
		if section == subjects.Manifests {
			w.records++
		}
	} else {
		l.Kind, l.Type, l.Time, l.Content = withheldLine, rawText(leaf.Type), rawText(leaf.Time), leaf.Content
	}
	return w.put(l)
}
