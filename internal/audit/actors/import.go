package actors

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const importBatch = 1024

// Tally counts what an import read.
type Tally struct {
	// Events are the cluster's audit events, reads and failures among them.
	Events int
	// Added, Known and Unrecorded count writes: stored now, stored before, and
	// to a namespace or kind that was not recorded at the time, or has expired.
	Added, Known, Unrecorded int
	// OtherClusters and OtherLogs count the entries that are sound, but not wanted.
	OtherClusters, OtherLogs int
	// Unreadable counts the entries that are cut off, or are no audit events.
	Unreadable int
}

// ImportOptions choose what an import takes.
type ImportOptions struct {
	// KeepLeases also stores who updated Leases.
	KeepLeases bool
	// FromCluster picks one of an export's clusters by the end of its name, such as "prod" or "europe-west1/prod".
	FromCluster string
	// Progress, if set, is called after each entry that is read, and after each batch that is stored.
	Progress func()
}

// Importer stores the actors of audit logs, each once. Close it after use.
type Importer struct {
	Tally Tally

	options  ImportOptions
	log      subjects.Log
	reader   *history.Log
	stream   *streams.Stream
	scope    *scope
	clusters clusterChoice
	// known has a hash of the ID of each stored actor, for the namespaces in scanned. It is all that grows with the input.
	known   map[uint64]struct{}
	scanned map[string]bool
	seed    maphash.Seed
	pending []record.Record
	gains   gainCounter
}

// NewImporter fails if the cluster has no log, since then nothing is recorded.
func NewImporter(ctx context.Context, js jetstream.JetStream, log subjects.Log, options ImportOptions) (*Importer, error) {
	reader, err := history.Open(ctx, js, string(log))
	if err != nil {
		return nil, err
	}
	stream, err := streams.OpenLog(ctx, js, log)
	if err != nil {
		return nil, err
	}
	if options.Progress == nil {
		options.Progress = func() {}
	}
	im := &Importer{
		options: options, log: log, reader: reader, stream: stream, scope: newScope(log, options.KeepLeases),
		clusters: clusterChoice{wanted: auditlog.ClusterName(options.FromCluster)},
		known:    map[uint64]struct{}{}, scanned: map[string]bool{}, seed: maphash.MakeSeed(),
		gains: gainCounter{source: reader.Source, lastBefore: stream.CachedInfo().State.LastSeq, windows: map[subjects.Object]period{}},
	}
	return im, im.scope.refresh(ctx, stream)
}

// Close drops what was read and not stored.
func (im *Importer) Close() { im.clusters.close() }

// Import reads one audit log. It tells skipped of each entry that it cannot use, and goes on.
// Entries that name their cluster are stored only by [Importer.Finish].
func (im *Importer) Import(ctx context.Context, in io.Reader, skipped func(at auditlog.Place, fault error)) error {
	err := auditlog.Read(in, func(entry auditlog.Entry) error {
		defer im.options.Progress()
		if entry.Event != nil && entry.Cluster == "" && im.clusters.wanted != "" {
			entry.Fault = errNoCluster
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case entry.Fault != nil:
			im.Tally.Unreadable++
			skipped(entry.At, entry.Fault)
		case entry.Event == nil:
			im.Tally.OtherLogs++
		case entry.Cluster != "" && !im.clusters.admit(entry.Cluster):
			im.Tally.OtherClusters++
		default:
			return im.take(ctx, entry)
		}
		return nil
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.As(err, new(*StoreError)) {
		return err
	}
	return errors.Join(err, im.flush(ctx))
}

func (im *Importer) take(ctx context.Context, entry auditlog.Entry) error {
	im.Tally.Events++
	maxAge := im.stream.Metadata.MaxAge()
	for _, c := range auditClaims(entry.Event, record.FromImport) {
		var err error
		switch {
		case !im.scope.wantsKind(c) || !im.scope.covers(c) || maxAge > 0 && time.Since(c.actor.Ended) > maxAge:
			im.Tally.Unrecorded++
		case entry.Cluster != "":
			err = im.clusters.hold(c)
		default:
			err = im.add(ctx, c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (im *Importer) add(ctx context.Context, c claim) error {
	if err := im.learnStored(ctx, c.object.Namespace); err != nil {
		return err
	}
	r, err := c.record(im.log)
	if err != nil {
		return err
	}
	hash := maphash.String(im.seed, r.ID)
	if _, known := im.known[hash]; known {
		im.Tally.Known++
		return nil
	}
	im.known[hash] = struct{}{}
	im.gains.note(c)
	if im.pending = append(im.pending, r); len(im.pending) < importBatch {
		return nil
	}
	return im.flush(ctx)
}

func (im *Importer) learnStored(ctx context.Context, namespace string) error {
	if im.scanned[namespace] {
		return nil
	}
	for r, err := range im.reader.Records(ctx, history.Scan{Filter: im.log.NamespaceSection(subjects.Actors, namespace), HeadersOnly: true}) {
		if err != nil {
			return &StoreError{err}
		}
		im.known[maphash.String(im.seed, r.ID)] = struct{}{}
	}
	im.scanned[namespace] = true
	return nil
}

func (im *Importer) flush(ctx context.Context) error {
	if err := store(ctx, im.stream, im.pending); err != nil {
		return &StoreError{err}
	}
	im.Tally.Added += len(im.pending)
	im.pending = im.pending[:0]
	im.options.Progress()
	return nil
}

// Finish stores the entries that name their cluster, if all name the same one, which it returns.
// It notes in the log that names were imported, if any were.
func (im *Importer) Finish(ctx context.Context) (cluster string, err error) {
	cluster, err = im.clusters.chosen()
	if err == nil {
		err = im.clusters.release(func(c claim) error { return im.add(ctx, c) })
	}
	if err == nil {
		err = im.flush(ctx)
	}
	if im.Tally.Added == 0 {
		return cluster, err
	}
	return cluster, errors.Join(err, announce(ctx, im.stream, im.log, record.SourceState{Source: record.FromImport, LastCall: time.Now().UTC()}))
}

// StoreError is a failure of the log or of the temporary file rather than of the input, so that further files would fail too.
type StoreError struct{ Err error }

func (e *StoreError) Error() string {
	return fmt.Sprintf("%v; import again afterwards, which adds only what is missing", e.Err)
}

func (e *StoreError) Unwrap() error { return e.Err }
