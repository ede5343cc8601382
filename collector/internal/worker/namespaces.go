package worker

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// drainPatience bounds the wait for the other kinds at an opt-out. One that is later declares a gap.
	drainPatience = 30 * time.Second
	// startPatience is shorter, because one slow kind must not keep everything from being recorded.
	startPatience = 5 * time.Second
)

// recorder turns the Namespace records into the notes that the other kinds follow.
type recorder struct{ *Worker }

// Drain implements [journal.Recorder].
func (r recorder) Drain(ctx context.Context, wanted record.Recording, head uint64) error {
	note, _, err := r.Ledger.SetRecording(ctx, wanted, head)
	if err != nil || note.State != record.RecordingDraining {
		return err
	}
	return r.awaitKinds(ctx, wanted.Namespace, note.Drained, drainPatience)
}

// Draining implements [journal.Recorder].
func (r recorder) Draining(namespace string) bool {
	return r.Ledger.Recordings().Notes[namespace].State == record.RecordingDraining
}

// Settle implements [journal.Recorder].
func (r recorder) Settle(ctx context.Context, wanted record.Recording, head uint64) error {
	_, moved, err := r.Ledger.SetRecording(ctx, wanted, head)
	if err == nil && moved {
		r.log.Info().Str("name", wanted.Namespace).Str("recording", string(wanted.State)).Msg("a namespace's recording changed")
	}
	return err
}

// awaitKinds waits, for a while, until every kind's cursor has passed a recording note.
func (w *Worker) awaitKinds(ctx context.Context, namespace string, sequence uint64, patience time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = w.Ledger.Updated.Until(limited, func() bool { return w.Ledger.Passed(w.Watches(namespace), sequence) })
	return context.Cause(ctx)
}

// pollNamespace stands in for a list of one named Namespace.
func (s *session) pollNamespace(l tracker.List) (absent map[string]string, err error) {
	id := manifest.Identity{Name: s.watch.Namespace}
	last, err := s.Store.Last(s.reads, s.subject(id))
	if err != nil {
		return nil, logError{err}
	}
	var omitted string
	object, err := s.Kube.Namespace(s.reads, id.Name)
	switch {
	case apierrors.IsNotFound(err):
		return map[string]string{s.subject(id): last.Position.Version}, nil
	case apierrors.IsForbidden(err):
		// Its objects can be recorded all the same.
		id.UID, id.ResourceVersion = last.UID, last.ResourceVersion
		object, omitted, err = manifest.Stub("v1", "Namespace", id), "the collector may not get this Namespace", nil
	case err == nil:
		id, err = manifest.Identify(object)
	}
	if err != nil {
		return nil, err
	}
	change := l.Found(id, time.Now())
	// The answer is newer than the record that was read before asking, whatever their versions.
	change.AsOf, change.Omitted = id.ResourceVersion, omitted
	if change.AsOf == "" || versions.After(last.Position.Version, change.AsOf) {
		change.AsOf = last.Position.Version
	}
	s.describe(change, object)
	return nil, s.submit(change)
}

// RecordClusterScope starts the recording of the kinds without a namespace, and keeps its note from expiring,
// until ctx ends. That recording never stops: each kind's own note says when it was left out.
func RecordClusterScope(ctx context.Context, env *Env) error {
	if (&Worker{Env: env}).awaitKinds(ctx, subjects.ClusterScope, 0, startPatience) != nil {
		return nil
	}
	for {
		pause := env.Store.RefreshInterval(time.Minute)
		wanted := record.Recording{Namespace: subjects.ClusterScope, State: record.RecordingOn, From: time.Now()}
		if _, _, err := env.Ledger.SetRecording(ctx, wanted, 0); errors.Is(err, store.ErrLost) {
			return err
		} else if err != nil {
			pause = time.Second // The workers fail to write too, and report why.
		}
		if !wake.Sleep(ctx, pause, nil) {
			return nil
		}
	}
}

// StopUnlisted ends the recordings of namespaces that --namespaces no longer names.
// Nothing watches them any more, so the time since each kind's cursor is a gap.
func StopUnlisted(ctx context.Context, env *Env, listed []string) error {
	for namespace, note := range env.Ledger.Recordings().Notes {
		if note.State == record.RecordingOff || namespace == subjects.ClusterScope || slices.Contains(listed, namespace) {
			continue
		}
		coverage := record.Coverage{Kind: subjects.NamespaceObject(namespace).Kind, Namespace: namespace}
		if err := New(env, Spec{Kind: catalog.Kind{Coverage: coverage}}).stopUnwatched(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) stopUnwatched(ctx context.Context) error {
	const reason = "a namespace was taken out of --namespaces while no collector watched it"
	cursors, _ := w.Ledger.Cursors()
	for _, stored := range cursors {
		if cursor := stored.Note; cursor.Version != "" && (cursor.Namespace == "" || cursor.Namespace == w.watch.Namespace) {
			vouched, err := w.extend(ctx, store.Stored[tracker.Cursor]{Note: tracker.Cursor{Cursor: cursor}, Sequence: stored.Sequence})
			if err != nil {
				return err
			}
			gap := record.Interval{Kind: cursor.Kind, From: vouched.Seen, To: time.Now(), Reason: reason}
			if err := w.Store.Declare(ctx, record.Gap, gap); err != nil {
				return err
			}
		}
	}
	last, err := w.Store.Last(ctx, w.subject(manifest.Identity{Name: w.watch.Namespace}))
	if err != nil {
		return err
	}
	writer := w.newWriter(ctx)
	defer writer.Close()
	_, err = writer.Write(ctx, &journal.Change{
		Origin: journal.Found, Subject: w.subject(manifest.Identity{Name: w.watch.Namespace}), Time: time.Now(),
		Epoch: last.Position.Epoch, AsOf: last.Position.Version, APIVersion: last.APIVersion, Kind: last.Kind, Body: last.Data,
		Identity: manifest.Identity{Name: w.watch.Namespace, UID: last.UID, ResourceVersion: last.ResourceVersion},
	})
	return err
}
