package generator

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/policy"
)

func isGeneratorReference(owner metav1.OwnerReference) bool {
	return owner.Kind == v1alpha1.Kind && strings.HasPrefix(owner.APIVersion, "decklog.io/")
}

// ownerReferences lets the garbage collector apply the deletion policy, which
// needs no finalizer and works while no replicator runs.
func ownerReferences(g *v1alpha1.SecretGenerator, present []metav1.OwnerReference) []metav1.OwnerReference {
	owners := slices.DeleteFunc(slices.Clone(present), isGeneratorReference)
	if g.Spec.DeletionPolicy == v1alpha1.Retain {
		return owners
	}
	controller := !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.Controller != nil && *o.Controller })
	return append(owners,
		metav1.OwnerReference{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.Kind, Name: g.Name, UID: g.UID, Controller: &controller})
}

func isCopy(secret *metav1.ObjectMeta) bool {
	return secret.Labels[feed.CopyLabel] != "" || secret.Annotations[feed.SourceAnnotation] != "" || feed.PullSource(secret.Annotations) != ""
}

// made reports whether g wrote the Secret, going by its marker or, if that was stripped, by what the API server noted.
func made(g *v1alpha1.SecretGenerator, secret *metav1.ObjectMeta) bool {
	if name := secret.Annotations[ownerAnnotation]; name != "" {
		return name == g.Name
	}
	return g.Status.SecretUID == string(secret.UID) &&
		slices.ContainsFunc(secret.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == feed.GeneratorManager })
}

// choose returns which of the generators that name a Secret may write it, or nil. secret is nil if there is none.
func choose(candidates []*v1alpha1.SecretGenerator, secret *metav1.ObjectMeta) *v1alpha1.SecretGenerator {
	if len(candidates) == 0 {
		return nil
	}
	if secret == nil {
		// Every replica must pick the same one: the one that had it, or else the oldest.
		newcomer := func(g *v1alpha1.SecretGenerator) int {
			if g.Status.SecretName == secretName(g) {
				return 0
			}
			return 1
		}
		return slices.MinFunc(candidates, func(a, b *v1alpha1.SecretGenerator) int {
			return cmp.Or(newcomer(a)-newcomer(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
		})
	}
	if isCopy(secret) {
		return nil
	}
	var maker *v1alpha1.SecretGenerator
	for _, g := range candidates {
		if strings.TrimSpace(secret.Annotations[policy.Adopt]) == g.Namespace+"/"+g.Name {
			return g
		}
		if made(g, secret) {
			maker = g
		}
	}
	return maker
}

// conflict says why g may not write its Secret.
func conflict(g, chosen *v1alpha1.SecretGenerator, secret *metav1.ObjectMeta) error {
	switch {
	case chosen != nil:
		return refuse(reasonConflict, "Secret %s belongs to generator %s; choose another secret.name", secretName(g), chosen.Name)
	case isCopy(secret):
		return refuse(reasonConflict, "Secret %s is a copy from another namespace; choose another secret.name", secret.Name)
	}
	return refuse(reasonConflict, "Secret %s exists and was not made by this generator; choose another secret.name, "+
		"or keep its values with: kubectl -n %s annotate secret %[1]s %[3]s=%[2]s/%[4]s",
		secret.Name, g.Namespace, policy.Adopt, g.Name)
}
