package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// barrierPatience bounds the wait for the other kinds. One that is later declares a gap.
	barrierPatience = 30 * time.Second
	// startPatience is shorter, because one slow kind must not keep everything from being recorded.
	startPatience = 5 * time.Second
	pollInterval  = 10 * time.Second
)

// recorder turns the Namespace records into the notes that the other kinds follow.
type recorder struct{ *Worker }

// Drain implements [journal.Recorder].
func (r recorder) Drain(ctx context.Context, namespace string) error {
	note, err := r.Ledger.SetRecording(ctx, namespace, record.RecordingDraining, time.Time{})
	if err != nil || note.State != record.RecordingDraining {
		return err
	}
	return r.awaitKinds(ctx, namespace, note.Drained, barrierPatience)
}

// Settle implements [journal.Recorder].
func (r recorder) Settle(ctx context.Context, namespace string, recording bool, c *journal.Change) error {
	state, from := record.RecordingOff, c.Time
	if recording {
		state = record.RecordingOn
	}
	// A namespace that is born opted in is owed every change since its birth.
	if born, err := time.Parse(time.RFC3339, manifest.Text(c.Body, "metadata", "creationTimestamp")); err == nil && c.Origin == journal.Added {
		from = minTime(from, born)
	}
	before := r.Ledger.Recording(namespace).State
	note, err := r.Ledger.SetRecording(ctx, namespace, state, from)
	if err == nil && note.State != before {
		r.log.Info().Str("name", namespace).Str("recording", string(note.State)).Msg("a namespace's recording changed")
	}
	return err
}

func (w *Worker) awaitKinds(ctx context.Context, namespace string, turn uint64, patience time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = w.Ledger.Updated.Until(limited, func() bool { return w.Ledger.Passed(w.Watches(namespace), turn) })
	return context.Cause(ctx)
}

// alignNamespaces compares every Namespace with the log. It does so at each
// start too, since flags can opt a namespace in or out without any event.
func (s *session) alignNamespaces(ctx context.Context) error {
	began := time.Now()
	if !s.mustList && began.Before(s.nextComparison()) {
		return nil
	}
	// On a first start, recording begins only once the other kinds are watching.
	if err := s.awaitKinds(ctx, "", 0, startPatience); err != nil {
		return err
	}
	var declare func(context.Context) error
	if !s.progress().provisional {
		declare = s.strayGap()
	}
	if err := s.reconcile(ctx, nil, declare); err != nil {
		return err
	}
	s.mustList = false
	s.compared(began)
	s.advance(func(p *progress) { p.provisional = false })
	return s.checkpoint()
}

// pollNamespace records one named Namespace. Watching it would take cluster-wide
// rights, so it is read at intervals, and each change that shows is inside a gap.
func (s *session) pollNamespace(ctx context.Context) {
	s.cleaner = manifest.NewCleaner(s.spec.Load().Policy)
	if s.awaitKinds(ctx, s.watch.Namespace, 0, startPatience) != nil {
		return
	}
	for {
		pause := s.Store.RefreshInterval(pollInterval)
		err := s.pollOnce(ctx)
		if ctx.Err() != nil || s.writer.Context().Err() != nil {
			return
		}
		if s.Report(s.watch, err); err != nil || s.Ledger.Recording(s.watch.Namespace).State != record.RecordingOn {
			pause = min(pause, time.Second)
		}
		s.settled.Store(err == nil)
		if !wake.Sleep(ctx, pause, nil) {
			return
		}
	}
}

func (s *session) pollOnce(ctx context.Context) error {
	now, id := time.Now(), manifest.Identity{Name: s.watch.Namespace}
	last, err := s.Store.Last(ctx, s.subject(id))
	if err != nil {
		return s.fail(err)
	}
	change := &journal.Change{Origin: journal.Absent, Subject: s.subject(id), Time: now}
	switch object, err := s.Kube.Namespace(ctx, id.Name); {
	case apierrors.IsNotFound(err):
	case apierrors.IsForbidden(err):
		// Its objects can be recorded all the same.
		id.UID, id.ResourceVersion = last.UID, last.ResourceVersion
		change = s.describe(journal.Found, id, manifest.Stub("v1", "Namespace", id), now)
		change.Omitted = "the collector may not get this Namespace"
	case err != nil:
		return err
	default:
		if id, err = manifest.Identify(object); err != nil {
			return err
		}
		change = s.describe(journal.Found, id, object, now)
	}
	// The answer is newer than the record that was read before asking, whatever their versions.
	if change.AsOf == "" || kube.After(last.Position.Version, change.AsOf) {
		change.AsOf = last.Position.Version
	}
	change.Inferred, change.FreshTime = true, s.Store.RefreshBefore()
	change.Declare = s.declareOnce(record.Gap, record.Interval{
		Kind: s.watch.Kind, From: minTime(cmp.Or(s.progress().Seen, last.Time), now), Reason: "with --namespaces, Namespace objects are polled, not watched",
	})
	if err := s.writer.Submit(ctx, change); err != nil {
		return err
	}
	if err := s.writer.Flush(); err != nil {
		return err
	}
	s.advance(func(p *progress) { p.Seen = now })
	return s.fail(s.setState(ctx, record.Covered, "polled every "+pollInterval.String()+", because watching takes cluster-wide rights"))
}

// StopUnlisted ends the recordings of namespaces that --namespaces no longer names.
// Nothing watches them any more, so the time since each kind's cursor is a gap.
func StopUnlisted(ctx context.Context, env *Env, listed []string) error {
	notes, _ := env.Ledger.Recordings("")
	for _, note := range notes {
		if note.State == record.RecordingOff || slices.Contains(listed, note.Namespace) {
			continue
		}
		object := subjects.NamespaceObject(note.Namespace)
		w := New(env, Spec{Kind: catalog.Kind{Coverage: record.Coverage{Kind: object.Kind, Namespace: note.Namespace}}})
		if err := w.stopUnwatched(ctx, env.Store.Log.Object(object)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) stopUnwatched(ctx context.Context, subject string) error {
	for _, cursor := range w.Ledger.Cursors() {
		if cursor.Version != "" && (cursor.Namespace == "" || cursor.Namespace == w.watch.Namespace) {
			interval := record.Interval{Kind: cursor.Kind, From: cursor.Seen, To: time.Now(), Reason: "a namespace was taken out of --namespaces while no collector watched it"}
			if err := w.Store.Declare(ctx, record.Gap, interval); err != nil {
				return err
			}
		}
	}
	last, err := w.Store.Last(ctx, subject)
	if err != nil {
		return err
	}
	writer := journal.NewWriter(ctx, journal.Config{Store: w.Store, Epoch: last.Position.Epoch, Recorder: recorder{w}, Confirm: func(context.Context, string) error { return nil }})
	defer writer.Close()
	change := &journal.Change{
		Origin: journal.Found, Subject: subject, AsOf: last.Position.Version, Time: time.Now(), APIVersion: last.APIVersion, Kind: last.Kind, Body: last.Data,
		Identity: manifest.Identity{Name: w.watch.Namespace, UID: last.UID, ResourceVersion: last.ResourceVersion},
	}
	if err := writer.Submit(ctx, change); err != nil {
		return err
	}
	return writer.Flush()
}
