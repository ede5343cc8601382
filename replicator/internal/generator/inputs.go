package generator

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// readInputs returns the values of g's secretKeyRef fields, by field key.
func (c *Controller) readInputs(ctx context.Context, g *v1alpha1.SecretGenerator) (map[string][]byte, error) {
	values, secrets := map[string][]byte{}, map[string]*corev1.Secret{}
	for _, f := range g.Spec.Fields {
		ref := f.SecretKeyRef
		if ref == nil {
			continue
		}
		if secrets[ref.Name] == nil {
			secret, err := c.readInput(ctx, g, ref.Name)
			if err != nil {
				return nil, err
			}
			secrets[ref.Name] = secret
		}
		key := cmp.Or(ref.Key, f.Key)
		value, ok := secrets[ref.Name].Data[key]
		if !ok {
			return nil, refuse(reasonInput, "Secret %s has no key %q; add it, or correct secretKeyRef.key of field %q", ref.Name, key, f.Key)
		}
		values[f.Key] = value
	}
	return values, nil
}

// readInput fetches a Secret's values only once its metadata has shown consent.
func (c *Controller) readInput(ctx context.Context, g *v1alpha1.SecretGenerator, name string) (*corev1.Secret, error) {
	meta, err := c.cluster.SecretMetadata(ctx, g.Namespace, name)
	switch {
	case err != nil:
		return nil, err
	case meta == nil || !allows(meta, g.Name):
		// One message for both, so that a generator cannot be used to find out which Secrets exist.
		return nil, refuse(reasonInput, "Secret %s does not exist or does not allow this generator; its owner can allow it with: "+
			"kubectl -n %s annotate secret %[1]s %[3]s=%[4]s",
			name, g.Namespace, allowAnnotation, g.Name)
	case isCopy(meta):
		return nil, refuse(reasonRefused, "Secret %s is a copy, and copies are not passed on; put the generator in the namespace of its source",
			name)
	}
	return c.readSecret(ctx, meta)
}

// readSecret fetches the very version of a Secret whose metadata was judged.
func (c *Controller) readSecret(ctx context.Context, meta *metav1.ObjectMeta) (*corev1.Secret, error) {
	secret, err := c.cluster.Secret(ctx, meta.Namespace, meta.Name)
	switch {
	case err != nil:
		return nil, err
	case secret == nil || secret.ResourceVersion != meta.ResourceVersion:
		return nil, errChanged
	case policy.IsToken(string(secret.Type)):
		return nil, refuse(reasonRefused, "Secret %s has the type %s, which grants access to the cluster, so no generator may use it; "+
			"name another Secret", secret.Name, secret.Type)
	}
	return secret, nil
}

// allows reads a Secret's list of generator names and globs. A ! excludes, and a malformed list allows none.
func allows(secret *metav1.ObjectMeta, generator string) bool {
	allowed := false
	for pattern := range strings.FieldsFuncSeq(secret.Annotations[allowAnnotation],
		func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		pattern, excludes := strings.CutPrefix(pattern, "!")
		// decklog.io/adopt is written with the namespace, so people will write it here too.
		matches, err := path.Match(strings.TrimPrefix(pattern, secret.Namespace+"/"), generator)
		if err != nil || matches && excludes {
			return false
		}
		allowed = allowed || matches
	}
	return allowed
}

// checkLoop refuses a generator whose Secret feeds back into its own inputs: it might never settle.
func checkLoop(g *v1alpha1.SecretGenerator, neighbours []*v1alpha1.SecretGenerator) error {
	reached := []*v1alpha1.SecretGenerator{g}
	for i := 0; i < len(reached); i++ {
		for _, f := range reached[i].Spec.Fields {
			if f.SecretKeyRef == nil {
				continue
			}
			if f.SecretKeyRef.Name == secretName(g) {
				return refuse(reasonInvalid, "generator %s reads Secret %s, which makes a loop; use a template to repeat a field", reached[i].Name,
					secretName(g))
			}
			for _, other := range neighbours {
				if secretName(other) == f.SecretKeyRef.Name && !slices.Contains(reached, other) {
					reached = append(reached, other)
				}
			}
		}
	}
	return nil
}
