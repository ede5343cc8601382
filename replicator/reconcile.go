package replicator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/generator"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// fewReads is how many objects are read one by one. For more, one list is cheaper.
const fewReads = 8

// errPostponed asks for the source to be reconciled again, and is not logged.
var errPostponed = errors.New("the source or the view is changing")

func (r *Replicator) reconcileAll(ctx context.Context, source plan.Ref) error {
	return r.logFailure(ctx, source, r.reconcile(ctx, source, false))
}

func (r *Replicator) reconcileFailed(ctx context.Context, source plan.Ref) error {
	return r.logFailure(ctx, source, r.reconcile(ctx, source, true))
}

func (r *Replicator) logFailure(ctx context.Context, source plan.Ref, err error) error {
	if err != nil && !errors.Is(err, errPostponed) && ctx.Err() == nil {
		r.log.Warn().Err(err).Str("kind", source.KindName()).Stringer("source", source).Msg("cannot replicate; trying again")
	}
	return err
}

// reconcile brings one source's copies up to date. With retry, it checks only those that failed before.
func (r *Replicator) reconcile(ctx context.Context, ref plan.Ref, retry bool) error {
	if r.view.isGenerated(ref) {
		return r.reconcileGenerated(ctx, ref, retry)
	}
	object, err := r.local.Get(ctx, ref)
	if err != nil {
		return err
	}
	if object == nil && ref.Kind == feed.Secrets {
		// Only the API server can say that no generator will bring it back.
		return r.reconcileGenerated(ctx, ref, retry)
	}
	r.unreadGenerators.Delete(ref)
	_, err = r.replicate(ctx, plan.NewSource(ref, object, r.rules), retry)
	return err
}

// reconcileGenerated generates a Secret if a generator asks for it, replicates it, and updates the generator's status.
func (r *Replicator) reconcileGenerated(ctx context.Context, ref plan.Ref, retry bool) error {
	prepared, prepareErr := r.generators.Prepare(ctx, ref.Namespace, ref.Name)
	if prepared.Again > 0 {
		r.fresh.AddAfter(ref, prepared.Again)
	}
	var object *plan.Object
	var err error
	if prepared.Secret != nil {
		// A second read could find the Secret stripped of its targets again.
		object, err = apiclient.FromAPI(prepared.Secret)
	} else {
		object, err = r.local.Get(ctx, ref)
	}
	if err != nil {
		return err
	}
	source := plan.NewSource(ref, object, r.rules)
	source.KeepCopies = prepared.KeepCopies
	if prepared.Unread != nil {
		return r.replicateWithoutGenerators(ctx, source, prepared.Unread, retry)
	}
	r.unreadGenerators.Delete(ref)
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

// replicateWithoutGenerators serves a Secret while generators cannot be listed. If the feed or
// the copies show that one made it, nothing is deleted for its absence, and it is tried again.
func (r *Replicator) replicateWithoutGenerators(ctx context.Context, source *plan.Source, cause error, retry bool) error {
	notice := plan.Notice{Reason: plan.ReasonGenerator, Message: fmt.Sprintf(
		"the Secret is not generated and its copies stay as they are, because generators cannot be listed: %s; "+
			"let the replicator list secretgenerators.decklog.io", clip(cause.Error(), 400))}
	generators := r.view.generatorsOf(source.Ref)
	source.GeneratorsUnread, source.KeepCopies = notice.Message, len(generators) > 0
	steps, err := r.replicate(ctx, source, retry)
	if err != nil {
		return err
	}
	if generators == nil && !slices.ContainsFunc(steps, func(step plan.Step) bool { return step.Reason == plan.ReasonGenerator }) {
		r.unreadGenerators.Delete(source.Ref)
		return nil
	}
	r.unreadGenerators.Store(source.Ref, true)
	for _, g := range generators {
		r.events.post(source, "", []plan.Notice{notice})
		about := subject{apiVersion: v1alpha1.APIVersion, kind: v1alpha1.Kind, namespace: g.Namespace, name: g.Name, uid: g.UID}
		r.events.postOn(about, "", notice)
	}
	return errPostponed
}

func countCopies(source *plan.Source, steps []plan.Step) generator.Copies {
	var copies generator.Copies
	// Whoever pulls must not be able to make the generator look broken.
	steps = slices.DeleteFunc(slices.Clone(steps), func(step plan.Step) bool { return step.Pull })
	for i, step := range steps {
		if step.Wanted {
			copies.Wanted++
		}
		if step.Wanted && step.Action == plan.Keep {
			copies.InSync++
			steps[i].Notice = plan.Notice{}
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

// replicate brings a source's copies in this cluster into line, and returns how each place now stands.
func (r *Replicator) replicate(ctx context.Context, source *plan.Source, retry bool) ([]plan.Step, error) {
	_, hadBadMessage := r.badMessages.LoadAndDelete(source.Ref)
	if hadBadMessage {
		r.events.post(source, "", []plan.Notice{{Reason: plan.ReasonBadMessage,
			Message: "the sync feed had a message about this object that no collector wrote, and it was ignored: let only collectors publish to " +
				r.feed.All()}})
	}
	predictions, loaded := r.view.predict(source)
	if !loaded {
		return nil, errPostponed
	}
	steps, toCheck, awaitsFeed := r.attempts.triage(source, predictions, retry, time.Now())
	if awaitsFeed {
		// A copy that came and went while no collector ran causes no message.
		r.fresh.AddAfter(source.Ref, trustWriteFor)
	}
	hinting := !retry && r.view.mayHint(source)
	namespaces, err := r.readNamespaces(ctx, toCheck, hinting)
	if err != nil {
		return nil, fmt.Errorf("read namespaces: %w", err)
	}
	targets := make([]target, len(toCheck))
	for i, g := range toCheck {
		namespace, exists := namespaces[g.Place.Namespace]
		namespace.Terminating = namespace.Terminating || !exists
		targets[i] = target{namespace: namespace, place: g.Place, occupied: retry || g.Existing != nil, tampered: g.tampered}
		targets[i].pullerUID = g.PullerUID
	}
	writer := r.newExecutor(r.local, source)
	writer.detach = func(place plan.Ref) func(result, error) { return r.detach(source, place) }
	results, err := writer.run(ctx, targets)
	if err != nil && retry {
		// Failures that are still due wait for this queue's backoff.
		return nil, err
	}
	if due := r.attempts.record(source, results, time.Now()); !due.IsZero() {
		r.retries.AddAfter(source.Ref, time.Until(due))
	}
	steps = slices.Grow(steps, len(results))
	for _, result := range results {
		if result.resourceVersion != "" {
			result.Action = plan.Keep
		}
		steps = append(steps, result.Step)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}

	notices := slices.Concat(source.Notices, unknownContexts(source, r.remotes), summarise(steps))
	if hinting {
		notices = append(notices, source.Hints(namespaces)...)
	}
	r.report(source, "", notices, results)
	for _, step := range steps {
		if step.Pull && step.Reason != "" {
			r.events.postOn(pullerOf(step), "", step.Notice)
		}
	}
	return steps, err
}

// detach lets a slow write go on by itself, and returns what takes its outcome. It returns nil if too many do already.
func (r *Replicator) detach(source *plan.Source, place plan.Ref) func(result, error) {
	weight := int64(sizeOf(source.Object) + slowWriteOverhead)
	if !r.slowWrites.TryAcquire(weight) {
		return nil
	}
	r.attempts.setSlow(source.Ref, place, true)
	return func(outcome result, err error) {
		defer r.slowWrites.Release(weight)
		if err == nil {
			r.attempts.record(source, []result{outcome}, time.Now())
			r.report(source, "", summarise([]plan.Step{outcome.Step}), []result{outcome})
		}
		r.attempts.setSlow(source.Ref, place, false)
		// The source may have changed meanwhile, and a failure needs its retry.
		r.fresh.Add(source.Ref)
	}
}

// readNamespaces reads the namespaces of the copies to check, or all of them.
// Consent to receive a copy is never taken from the feed, which may be stale or forged.
func (r *Replicator) readNamespaces(ctx context.Context, toCheck []prediction, all bool) (map[string]policy.Namespace, error) {
	if all || len(toCheck) > fewReads {
		return r.local.Namespaces(ctx)
	}
	namespaces := map[string]policy.Namespace{}
	for _, g := range toCheck {
		namespace, exists, err := r.local.Namespace(ctx, g.Place.Namespace)
		if err != nil {
			return nil, err
		}
		if exists {
			namespaces[namespace.Name] = namespace
		}
	}
	return namespaces, nil
}

// summarise makes one notice of all the steps that have the same reason and message.
// A refused pull is left out: it is the concern of whoever asked, who need have no rights at the source.
func summarise(steps []plan.Step) []plan.Notice {
	groups := map[plan.Notice][]string{}
	for _, step := range steps {
		if step.Reason != "" && (step.Wanted || !step.Pull) {
			groups[step.Notice] = append(groups[step.Notice], step.Place.Namespace)
		}
	}
	notices := slices.Collect(maps.Keys(groups))
	for i, notice := range notices {
		notices[i].Message = "in " + policy.Enumerate(slices.Sorted(slices.Values(groups[notice]))) + ": " + notice.Message
	}
	return notices
}

// report puts the outcome of a reconciliation in Events, the log and metrics. kubeContext is empty for this cluster.
func (r *Replicator) report(source *plan.Source, kubeContext string, notices []plan.Notice, results []result) {
	written := map[plan.Action][]string{}
	var restored []string
	for _, result := range results {
		if result.Action.Writes() {
			written[result.Action] = append(written[result.Action], result.Place.Namespace)
		}
		if result.restored {
			restored = append(restored, result.Place.Namespace)
		}
		if result.restored && result.Pull {
			r.events.postOn(pullerOf(result.Step), "", plan.Notice{Reason: plan.ReasonRestored,
				Message: "the data was changed, and is that of " + source.String() + " again; make changes there"})
		}
	}
	for action, namespaces := range written {
		slices.Sort(namespaces)
		r.metrics.writes.WithLabelValues(string(action)).Add(float64(len(namespaces)))
		line := r.log.Info().Str("kind", source.KindName()).Stringer("source", source.Ref)
		if kubeContext != "" {
			line = line.Str("context", kubeContext)
		}
		line.Str("action", string(action)).Str("namespaces", policy.Enumerate(namespaces)).Msg("wrote copies")
	}
	if len(restored) > 0 {
		slices.Sort(restored)
		r.metrics.restored.Add(float64(len(restored)))
		notices = append(notices, plan.Notice{Reason: plan.ReasonRestored,
			Message: "in " + policy.Enumerate(restored) + ": the copy was changed or deleted, and is back; make changes to the source"})
	}
	r.events.post(source, kubeContext, notices)
}
