// Package generator makes the Secrets that SecretGenerators describe.
//
// It has no queue of its own. A generator is one step of the replicator's look
// at the Secret that it names: [Controller.Prepare] brings the Secret up to
// date, the replicator copies it as it would any source, and [Pass.Finish]
// reports on both.
//
// Replicas need no lock, because of one order: the Secret is read first, then
// the generators and inputs, and the write is conditional on the Secret's
// version. So whoever writes has seen a spec at least as new as the last
// writer did, and of two values made at once only one is ever stored.
package generator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// attempts is how often one call starts afresh after losing a race.
const attempts = 4

// errChanged means that an object changed between a read and what depended on it.
var errChanged = errors.New("the Secret or its input keeps changing")

// Controller acts on generators. It holds no state, and is safe for concurrent use.
type Controller struct {
	cluster *apiclient.Cluster
	log     zerolog.Logger
}

// New returns a controller. It makes no request.
func New(cluster *apiclient.Cluster, log zerolog.Logger) *Controller {
	return &Controller{cluster: cluster, log: log}
}

// CheckInstalled returns why generators cannot be read, or nil.
func (c *Controller) CheckInstalled(ctx context.Context) error {
	_, err := c.cluster.Generators(ctx, "", 1)
	if errors.Is(err, apiclient.ErrNoDefinition) {
		return fmt.Errorf("%w; annotations work without it. "+
			"To use generators, run this in a clone of decklog: kubectl apply -f deploy/helm/decklog/crds", err)
	}
	return err
}

// Prepare creates, updates or deletes a Secret as its generator, if it has one,
// asks. The pass is never nil. After an error, carry on with it and retry later.
func (c *Controller) Prepare(ctx context.Context, namespace, name string) (*Pass, error) {
	for attempt := 1; ; attempt++ {
		pass := &Pass{cluster: c.cluster}
		err := c.prepare(ctx, pass, namespace, name)
		if err == nil {
			return pass, nil
		}
		if !errors.Is(err, errChanged) || attempt == attempts {
			pass.KeepCopies = true
			return pass, fmt.Errorf("generate Secret %s/%s: %w", namespace, name, err)
		}
	}
}

func (c *Controller) prepare(ctx context.Context, pass *Pass, namespace, name string) error {
	secret, err := c.cluster.SecretMetadata(ctx, namespace, name)
	if err != nil {
		return err
	}
	all, err := c.cluster.Generators(ctx, namespace, 0)
	// Annotations work without the CRD, and without rights to it.
	switch {
	case errors.Is(err, apiclient.ErrNoDefinition):
		return nil
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		pass.Unread = err
		return nil
	case err != nil:
		return err
	}

	var candidates []*v1alpha1.SecretGenerator
	for _, g := range all {
		if secretName(g) != name || g.DeletionTimestamp != nil {
			continue
		}
		// Even a generator with a faulty spec keeps the copies of the Secret that it made.
		pass.KeepCopies = pass.KeepCopies || g.Status.SecretName == name
		if writesInOwnNamespace(g) {
			candidates = append(candidates, g)
		} else {
			pass.note(g, nil, checkSpec(g))
		}
	}
	chosen := choose(candidates, secret)
	for _, g := range candidates {
		if g != chosen {
			pass.note(g, nil, conflict(g, chosen, secret))
		}
	}
	if chosen == nil {
		if secret != nil && !policy.AllDialects().IsSource(secret.Annotations) {
			pass.Secret = &corev1.Secret{ObjectMeta: *secret}
		}
		return c.collect(ctx, secret, func(owner metav1.OwnerReference) bool {
			return !slices.ContainsFunc(all, func(g *v1alpha1.SecretGenerator) bool { return g.UID == owner.UID })
		})
	}

	written, err := c.generate(ctx, chosen, all, secret)
	if err == nil {
		pass.Secret, pass.KeepCopies = written, false
		err = c.retireFormerSecret(ctx, chosen)
	}
	if errors.Is(err, errChanged) {
		return err
	}
	pass.note(chosen, written, err)
	if errors.As(err, new(*refusal)) {
		return c.applyDeletionPolicy(ctx, chosen, secret)
	}
	return err
}

// generate returns the Secret once it is as g wants it. meta is nil if there is none yet.
func (c *Controller) generate(ctx context.Context, g *v1alpha1.SecretGenerator, neighbours []*v1alpha1.SecretGenerator,
	meta *metav1.ObjectMeta) (*corev1.Secret, error) {
	if err := checkSpec(g); err != nil {
		return nil, err
	}
	if err := checkLoop(g, neighbours); err != nil {
		return nil, err
	}
	inputs, err := c.readInputs(ctx, g)
	if err != nil {
		return nil, err
	}
	var existing *corev1.Secret
	if meta != nil {
		if existing, err = c.readSecret(ctx, meta); err != nil {
			return nil, err
		}
	}
	wanted, err := build(g, existing, inputs, time.Now())
	if err != nil {
		return nil, err
	}
	if equality.Semantic.DeepEqual(wanted, existing) {
		return existing, nil
	}
	written, err := c.writeSecret(ctx, wanted)
	if err != nil {
		return nil, explainWrite(wanted, err)
	}
	c.log.Info().Str("namespace", g.Namespace).Str("generator", g.Name).Str("secret", written.Name).Bool("created", existing == nil).
		Msg("wrote a generated Secret")
	return written, nil
}

// applyDeletionPolicy acts on that one field of a refused generator. Someone who
// sets Retain before deleting a broken generator must not lose the Secret.
func (c *Controller) applyDeletionPolicy(ctx context.Context, g *v1alpha1.SecretGenerator, meta *metav1.ObjectMeta) error {
	if meta == nil || !made(g, meta) || equality.Semantic.DeepEqual(ownerReferences(g, meta.OwnerReferences), meta.OwnerReferences) {
		return nil
	}
	secret, err := c.readSecret(ctx, meta)
	if errors.As(err, new(*refusal)) {
		return nil
	}
	if err != nil {
		return err
	}
	secret.OwnerReferences = ownerReferences(g, secret.OwnerReferences)
	_, err = c.writeSecret(ctx, secret)
	return err
}

// retireFormerSecret applies the deletion policy to the Secret that g made before it was told another name.
func (c *Controller) retireFormerSecret(ctx context.Context, g *v1alpha1.SecretGenerator) error {
	former := g.Status.SecretName
	if former == "" || former == secretName(g) {
		return nil
	}
	secret, err := c.cluster.SecretMetadata(ctx, g.Namespace, former)
	if err != nil {
		return err
	}
	if g.Spec.DeletionPolicy == v1alpha1.Retain {
		return c.applyDeletionPolicy(ctx, g, secret)
	}
	// The spec is read again after the Secret, in case the name has been changed back.
	all, err := c.cluster.Generators(ctx, g.Namespace, 0)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(now *v1alpha1.SecretGenerator) bool { return now.UID == g.UID && now.Generation == g.Generation }) {
		return errChanged
	}
	return c.collect(ctx, secret, func(owner metav1.OwnerReference) bool { return owner.UID == g.UID })
}

// collect deletes a Secret if its only owner is a generator that is done with it.
// The garbage collector can take half a minute to notice a new CRD.
func (c *Controller) collect(ctx context.Context, secret *metav1.ObjectMeta, done func(metav1.OwnerReference) bool) error {
	if secret == nil || secret.DeletionTimestamp != nil || len(secret.OwnerReferences) != 1 {
		return nil
	}
	owner := secret.OwnerReferences[0]
	if !isGeneratorReference(owner) || !done(owner) {
		return nil
	}
	ref := plan.Ref{Kind: feed.Secrets, Namespace: secret.Namespace, Name: secret.Name}
	object := &plan.Object{Ref: ref, UID: string(secret.UID), ResourceVersion: secret.ResourceVersion}
	err := apiclient.IgnoreAbsent(c.cluster.Delete(ctx, object))
	if apierrors.IsConflict(err) {
		return errChanged
	}
	if err == nil {
		c.log.Info().Str("namespace", secret.Namespace).Str("generator", owner.Name).Str("secret", secret.Name).
			Msg("deleted a Secret that its generator no longer makes")
	}
	return err
}

// writeSecret creates a Secret, or replaces the version that it was built from.
func (c *Controller) writeSecret(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	written, err := c.cluster.WriteSecret(ctx, secret, feed.GeneratorManager)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apiclient.IsAbsent(err) {
		return nil, errChanged
	}
	return written, err
}

// explainWrite gives the remedy for a Secret that the API server found invalid.
func explainWrite(secret *corev1.Secret, err error) error {
	places := apiclient.InvalidFields(err)
	if len(places) == 0 {
		return err
	}
	if secret.Immutable != nil && *secret.Immutable {
		return refuse(reasonConflict, "Secret %s is immutable; delete it to have it made again with new values", secret.Name)
	}
	return refuse(reasonInvalid, "the API server finds %v of the Secret missing or invalid; correct secret.labels and secret.annotations, "+
		"and give the fields that the type %s requires", places, secret.Type)
}
