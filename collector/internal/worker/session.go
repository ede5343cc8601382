package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	reasonExpired  = "the API server no longer had the kind's history (410 Gone)"
	reasonRestored = "the cluster's resourceVersions ran backwards, as after an etcd restore"
)

// session is a worker's life from reading its cursor until a write fails. It
// rides out failures of the API server. Its plain fields belong to one goroutine.
type session struct {
	*Worker
	writer  *journal.Writer
	cleaner *manifest.Cleaner
	// fresh is true until a kind that had no cursor has a position.
	fresh bool
	// broken, if set, says why the watch cannot be resumed.
	broken string
	// mustList is true until every recorded namespace has been compared with a list.
	mustList bool
	// interrupted is true when changes may have waited unseen.
	interrupted bool
	// silent is true after a watch said nothing for too long, until a new one has proved to work.
	silent bool
	// watchedAt is when this round's long watch began.
	watchedAt time.Time
	// late declares the delay of the changes up to lateUntil.
	late      func(context.Context) error
	lateUntil string
	// recheck is when to compare again after a gap, for records that a former owner wrote late.
	recheck time.Time
	// gapTurn is the ledger's turn at the last gap, which covers the recordings that had begun to stop by then.
	gapTurn uint64
	// lagged declares a gap if the watch delivers a change up to presumed after all.
	lagged   func(context.Context) error
	presumed string
	// reached is a version that the cluster is known to have reached.
	reached atomic.Pointer[string]

	mu sync.Mutex
	at progress
	// milestone becomes at.Seen once the watch gets there.
	milestone milestone

	saving      sync.Mutex
	saved       progress
	savedAt     time.Time
	savedWrites uint64
}

// milestone is a version that includes every change made before a time.
type milestone struct {
	version string
	time    time.Time
}

// fail ends the session because a write failed.
func (s *session) fail(err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.writer.Fail(err)
	}
	return err
}

func (s *session) target(namespace string) kube.Target {
	spec := s.spec.Load()
	return kube.Target{Resource: schema.GroupVersionResource{Group: spec.Group, Version: spec.Version, Resource: spec.Resource}, Namespace: namespace}
}

// follow repeats rounds until ctx ends.
func (s *session) follow(ctx context.Context) {
	restored := s.restored.Next()
	for failures := 0; ctx.Err() == nil; {
		respec := s.respec.Next()
		s.watchedAt = time.Time{}
		select {
		case <-restored:
			if restored = s.restored.Next(); time.Until(s.recheck) <= 0 {
				s.broken = reasonRestored
			}
		default:
		}
		err := s.round(ctx, respec, restored)
		if err == nil || !s.watchedAt.IsZero() && time.Since(s.watchedAt) > 5*time.Second {
			failures = 0
		}
		if err == nil || ctx.Err() != nil || s.writer.Context().Err() != nil {
			continue
		}
		s.interrupted = true
		wake.Sleep(ctx, s.explain(ctx, err, failures), respec)
		failures++
	}
}

// explain is the one place that turns a failed round into a report and a pause.
func (s *session) explain(ctx context.Context, err error, failures int) (pause time.Duration) {
	s.log.Debug().Err(err).Msg("the watch will be opened again")
	if kube.IsUnreachable(err) {
		s.Report(s.watch, err)
		return wake.Backoff(failures, 2*time.Second)
	}
	if !s.recovering {
		s.Report(s.watch, nil)
	}
	if kube.IsExpired(err) && !errors.As(err, new(listError)) {
		s.broken = reasonExpired
	}
	if apierrors.IsNotFound(err) {
		if s.spec.Load().Gone {
			if err = s.retire(ctx); err == nil {
				s.settled.Store(true)
				return time.Hour
			}
		} else if failures < 4 {
			s.Catalog.Refresh()
		}
	}
	// A few failures in a row are part of any API server restart.
	if ctx.Err() == nil && (failures >= 4 || apierrors.IsForbidden(err)) && s.fail(s.setState(ctx, record.Failing, err.Error())) == nil {
		s.settled.Store(true)
	}
	return wake.Backoff(failures, 10*time.Second)
}

// round connects, brings the log level with the recorded namespaces, and watches until there is something else to do.
func (s *session) round(ctx context.Context, respec, restored <-chan struct{}) error {
	turned := s.Ledger.Turned.Next()
	s.cleaner = manifest.NewCleaner(s.spec.Load().Policy)
	present, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if s.forNamespaces() {
		turned, err = nil, s.alignNamespaces(ctx)
	} else {
		err = s.align(ctx)
	}
	if err == nil && (s.recovering || s.failing || s.silent) {
		err = s.prove(ctx, present)
	}
	if err != nil {
		return err
	}
	if err := s.fail(s.setState(ctx, record.Covered, "")); err != nil {
		return err
	}
	s.recovering, s.silent, s.watchedAt = false, false, time.Now()
	s.Report(s.watch, nil)
	s.settled.Store(true)

	watching, stop := context.WithDeadline(ctx, s.nextComparison())
	defer stop()
	go func() {
		select {
		case <-turned:
			// Namespaces often opt in by the hundred, and one list can serve them all.
			wake.Sleep(watching, 20*time.Millisecond, nil)
		case <-respec:
		case <-restored:
		case <-watching.Done():
		}
		stop()
	}()
	_, err = s.read(watching, longWatch, "")
	if s.silent = errors.Is(err, kube.ErrHung); s.silent {
		// Kinds without bookmarks fall silent whenever they are idle, so this is no failure yet.
		s.interrupted = true
	} else if watching.Err() == nil {
		return err
	}
	return nil
}

// prove returns nil once a watch has worked and its backlog is in the log, so that a kind does not flap between states.
func (s *session) prove(ctx context.Context, present string) error {
	events, err := s.read(ctx, shortWatch, present)
	if err == nil && events > 0 {
		err = s.catchUp(ctx, present)
	}
	if err != nil {
		return err
	}
	if s.watch.Kind == (subjects.Kind{Resource: "events"}) {
		// Events come straight from etcd, with no cache that could lag and no
		// bookmarks. Left where it is, an idle position would be compacted away.
		s.advance(func(p *progress) {
			if kube.After(present, p.Version) {
				p.Version = present
			}
		})
	}
	if !s.recovering {
		return nil
	}
	return s.checkpoint()
}

// connect returns the kind's present version, and leaves the session with a position to watch from.
func (s *session) connect(ctx context.Context) (present string, err error) {
	asked, turn := time.Now(), s.Ledger.Turn()
	if present, err = s.presentVersion(ctx); err != nil {
		return "", err
	}
	at := s.progress()
	if kube.After(at.Version, present) {
		return "", s.fail(s.newEpoch())
	}
	interval := record.Interval{Kind: at.Kind, From: s.unseenSince(at), To: time.Now(), FromVersion: at.Version, ToVersion: present, Reason: s.broken}
	interrupted := s.interrupted
	s.interrupted = false
	if !s.fresh && s.broken == "" {
		if interrupted {
			interval.Reason = "the collector was not watching, and has replayed what happened"
			s.late, s.lateUntil = s.declareOnce(record.Delayed, interval), present
		}
		return present, nil
	}
	if s.fresh {
		interval.Reason = "the kind was not watched yet"
	}
	// On a first start nothing was promised yet, so nothing is missing.
	if !interval.From.IsZero() {
		if err := s.fail(s.declare(ctx, record.Gap, interval)); err != nil {
			return "", err
		}
		s.recheck = time.Now().Add(time.Minute)
	}
	s.advance(func(p *progress) { p.Version, p.Seen, p.Compared, p.provisional = present, asked, asked, true })
	s.fresh, s.broken, s.late, s.mustList, s.gapTurn = false, "", nil, true, turn
	return present, nil
}

// unseenSince returns when changes that were promised may have begun to go unseen, or the zero time if none were promised.
func (s *session) unseenSince(at progress) time.Time {
	since := at.Seen
	if since.IsZero() {
		notes, _ := s.Ledger.Recordings(s.watch.Namespace)
		for _, note := range notes {
			since = minTime(since, note.From)
		}
	}
	// Nothing can have happened to a kind before it was defined, unless it replaced one that was being watched.
	if created := s.spec.Load().Created; at.Version == "" && !since.IsZero() && created.After(since) && created.Before(time.Now()) {
		return created
	}
	return since
}

func (s *session) presentVersion(ctx context.Context) (string, error) {
	asked := time.Now()
	present, err := s.Kube.Version(ctx, s.target(s.watch.Namespace))
	if err != nil {
		return "", err
	}
	if present == "" {
		return "", errors.New("its lists carry no resourceVersion, so it cannot be watched reliably; leave it out with --exclude")
	}
	s.reached.Store(&present)
	s.advance(func(p *progress) {
		// One that the watch has yet to reach is kept, or a long backlog would reach none.
		if !s.milestone.time.After(p.Seen) {
			s.milestone = milestone{present, asked}
		}
	})
	return present, nil
}

// confirm checks that the cluster has reached a version that the log holds.
func (s *session) confirm(ctx context.Context, version string) error {
	if reached := s.reached.Load(); reached != nil && kube.Reached(*reached, version) {
		return nil
	}
	present, err := s.presentVersion(ctx)
	if err == nil && kube.After(version, present) {
		return s.newEpoch()
	}
	return err
}

func (s *session) newEpoch() error {
	s.log.Warn().Msg("resourceVersions ran backwards, so a new epoch begins; restore etcd with --bump-revision and --mark-compacted to avoid this")
	// Only the core group is surely kept in etcd; an aggregated API may simply have restarted.
	if s.watch.Kind.Group == "" {
		s.restored.Fire()
	}
	return journal.NewerEpochError{Epoch: s.writer.Epoch + 1}
}

func (w *Worker) declare(ctx context.Context, t record.Type, interval record.Interval) error {
	if err := w.Store.Declare(ctx, t, interval); err != nil {
		return fmt.Errorf("declare a %s: %w", t, err)
	}
	if t == record.Gap {
		w.log.Warn().Time("from", interval.From).Str("reason", interval.Reason).Msg("declared a gap: changes may be missing")
	}
	return nil
}

// declareOnce returns a declaration that is written only if a record turns out to need it.
func (w *Worker) declareOnce(t record.Type, interval record.Interval) func(context.Context) error {
	var once sync.Once
	var err error
	return func(ctx context.Context) error {
		once.Do(func() {
			interval.To = time.Now()
			err = w.declare(ctx, t, interval)
		})
		return err
	}
}
