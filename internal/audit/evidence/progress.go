package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// stopTime is how long before its last note a collector that stops cleanly may have last read the cluster.
const stopTime = 15 * time.Second

// readProgress returns, as of a sequence, each watch's latest cursor and the last note of each of their owners.
func (e *Exporter) readProgress(ctx context.Context, stream *streams.Stream, through uint64) ([]line, error) {
	last := map[string]*jetstream.RawStreamMsg{}
	filters := append(progress.WatchFilters(e.Log, subjects.Cursors, e.Scope.Namespace), e.Log.Section(progress.Section))
	err := stream.Walk(ctx, filters, 1, through, func(msg *jetstream.RawStreamMsg) bool {
		if _, err := record.Decode(msg.Subject, msg.Sequence, msg.Header, nil); err == nil {
			last[msg.Subject] = msg
		}
		return true
	})
	wanted := map[string]bool{}
	for subject, msg := range last {
		var cursor record.Cursor
		if section, _ := leafOf(msg).Place(); section == subjects.Cursors && json.Unmarshal(msg.Data, &cursor) == nil {
			wanted[subject], wanted[progress.Subject(e.Log, cursor.Owner)] = true, true
		}
	}
	var lines []line
	for subject, msg := range last {
		if wanted[subject] {
			l := line{Kind: messageLine, Sequence: msg.Sequence, Subject: rawText(subject), Headers: headers(msg.Header)}
			l.setBody(msg.Data)
			lines = append(lines, l)
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return lines, err
}

// endTime returns the time up to which an export claims to know the log. That is the present, and readers judge it
// by the notes. Only if the collectors stopped cleanly does the file end where they did, as a whole record of its time.
func (e *Exporter) endTime(ctx context.Context, stream *streams.Stream, lines []line) (time.Time, error) {
	var end, newest time.Time
	for _, l := range slices.Backward(lines) {
		var note progress.Note
		if section, _ := l.leaf().Place(); section != progress.Section || json.Unmarshal(l.body(), &note) != nil {
			continue
		}
		written := storedTime(l.Headers)
		newest = cmp.Or(newest, written)
		switch {
		case newest.Sub(written) > stopTime:
		case !note.Next.IsZero() || written.Sub(note.Seen) > stopTime:
			return stream.CachedInfo().TimeStamp, nil
		case end.IsZero() || note.Seen.Before(end):
			end = note.Seen
		}
	}
	if end.IsZero() {
		return e.lastAlive(ctx, stream)
	}
	return end, nil
}

// storeProgress puts the header's cursors and notes where readers look for them.
func (a *Archive) storeProgress(lines *lineReader) error {
	var last uint64
	for _, l := range lines.header.Progress {
		if section, _ := l.leaf().Place(); section != subjects.Cursors && section != progress.Section || l.Sequence <= last {
			return lines.damaged("its header holds more than cursors and progress notes, or holds them out of order")
		}
		last = l.Sequence
		if err := a.spoolFor(string(l.Subject)).append(l.message()); err != nil {
			return err
		}
	}
	return nil
}
