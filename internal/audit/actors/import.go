package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const importBatch = 1024

// Tally counts what an import read.
type Tally struct {
	// Events are all the audit events, reads and failures among them.
	Events int
	// Added, Known and Unrecorded count writes: stored now, stored before, and
	// to a namespace or kind that was not recorded at the time, or has expired.
	Added, Known, Unrecorded int
	// Unreadable counts the lines that hold no audit event.
	Unreadable int
}

// Importer stores the actors of audit logs, each once.
type Importer struct {
	Tally Tally

	log    subjects.Log
	reader *history.Log
	stream *streams.Stream
	scope  *scope
	// known has the IDs of the stored actors of each namespace met so far.
	known   map[string]map[string]bool
	pending []record.Record
}

// NewImporter fails if the cluster has no log, since then nothing is recorded.
func NewImporter(ctx context.Context, js jetstream.JetStream, log subjects.Log, keepLeases bool) (*Importer, error) {
	reader, err := history.Open(ctx, js, string(log))
	if err != nil {
		return nil, err
	}
	stream, err := streams.OpenLog(ctx, js, log)
	if err != nil {
		return nil, err
	}
	im := &Importer{log: log, reader: reader, stream: stream, scope: newScope(log, keepLeases), known: map[string]map[string]bool{}}
	return im, im.scope.refresh(ctx, stream)
}

// Import reads one audit log. It tells skipped of each line that it cannot
// use, and goes on. What it read before an error is stored.
func (im *Importer) Import(ctx context.Context, in io.Reader, skipped func(line int, err error)) error {
	err := readLog(in, func(line int, event *auditEvent, fault error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if fault != nil {
			im.Tally.Unreadable++
			skipped(line, fault)
			return nil
		}
		im.Tally.Events++
		for _, c := range event.claims(record.FromImport) {
			if err := im.add(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.As(err, new(*StoreError)) || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	return errors.Join(err, im.flush(ctx))
}

func (im *Importer) add(ctx context.Context, c claim) error {
	maxAge := im.stream.Metadata.MaxAge()
	if !im.scope.wantsKind(c) || !im.scope.covers(c) || maxAge > 0 && time.Since(c.actor.Ended) > maxAge {
		im.Tally.Unrecorded++
		return nil
	}
	known, err := im.knownIn(ctx, c.object.Namespace)
	if err != nil {
		return err
	}
	r, err := c.record(im.log)
	if err != nil {
		return err
	}
	if known[r.ID] {
		im.Tally.Known++
		return nil
	}
	known[r.ID] = true
	if im.pending = append(im.pending, r); len(im.pending) < importBatch {
		return nil
	}
	return im.flush(ctx)
}

func (im *Importer) knownIn(ctx context.Context, namespace string) (map[string]bool, error) {
	if known, read := im.known[namespace]; read {
		return known, nil
	}
	known := map[string]bool{}
	for r, err := range im.reader.Records(ctx, history.Scan{Filter: im.log.NamespaceSection(subjects.Actors, namespace), HeadersOnly: true}) {
		if err != nil {
			return nil, &StoreError{err}
		}
		known[r.ID] = true
	}
	im.known[namespace] = known
	return known, nil
}

func (im *Importer) flush(ctx context.Context) error {
	if err := store(ctx, im.stream, im.pending); err != nil {
		return &StoreError{err}
	}
	im.Tally.Added += len(im.pending)
	im.pending = im.pending[:0]
	return nil
}

// Finish notes in the log that names were imported, if any were.
func (im *Importer) Finish(ctx context.Context) error {
	if im.Tally.Added == 0 {
		return nil
	}
	return announce(ctx, im.stream, im.log, record.SourceState{Source: record.FromImport, LastCall: time.Now().UTC()})
}

// StoreError is a failure of the log rather than of the input, so that further files would fail too.
type StoreError struct{ Err error }

func (e *StoreError) Error() string {
	return fmt.Sprintf("%v; import again afterwards, which adds only what is missing", e.Err)
}

func (e *StoreError) Unwrap() error { return e.Err }
