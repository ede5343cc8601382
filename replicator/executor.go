package replicator

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

const (
	// parallelWrites holds for a large source, and twice as many for one of up to smallSource bytes.
	parallelWrites, smallSource = 16, 64 << 10
	// maxRaces is how often in a row a place is planned again because someone else wrote first.
	maxRaces = 5
	// pageBytes is about how much of a list of copies is in memory at once.
	pageBytes = 2 << 20
	// slowAfter is how long a reconciliation waits for one copy.
	slowAfter = time.Second
	// slowWriteBytes bounds the writes that go on without it. Each counts with its size and slowWriteOverhead.
	slowWriteBytes, slowWriteOverhead = 8 << 20, 64 << 10
)

// target is a copy to check, in a namespace that was just read.
type target struct {
	namespace policy.Namespace
	place     plan.Ref
	// occupied is unset if the place is probably empty. It is then not read: creating is its own check.
	occupied bool
	tampered bool
	// pullerUID is set if the feed shows an object there that pulls.
	pullerUID string
}

// result is the step that was carried out, or a Skip that says why none was.
type result struct {
	plan.Step
	// resourceVersion is the copy's, if it is now as it should be.
	resourceVersion string
	restored        bool
}

// executor plans against live objects and writes, for one reading of one source.
type executor struct {
	// home holds the source, and cluster the copies.
	home, cluster *apiclient.Cluster
	source        *plan.Source
	view          *view
	superseded    atomic.Bool
	// detach, if set, is offered each copy that is slow. If it returns a function, that gets the outcome instead of run.
	detach func(place plan.Ref) func(result, error)

	// namesakes are read once, when a copy that names no source is to be adopted.
	namesakes struct {
		sync.Once
		objects []*plan.Object
		err     error
	}
}

func (r *Replicator) newExecutor(cluster *apiclient.Cluster, source *plan.Source) *executor {
	return &executor{home: r.local, cluster: cluster, source: source, view: r.view}
}

// run serves the targets in parallel, each failing alone. Detached ones have no result, and after an error others too.
func (e *executor) run(ctx context.Context, targets []target) ([]result, error) {
	var (
		group   errgroup.Group
		mu      sync.Mutex
		results = make([]result, 0, len(targets))
	)
	group.SetLimit(parallelWrites)
	if sizeOf(e.source.Object) <= smallSource {
		group.SetLimit(2 * parallelWrites)
	}
	start := func(t target, existing *plan.Object) {
		group.Go(func() error {
			outcome, detached, err := e.serveOrDetach(ctx, t, existing)
			if err == nil && !detached {
				mu.Lock()
				defer mu.Unlock()
				results = append(results, outcome)
			}
			return err
		})
	}

	toRead := map[string]map[string]target{}
	for _, t := range targets {
		if !t.occupied {
			start(t, nil)
		} else {
			put(toRead, t.place.Name, t.place.Namespace, t)
		}
	}
	for name, waiting := range toRead {
		if len(waiting) > fewReads {
			// What the list misses, also by failing, is read singly below.
			_ = e.cluster.Each(ctx, apiclient.Query{Kind: e.source.Kind, Name: name, PageSize: e.pageSize()}, func(existing *plan.Object) {
				if t, ok := waiting[existing.Namespace]; ok {
					delete(waiting, existing.Namespace)
					t.occupied = false
					start(t, existing)
				}
			})
		}
		for _, t := range waiting {
			start(t, nil)
		}
	}
	err := group.Wait()
	return results, err
}

func (e *executor) pageSize() int {
	if e.source.Object == nil {
		return 50
	}
	return max(pageBytes/sizeOf(e.source.Object), parallelWrites)
}

// sizeOf estimates the bytes of an object, which may be nil.
func sizeOf(object *plan.Object) int {
	size := 2 << 10
	if object == nil {
		return size
	}
	for _, values := range []map[string]string{object.Data, object.BinaryData, object.Annotations} {
		for _, value := range values {
			size += len(value)
		}
	}
	return size
}

// serveOrDetach is serve, except that it stops waiting for a slow copy, so that one that hangs holds up no other.
func (e *executor) serveOrDetach(ctx context.Context, t target, existing *plan.Object) (_ result, detached bool, _ error) {
	var (
		outcome result
		err     error
		served  = make(chan struct{})
	)
	go func() {
		defer close(served)
		outcome, err = e.serve(ctx, t, existing)
		// Results outlive the listed pages, and must hold no Secret value.
		outcome.Existing, outcome.Copy = nil, nil
	}()
	for {
		select {
		case <-served:
			return outcome, false, err
		case <-time.After(slowAfter):
		}
		if e.detach == nil {
			continue
		}
		if finish := e.detach(t.place); finish != nil {
			go func() {
				<-served
				finish(outcome, err)
			}()
			return result{}, true, nil
		}
	}
}

// serve brings one copy up to date. Its errors concern the whole source; a copy's own failure is in the result.
func (e *executor) serve(ctx context.Context, t target, existing *plan.Object) (result, error) {
	step := plan.Step{Place: t.place, Pull: t.pullerUID != "", PullerUID: t.pullerUID}
	step.Wanted = step.Pull || e.source.Targets(t.namespace)
	var err error
	for race := 0; race < maxRaces; race++ {
		if e.superseded.Load() {
			return result{}, errPostponed
		}
		if t.occupied || race > 0 {
			if existing, err = e.cluster.Get(ctx, t.place); err != nil {
				break
			}
		}
		step = e.source.Step(t.namespace, t.place, existing)
		if step.Unproven {
			e.namesakes.Do(func() { e.namesakes.objects, e.namesakes.err = e.home.MittwaldSources(ctx, e.source.Ref) })
			if err = e.namesakes.err; err != nil {
				break
			}
			step = e.source.Confirm(step, t.namespace, e.namesakes.objects)
		}
		if step.Action == plan.Keep {
			return result{Step: step, resourceVersion: existing.ResourceVersion}, nil
		}
		if !step.Action.Writes() {
			return result{Step: step}, nil
		}
		// A wide fan-out takes seconds, and must not carry on to namespaces that the source has since dropped.
		if step.Recheck || e.view.asksOtherwise(e.source.Object) {
			if err := e.confirmSource(ctx); err != nil {
				return result{}, err
			}
		}
		var version string
		if version, err = e.write(ctx, step); err == nil {
			restored := step.Wanted && step.Action != plan.Adopt && (t.tampered || step.Tampered)
			return result{Step: step, resourceVersion: version, restored: restored}, nil
		}
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return result{Step: plan.Step{Place: t.place}}, nil
		}
		// Admission runs first, so a full quota or a webhook can hide that the object is already there.
		if unread := race == 0 && existing == nil && !t.occupied; !lostRace(err) && (!unread || !apierrors.IsForbidden(err)) {
			break
		}
	}
	step.Action, step.Notice = plan.Skip, plan.Notice{Reason: plan.ReasonFailed, Message: clip(err.Error(), 400) + "; it is tried again"}
	return result{Step: step}, ctx.Err()
}

func lostRace(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apiclient.IsAbsent(err)
}

// confirmSource reads the source again, later than the copy. If it is unchanged, nobody can have written from a newer one.
func (e *executor) confirmSource(ctx context.Context) error {
	current, err := e.home.Get(ctx, e.source.Ref)
	if err != nil {
		return fmt.Errorf("read the source again: %w", err)
	}
	if current.Version() != e.source.Object.Version() {
		e.superseded.Store(true)
		return errPostponed
	}
	return nil
}

func (e *executor) write(ctx context.Context, step plan.Step) (resourceVersion string, err error) {
	if step.Action == plan.Delete || step.Action == plan.Replace {
		if err := e.cluster.Delete(ctx, step.Existing); err != nil || step.Action == plan.Delete {
			return "", err
		}
	}
	return e.cluster.Write(ctx, step.Copy.Stamped(time.Now()))
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-3], "") + "..."
}
