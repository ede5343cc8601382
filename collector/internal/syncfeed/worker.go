package syncfeed

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/wake"
)

var errFalse404 = errors.New("the list is answered with 404, and the CRD is not known to be absent: check any proxy before the API server")

// worker follows one kind. Kinds fail and recover alone.
type worker struct {
	kind   feed.Kind
	target kube.Target
	kube   *kube.Client
	key    *keys.Key
	log    zerolog.Logger
	// supervisor holds why the kind is not followed, or nil.
	supervisor retry.Supervisor
	// entries is the table that is being kept, or nil.
	entries atomic.Pointer[table]
}

func newWorker(config Config, kind feed.Kind) *worker {
	resource := schema.GroupVersionResource{Group: kind.Resource().Group, Version: "v1", Resource: string(kind)}
	if kind == feed.Generators {
		resource.Version = "v1alpha1"
	}
	w := &worker{
		kind: kind, target: kube.Target{Resource: resource}, kube: config.Kube, key: config.Key,
		log: config.Log.With().Str("kind", string(kind)).Logger(),
	}
	w.supervisor.MaxPause = 5 * time.Second
	w.supervisor.Log = func(err error) { w.log.Warn().Err(err).Msg("the sync feed cannot follow a kind; still trying") }
	w.supervisor.Set(errStarting)
	return w
}

func (w *worker) ready() error {
	err := w.supervisor.Err()
	// Annotations must work for a login that has no rights to generators.
	if w.kind == feed.Generators && (apierrors.IsForbidden(err) || errors.Is(err, errFalse404)) {
		return nil
	}
	return err
}

func (w *worker) version(ctx context.Context) (string, error) { return w.kube.Version(ctx, w.target) }

func (w *worker) run(ctx context.Context, entries *table) {
	w.entries.Store(entries)
	defer w.entries.Store(nil)
	_ = w.supervisor.Run(ctx, func(ctx context.Context) error { // No error is final.
		err := w.follow(ctx, entries)
		if kube.IsExpired(err) || w.notInstalled(err) {
			return retry.Expected(err)
		}
		return err
	})
}

func (w *worker) notInstalled(err error) bool {
	return w.kind == feed.Generators && apierrors.IsNotFound(err)
}

// follow makes the stream equal to a list, and keeps it so until something fails.
func (w *worker) follow(ctx context.Context, entries *table) error {
	// The stream is read first, so that the list is at least as new as anything true in it.
	if err := entries.load(ctx); err != nil {
		return err
	}
	listed := false
	finishList := func(version string) error {
		listed = true
		err := entries.markUnseenGone(ctx, version)
		if err == nil {
			w.supervisor.Set(nil)
		}
		return err
	}
	store := func(event kube.Event) error { return w.store(ctx, entries, event) }
	err := w.kube.ListAndWatch(ctx, w.target, kube.DefaultSilence, store, finishList)
	if listed || !w.notInstalled(err) {
		return err
	}
	// The API server answers for a missing CRD with a bare 404, just as a proxy might.
	isOwn := func(group *metav1.APIGroup) bool { return group.Name == w.target.Resource.Group }
	if groups, _, _, failure := w.kube.Discover(ctx); failure != nil || slices.ContainsFunc(groups, isOwn) {
		return errFalse404
	}
	// Without their CRD there are no generators, which is the same as an empty list.
	if err := finishList(""); err != nil {
		return err
	}
	w.awaitDefinition(ctx)
	return err
}

func (w *worker) awaitDefinition(ctx context.Context) {
	for wake.Sleep(ctx, checkInterval, nil) {
		if _, err := w.version(ctx); !w.notInstalled(err) {
			return
		}
	}
}

func (w *worker) store(ctx context.Context, entries *table, event kube.Event) error {
	entry, err := feed.Describe(w.kind, event.Object, w.key)
	if err != nil {
		// Only a generator stored under another schema can do this, and it must not hold up the rest.
		w.log.Warn().Err(err).Msg("an object is left out of the sync feed")
		return nil
	}
	entry.Gone = entry.Gone || event.Type == watch.Deleted
	return entries.put(ctx, entry)
}
