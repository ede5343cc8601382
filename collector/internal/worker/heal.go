package worker

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// searchTimeout bounds a search in the background. etcd keeps five minutes at least.
const searchTimeout = 3 * time.Minute

// pastKind is one kind's history on the API server, as a [heal.Cluster].
type pastKind struct {
	*Worker
	ctx    context.Context
	target kube.Target
	// mainEtcd is true if the kind's revisions are those of the other kinds.
	mainEtcd bool
	// background is true once the kind is being watched again.
	background bool
}

func (s *session) past(ctx context.Context) *pastKind {
	return &pastKind{Worker: s.Worker, ctx: ctx, target: s.target(s.watch.Namespace)}
}

func (s *session) heal(request tracker.Heal) tracker.Input {
	past := s.past(s.reads)
	from, to := heal.Revision(request.From), heal.Revision(request.To)
	var err error
	if request.From == "" {
		from, err = past.definedAt(to)
	}
	if err == nil && (from == 0 || from > to) {
		err = heal.ErrUnavailable
	}
	if err == nil {
		past.mainEtcd, err = s.sharesRevisions(past, request)
	}
	if heal.Final(err) {
		return tracker.Unhealed{Oldest: request.To, Err: err}
	}
	if err != nil {
		return s.failure(err)
	}
	for _, revision := range s.recent {
		past.Explain(revision)
	}
	step := s.Healer.lastStep(s.watch).Next(from, to)
	healing := heal.New(past, step)
	answer, err := healing.Answer(time.Now)
	if healing.FoundChanges() { // An idle kind is quickest in one step.
		s.Healer.setLastStep(s.watch, step)
	}
	healed, _ := answer.(tracker.Healed)
	if err = cmp.Or(err, s.addIntents(s.reads, healed.Events)); err != nil {
		return s.failure(fmt.Errorf("recover changes: %w", err))
	}
	if healed.ShortLived == tracker.StillSearching {
		go s.search(past, healing, healed.To)
	}
	return answer
}

func (s *session) search(past *pastKind, healing *heal.Healing, to string) {
	session := s.writer.Context()
	ctx, cancel := context.WithTimeout(session, searchTimeout)
	defer cancel()
	past.ctx, past.background = ctx, true
	searched := tracker.Searched{To: to}
	if s.Healer.awaitSearch(ctx, healing) == nil {
		searched = healing.Finish(time.Now)
		s.Healer.searches.Release(1)
	}
	if s.addIntents(ctx, searched.Events) != nil {
		searched.Complete = false
	}
	select {
	case s.searched <- searched:
	case <-session.Done():
	}
}

func (w *Worker) addIntents(ctx context.Context, events []tracker.Event) (err error) {
	for i := 0; i < len(events) && err == nil && !w.watch.OfNamespaces(); i++ {
		events[i].Intent, err = w.Gate.intent(ctx, events[i])
	}
	return err
}

// sharesRevisions reports whether the kind is in the cluster's main etcd. Aggregated APIs, and often Events, count
// their own revisions. It is if its version lies between two of a kind that surely is, asked before and after.
func (s *session) sharesRevisions(past *pastKind, request tracker.Heal) (bool, error) {
	if catalog.Follows(s.watch.Kind) {
		// The catalog's watch has explained their revisions to the other kinds, without recording them.
		return false, nil
	}
	if s.spec.Custom || request.From == "" {
		return true, nil
	}
	reference := namespacesTarget()
	if subjects.KubernetesNamespace(s.watch.Namespace) != "" {
		reference.Resource.Resource, reference.Namespace = "configmaps", s.watch.Namespace
	}
	var asked []string
	for _, target := range []kube.Target{reference, past.target, reference} {
		if err := s.Healer.admit(past.ctx, true); err != nil {
			return false, err
		}
		version, err := s.Kube.Version(past.ctx, target)
		if err != nil {
			return false, nil //nolint:nilerr // Without the others' help, the search is only longer.
		}
		asked = append(asked, version)
	}
	return versions.Reached(asked[1], asked[0]) && versions.Reached(asked[2], asked[1]), nil
}

// definedAt returns the revision at which the kind's CRD was created, by walking back from a later one.
func (p *pastKind) definedAt(revision uint64) (uint64, error) {
	const maxEdits = 20
	definitions := *p
	definitions.target = kube.Target{Resource: catalog.CRDs, MetadataOnly: true}
	var created uint64
	for range maxEdits {
		var written uint64
		err := definitions.List(heal.Query{Revision: revision, Name: p.watch.Kind.String()}, func(id manifest.Identity, _ []byte) {
			written = heal.Revision(id.ResourceVersion)
		})
		if apierrors.IsForbidden(err) || written > revision {
			break
		}
		if err != nil || written == 0 {
			return created, err
		}
		created, revision = written, written-1
	}
	return 0, heal.ErrUnavailable
}

// List implements [heal.Cluster]. In the background it outlasts a failure of the API server.
func (p *pastKind) List(q heal.Query, visit func(manifest.Identity, []byte)) error {
	for {
		err := p.listOnce(q, visit)
		if err == nil || !p.background || heal.Final(err) || apierrors.IsNotFound(err) || !wake.Sleep(p.ctx, time.Second, nil) {
			return err
		}
	}
}

func (p *pastKind) listOnce(q heal.Query, visit func(manifest.Identity, []byte)) error {
	if err := p.Healer.admit(p.ctx, !p.background); err != nil {
		return err
	}
	target := p.target
	target.Exact, target.Namespace = strconv.FormatUint(q.Revision, 10), cmp.Or(q.Namespace, target.Namespace)
	if q.Name == "" {
		target.MetadataOnly = true
	} else {
		target.FieldSelector = fields.OneTermEqualSelector("metadata.name", q.Name).String()
	}
	version, err := p.Kube.List(p.ctx, target, func(item []byte) error {
		id, err := manifest.Identify(item)
		visit(target.Place(id), item)
		return err
	})
	switch {
	case kube.IsExpired(err):
		return heal.ErrCompacted
	case err == nil && version != target.Exact, apierrors.IsBadRequest(err), apierrors.IsInvalid(err), apierrors.IsMethodNotSupported(err):
		return heal.ErrUnavailable
	case err != nil && !p.background && !kube.IsUnreachable(err) && p.ctx.Err() == nil && p.refusals.Add(1)%maxRefusals == 0:
		return fmt.Errorf("%w: %w", heal.ErrUnavailable, err)
	}
	return err
}

// Readable implements [heal.Cluster].
func (p *pastKind) Readable(revision uint64) error {
	if err := p.Healer.admit(p.ctx, true); err != nil {
		return err
	}
	target := p.target
	target.Exact = strconv.FormatUint(revision, 10)
	_, err := p.Kube.Version(p.ctx, target)
	if kube.IsExpired(err) {
		return heal.ErrCompacted
	}
	return err
}

// maxRefusals is how often healing is tried on a server that answers but fails, before the changes are given up.
const maxRefusals = 4

// Needed implements [heal.Cluster].
func (p *pastKind) Needed(namespace string) bool {
	state, known := p.Gate.state(namespace)
	return !known || !state.AwaitedUntil.IsZero() || p.Ledger.Recordings().Notes[namespace].State != ""
}

// Explained implements [heal.Cluster].
func (p *pastKind) Explained(revision uint64) bool {
	return p.mainEtcd && p.Healer.explainedByOther(revision, p.watch)
}

// Explain implements [heal.Cluster].
func (p *pastKind) Explain(revision uint64) {
	if p.mainEtcd {
		p.Healer.explain(revision, p.watch)
	}
}

// Reserve implements [heal.Cluster].
func (p *pastKind) Reserve(requests int) bool { return p.Healer.budget.AllowN(time.Now(), requests) }
