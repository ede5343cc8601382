package replicator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/generator"
	"github.com/decklog/decklog/replicator/internal/plan"
)

// reconcileGenerated generates a Secret if a generator asks for it, replicates it, and updates the generator's status.
func (r *Replicator) reconcileGenerated(ctx context.Context, ref plan.Ref, retry bool) error {
	prepared, prepareErr := r.generators.Prepare(ctx, ref.Namespace, ref.Name)
	if prepared.Again > 0 {
		r.fresh.AddAfter(ref, prepared.Again)
	}
	object, err := r.readPrepared(ctx, ref, prepared)
	if err != nil {
		return err
	}
	source := plan.NewSource(ref, object, r.rules)
	source.KeepCopies = prepared.KeepCopies
	steps, err := r.replicate(ctx, source, retry)
	if err != nil {
		return err
	}
	copies := countCopies(source, steps)
	if err := errors.Join(prepareErr, prepared.Finish(ctx, copies)); err != nil {
		return err
	}
	if copies.InSync < copies.Wanted && copies.Problem == "" {
		// Another reconciliation is writing the rest, and this one may have overwritten its count.
		return errPostponed
	}
	return nil
}

// readPrepared prefers the Secret that the generator just read or wrote.
// A second read could find the Secret stripped of its targets again.
func (r *Replicator) readPrepared(ctx context.Context, ref plan.Ref, prepared *generator.Pass) (*plan.Object, error) {
	if prepared.Secret != nil {
		return apiclient.FromAPI(prepared.Secret)
	}
	return r.local.Get(ctx, ref)
}

func countCopies(source *plan.Source, steps []plan.Step) generator.Copies {
	var copies generator.Copies
	for _, step := range steps {
		if step.Wanted {
			copies.Wanted++
		}
		if step.Wanted && step.Action == plan.Keep {
			copies.InSync++
		}
	}
	var problems []string
	for _, notice := range slices.Concat(source.Notices, summarise(steps)) {
		if notice.Reason != plan.ReasonSelectorRead && notice.Reason != plan.ReasonLeftAlone {
			problems = append(problems, notice.Message)
		}
	}
	slices.Sort(problems)
	copies.Problem = strings.Join(problems, ". Also ")
	return copies
}

func (v *view) isGenerated(ref plan.Ref) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, g := range v.generators[ref.Namespace] {
		if ref.Kind == feed.Secrets && g.Generator.Secret == ref.Name {
			return true
		}
	}
	return false
}

// affectedGenerated returns the Secrets whose generators should run again because of an entry.
func (v *view) affectedGenerated(entry *feed.Entry) []plan.Ref {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var secrets []plan.Ref
	for _, name := range generator.Affected(entry, slices.Collect(maps.Values(v.generators[entry.Namespace]))) {
		if ref := (plan.Ref{Kind: feed.Secrets, Namespace: entry.Namespace, Name: name}); ref.Valid() {
			secrets = append(secrets, ref)
		}
	}
	return secrets
}

// sweepGenerators returns every generator's Secret, and drops the tombstones. The caller holds the lock.
func (v *view) sweepGenerators() []plan.Ref {
	var secrets []plan.Ref
	for namespace, generators := range v.generators {
		for name, g := range generators {
			if ref := (plan.Ref{Kind: feed.Secrets, Namespace: namespace, Name: g.Generator.Secret}); ref.Valid() {
				secrets = append(secrets, ref)
			}
			if g.Gone {
				delete(generators, name)
			}
		}
		if len(generators) == 0 {
			delete(v.generators, namespace)
		}
	}
	return secrets
}
