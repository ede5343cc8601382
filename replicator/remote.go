package replicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// remote is a context of another cluster. It has no feed, so its copies are
// read whenever their source changes and at each sweep. It has a queue of its
// own, so that it holds up nothing when it cannot be reached.
type remote struct {
	Context
	name    string
	cluster *apiclient.Cluster
	queue   *queue
	// sweeps holds at most the zero Ref, which asks for a list of all copies there.
	sweeps *queue

	mu sync.Mutex
	// copies holds where each source is known to have copies there.
	copies map[plan.Ref]map[plan.Ref]bool
}

func newRemotes(contexts map[string]Context) (map[string]*remote, error) {
	remotes := map[string]*remote{}
	for name, c := range contexts {
		cluster, err := apiclient.New(c.Kube)
		if err != nil {
			return nil, fmt.Errorf("context %q: %w", name, err)
		}
		remotes[name] = &remote{Context: c, name: name, cluster: cluster, copies: map[plan.Ref]map[plan.Ref]bool{}}
	}
	return remotes, nil
}

func unknownContexts(source *plan.Source, remotes map[string]*remote) []plan.Notice {
	if source.Policy == nil {
		return nil
	}
	unknown := slices.DeleteFunc(slices.Clone(source.Policy.Contexts), func(name string) bool { return remotes[name] != nil })
	if len(unknown) == 0 {
		return nil
	}
	return []plan.Notice{{Reason: plan.ReasonUnknownContext,
		Message: fmt.Sprintf("%s names %q, which the replicator's --kubeconfig-file lacks: correct the name or add the context",
			policy.KubedContexts, clip(policy.Enumerate(unknown), 200))}}
}

func (m *remote) namespaceFor(source plan.Ref) string { return cmp.Or(m.Namespace, source.Namespace) }

func (m *remote) known(source plan.Ref) []plan.Ref {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.copies[source]))
}

func (m *remote) remember(source, place plan.Ref, present bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if present {
		put(m.copies, source, place, true)
	} else {
		drop(m.copies, source, place)
	}
}

// queueRemote queues a source for the contexts where it has, or should have, a copy.
func (r *Replicator) queueRemote(source plan.Ref) {
	for name, remote := range r.remotes {
		if slices.Contains(r.view.listedContexts(source), name) || len(remote.known(source)) > 0 {
			remote.queue.Add(source)
		}
	}
}

func (r *Replicator) runRemote(ctx context.Context, m *remote) {
	var identity string
	// checkAPIServer reports a failure, and none is final.
	_ = (&retry.Supervisor{MaxPause: longestPause}).Run(ctx, func(ctx context.Context) (err error) {
		identity, err = r.local.Identity(ctx)
		return err
	})
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		m.queue.run(ctx, 2, func(ctx context.Context, source plan.Ref) error { return r.reconcileRemote(ctx, m, identity, source) })
	})
	m.sweeps.run(ctx, 1, func(ctx context.Context, _ plan.Ref) error {
		sources, err := m.findCopies(ctx, identity)
		for _, source := range sources {
			m.queue.Add(source)
		}
		if err != nil && ctx.Err() == nil {
			r.log.Warn().Err(err).Str("context", m.name).
				Msg("cannot list copies, so those of sources deleted during downtime stay until a later sweep")
		}
		return nil
	})
}

// findCopies lists what this cluster has put there, and returns the sources.
func (m *remote) findCopies(ctx context.Context, identity string) (sources []plan.Ref, failures error) {
	for _, kind := range []feed.Kind{feed.Secrets, feed.ConfigMaps} {
		query := apiclient.Query{Kind: kind, Namespace: m.Namespace, Label: feed.CopyLabel + "=true", PageSize: 50}
		failures = errors.Join(failures, m.cluster.Each(ctx, query, func(object *plan.Object) {
			if source, ok := object.SourceIn(identity); ok && object.Namespace == m.namespaceFor(source) {
				sources = append(sources, source)
				m.remember(source, object.Ref, true)
			}
		}))
	}
	return sources, failures
}

// targets returns the source as the context sees it, and the copies to check there.
func (m *remote) targets(
	ctx context.Context, source *plan.Source, identity string, remotes map[string]*remote, rules *policy.Rules,
) (*plan.Source, []target, error) {
	name := m.namespaceFor(source.Ref)
	// Two contexts can mean one place, and the unlisted one must not delete the other's copy.
	listed := source.Policy != nil && slices.ContainsFunc(source.Policy.Contexts, func(context string) bool {
		other := remotes[context]
		return other != nil && other.Kube.Host == m.Kube.Host && other.namespaceFor(source.Ref) == name
	})
	namespace := policy.Namespace{Name: name}
	if listed {
		read, exists, err := m.cluster.Namespace(ctx, name)
		switch {
		case apierrors.IsForbidden(err) && rules.Sources != nil:
			// A login made for kubed cannot read namespaces, and the operator has named the senders.
		case apierrors.IsForbidden(err):
			return nil, nil, fmt.Errorf("%w; allow that, or name %s in --source-namespaces", err, source.Namespace)
		case err != nil:
			return nil, nil, err
		case !exists || read.Terminating:
			return nil, nil, fmt.Errorf("there is no namespace %s: create it, or give the context another", name)
		default:
			namespace = read
		}
	}
	namespace.Remote = true
	var targets []target
	for _, place := range source.Places(nil, append(m.known(source.Ref), source.Place(name))) {
		targets = append(targets, target{namespace: namespace, place: place, occupied: true})
	}
	return source.ForRemote(identity, listed), targets, nil
}

// reconcileRemote brings a source's copy in a context up to date.
func (r *Replicator) reconcileRemote(ctx context.Context, m *remote, identity string, ref plan.Ref) error {
	object, err := r.local.Get(ctx, ref)
	if err != nil {
		return r.logFailure(ctx, ref, err)
	}
	home := plan.NewSource(ref, object, r.rules)
	source, targets, err := m.targets(ctx, home, identity, r.remotes, r.rules)
	if err != nil {
		r.events.post(home, m.name, []plan.Notice{{Reason: plan.ReasonFailed, Message: err.Error() + "; it is tried again"}})
		return err
	}
	results, err := r.newExecutor(m.cluster, source).run(ctx, targets)
	var steps []plan.Step
	for _, result := range results {
		steps = append(steps, result.Step)
		if result.Reason == plan.ReasonFailed || result.Reason == plan.ReasonConflict {
			err = errPostponed
		} else {
			m.remember(ref, result.Place, result.Wanted)
		}
	}
	r.report(source, m.name, summarise(steps), results)
	return r.logFailure(ctx, ref, err)
}
