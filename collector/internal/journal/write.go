package journal

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ErrNewerEpoch means that another collector has noticed an etcd restore, and has begun a later epoch.
var ErrNewerEpoch = errors.New("the log has moved on to a later epoch")

// Outcome is what became of some changes.
type Outcome struct {
	// Written counts the records that were stored.
	Written int
	// Late is true if a [Change.Late] is in the log, whoever wrote it.
	Late bool
	// InferenceRefused is true if [Change.NoInference] kept a record out.
	InferenceRefused bool
	// Overtaken is true if a [Change.MustBeNew] came too late.
	Overtaken bool
	// Ahead is the latest head that made a change needless. Usually that is a replay, but it may be from before an etcd restore.
	Ahead record.Position
}

// Add merges another outcome into o.
func (o *Outcome) Add(other Outcome) {
	o.Written += other.Written
	o.Late = o.Late || other.Late
	o.InferenceRefused = o.InferenceRefused || other.InferenceRefused
	o.Overtaken = o.Overtaken || other.Overtaken
	if o.Ahead.Version == "" || versions.After(other.Ahead.Version, o.Ahead.Version) {
		o.Ahead = other.Ahead
	}
}

// writing is the state of one change on its way into the log.
type writing struct {
	*Writer
	change  *Change
	address subjects.Address
	head    head
	// trusted is false when the head must be read before the next decision.
	trusted bool
	outcome Outcome
}

// Write stores the records that a change calls for. No other change to its subject may be under way.
func (w *Writer) Write(ctx context.Context, c *Change) (Outcome, error) {
	address, err := subjects.Parse(c.Subject)
	if err != nil {
		return Outcome{}, err
	}
	if w.ContentHash != nil && c.Origin != Absent {
		c.contentHash = w.ContentHash(c.Body)
	}
	current := writing{Writer: w, change: c, address: address}
	current.head, current.trusted = w.recall(c.Subject)
	// A new object most likely has no head, and a wrong guess is only rejected.
	current.trusted = current.trusted || w.Recorder == nil && !c.NoInference && (c.Origin == Added || c.Origin == Found)

	for done := false; !done; {
		var next step
		// permanent holds the errors that trying again would only repeat.
		var permanent error
		err := w.Retry(ctx, func() (err error) {
			if !current.trusted {
				if _, err = current.readHead(ctx); err != nil {
					return err
				}
			}
			if next, permanent = current.prepare(ctx); permanent != nil || next == (step{}) {
				return nil
			}
			err = current.append(ctx, next)
			current.trusted = err == nil
			return err
		})
		if err = errors.Join(err, permanent); err != nil {
			return current.outcome, err
		}
		done = next == step{}
	}
	if c.Origin != Absent && !current.head.ahead(c.Epoch, c) {
		current.head.writes = marksOf(c)
	}
	w.remember(c.Subject, current.head)
	current.outcome.Late = c.Late && current.head.inEpoch(c.Epoch) && versions.Reached(current.head.position.Version, c.AsOf)
	note := record.Recording{Namespace: address.Object.Namespace, State: record.RecordingOff}
	switch head := current.head; {
	case head.ahead(c.Epoch, c):
		current.outcome.Ahead, current.outcome.Overtaken = head.position, c.MustBeNew
	case w.Recorder != nil && head.state == live:
		note.State, note.From = record.RecordingOn, c.promisedFrom()
		err = w.Recorder.Settle(ctx, note, head.sequence)
	case w.Recorder != nil:
		err = w.Recorder.Settle(ctx, note, head.sequence)
	}
	return current.outcome, err
}

func (w *writing) readHead(ctx context.Context) (record.Record, error) {
	last, err := w.Store.Last(ctx, w.change.Subject)
	if err != nil {
		return last, err
	}
	if last.Sequence < w.head.sequence {
		return last, fmt.Errorf("%w: record %d is gone", store.ErrLost, w.head.sequence)
	}
	w.head, w.trusted = w.headOf(&last), true
	return last, nil
}

// prepare decides the next record, and does whatever must come before it.
func (w *writing) prepare(ctx context.Context) (step, error) {
	c := w.change
	if w.head.position.Epoch > c.Epoch {
		return step{}, ErrNewerEpoch
	}
	rule := decide
	if w.Recorder != nil {
		rule = decideNamespace
	}
	next := rule(c.Epoch, w.head, c)
	if next.inferred && c.NoInference {
		w.outcome.InferenceRefused = true
		return step{}, nil
	}
	if next.recordType == record.Stopped {
		note := record.Recording{Namespace: w.address.Object.Namespace, State: record.RecordingDraining, Deleted: w.head.state == deleted}
		return next, w.Recorder.Drain(ctx, note, w.head.sequence)
	}
	return next, nil
}

func (w *writing) append(ctx context.Context, next step) error {
	c := w.change
	r := record.Record{
		Subject: c.Subject, Address: w.address, APIVersion: c.APIVersion, Kind: c.Kind, UID: c.Identity.UID,
		ResourceVersion: c.Identity.ResourceVersion, Manager: c.LastWrite.Manager, Omitted: c.Omitted, Data: c.Body,
	}
	r.Address.Object.Name = c.Identity.Name
	if next.aboutHead {
		decidedOn := w.head.sequence
		last, err := w.readHead(ctx)
		if err != nil {
			return err
		}
		if last.Sequence != decidedOn {
			return streams.ErrMoved
		}
		if r = last; r.ManifestRef != nil {
			// The pieces expire with the record that brought them.
			r.ManifestRef, r.Omitted = nil, "the oversized manifest is with the previous record"
		}
	}
	// managedFields says who wrote last, which need not be who made this change.
	if next.recordType == record.Deleted || next.recordType == record.Updated && !w.head.writtenByManager(c) {
		r.Manager = ""
	}
	r.Type, r.Time, r.Position, r.Inferred = next.recordType, c.Time, next.position, next.inferred
	r.ID, r.Previous = record.NewID(r.Subject, r.Position.String()), w.head.sequence

	sequence, err := w.Store.Append(ctx, &r, r.Previous)
	if errors.Is(err, streams.ErrTooLarge) {
		sequence, err = w.appendOversized(ctx, r)
	}
	if err != nil {
		return err
	}
	w.outcome.Written++
	r.Sequence = sequence
	if w.head = headOf(&r); w.head.state == live {
		w.head.contentHash = c.contentHash
	}
	return nil
}

const (
	// pieceHeaderRoom is enough for the subject and headers of a piece.
	pieceHeaderRoom = 1 << 10
	maxStubName     = 253
)

// appendOversized stores the manifest in pieces. If even that cannot be done it
// stores a record that says so, because no record may block its kind.
func (w *writing) appendOversized(ctx context.Context, r record.Record) (uint64, error) {
	body := r.Data
	identity, _ := manifest.Identify(body) // Every body has passed this before.
	r.Data = manifest.Stub(r.APIVersion, r.Kind, identity)
	var sequence uint64
	var err error
	if r.ManifestRef, err = w.appendPieces(ctx, &r, body); err == nil {
		sequence, err = w.Store.Append(ctx, &r, r.Previous)
	}
	if !errors.Is(err, streams.ErrTooLarge) {
		return sequence, err
	}
	if len(identity.Name) > maxStubName {
		identity.Name, r.Address.Object.Name = "", ""
	}
	r.Data, r.ManifestRef, r.Manager = manifest.Stub(r.APIVersion, r.Kind, identity), nil, ""
	r.Omitted = "the record exceeds the NATS server's max_payload even in pieces"
	return w.Store.Append(ctx, &r, r.Previous)
}

func (w *writing) appendPieces(ctx context.Context, r *record.Record, body []byte) (*record.ManifestRef, error) {
	size := w.Store.MaxMessage() - pieceHeaderRoom
	if size < pieceHeaderRoom {
		return nil, streams.ErrTooLarge
	}
	sum := sha256.Sum256(body)
	ref := &record.ManifestRef{Size: len(body), SHA256: hex.EncodeToString(sum[:])}
	// A retry finds its pieces in place, and a later snapshot gets its own, which expire with it.
	ref.ID = record.NewID(r.ID, fmt.Sprint(ref.SHA256, " ", size))
	for data := range slices.Chunk(body, size) {
		subject := w.Log.Blob(w.address.Object.Namespace, ref.ID, ref.Pieces)
		piece := record.Record{
			Subject: subject, Address: subjects.Address{Log: w.Log, Section: subjects.Blobs},
			Type: record.Blob, ID: record.NewID(subject, ""), Time: r.Time, Data: data,
		}
		if _, err := w.Store.Append(ctx, &piece, 0); errors.Is(err, streams.ErrMoved) {
			// "Moved" can also mean another write in flight, which may yet fail.
			if stored, readErr := w.Store.Last(ctx, subject); readErr != nil || stored.Sequence == 0 {
				return nil, errors.Join(err, readErr)
			}
		} else if err != nil {
			return nil, err
		}
		ref.Pieces++
	}
	return ref, nil
}
