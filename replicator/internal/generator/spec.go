package generator

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/policy"
)

const (
	// On a generator.
	rotateAnnotation = "decklog.io/rotate"
	// On other people's Secrets.
	allowAnnotation = "decklog.io/allow-generators"
	// On the generated Secret.
	ownerAnnotation = feed.GeneratorAnnotation
	stateAnnotation = "decklog.io/generator-state"

	previousSuffix = "-previous"
)

// characterRange finds what people who expect a regular expression would write.
var characterRange = regexp.MustCompile(`a-[fz]|A-[FZ]|0-9`)

func secretName(g *v1alpha1.SecretGenerator) string { return cmp.Or(g.Spec.Secret.Name, g.Name) }

func writesInOwnNamespace(g *v1alpha1.SecretGenerator) bool {
	return cmp.Or(g.Spec.Secret.Namespace, g.Namespace) == g.Namespace
}

// fields returns the spec's fields with their defaults: each has exactly one origin.
func fields(spec v1alpha1.Spec) []v1alpha1.Field {
	all := slices.Clone(spec.Fields)
	if len(all) == 0 && spec.DockerConfig == nil {
		all = []v1alpha1.Field{{Key: "password"}}
	}
	for i, f := range all {
		if f == (v1alpha1.Field{Key: f.Key, Omit: f.Omit}) {
			all[i].Random = &v1alpha1.Random{}
		}
	}
	return all
}

// secretType returns the type that the spec asks for, or "" if any will do.
func secretType(spec v1alpha1.Spec) corev1.SecretType {
	if spec.Secret.Type == "" && spec.DockerConfig != nil {
		return corev1.SecretTypeDockerConfigJson
	}
	return corev1.SecretType(spec.Secret.Type)
}

// checkSpec refuses what the CRD's schema cannot, and needs no other object.
func checkSpec(g *v1alpha1.SecretGenerator) error {
	spec := g.Spec
	if !writesInOwnNamespace(g) {
		return refuse(reasonRefused, "secret.namespace is %q, but a generator writes only in its own namespace; remove it, "+
			"and list %[1]q in target.namespaces", spec.Secret.Namespace)
	}
	if policy.IsToken(string(secretType(spec))) {
		return refuse(reasonRefused, "a Secret of type %s grants access to the cluster and is never generated; choose another secret.type",
			spec.Secret.Type)
	}
	reserved := map[string]bool{corev1.DockerConfigJsonKey: spec.DockerConfig != nil}
	all, costly := fields(spec), 0
	for _, f := range all {
		if f.SSHKey != nil || f.Bcrypt != nil || f.Htpasswd != nil {
			costly++
		}
		if f.SSHKey != nil {
			public := publicKeyName(f)
			if reserved[public] {
				return refuse(reasonInvalid, "the public key of field %q would go to %q, which is taken; set sshKey.publicKey", f.Key, public)
			}
			reserved[public] = true
			if spec.Rotation.KeepPrevious && !f.SSHKey.NeverRotate {
				reserved[f.Key+previousSuffix], reserved[public+previousSuffix] = true, true
			}
		}
		if f.Random == nil {
			continue
		}
		if spec.Rotation.KeepPrevious && !f.Random.NeverRotate {
			reserved[f.Key+previousSuffix] = true
		}
		if len(alphabet(*f.Random)) < 2 {
			return refuse(reasonInvalid, "field %q has fewer than two characters to choose from; add more to random.characters", f.Key)
		}
		if characterRange.MatchString(f.Random.Characters) {
			return refuse(reasonInvalid, "field %q has a range such as a-z in random.characters, which would mean just those three; "+
				"spell out every character with any - last, or use random.alphabet", f.Key)
		}
	}
	if costly > maxCostlyFields {
		return refuse(reasonInvalid, "it has more than %d key pairs and hashes; split the generator", maxCostlyFields)
	}
	for _, f := range all {
		if reserved[f.Key] {
			return refuse(reasonInvalid,
				"field %q has the key that dockerConfig, an sshKey or rotation.keepPrevious writes; rename the field", f.Key)
		}
		if problems := validation.IsConfigMapKey(f.Key); len(problems) > 0 {
			return refuse(reasonInvalid, "field %q cannot be a key of a Secret: %s", f.Key, problems[0])
		}
	}
	return checkMetadata(spec.Secret)
}

func checkMetadata(secret v1alpha1.Secret) error {
	for _, key := range slices.Sorted(maps.Keys(secret.Labels)) {
		if feed.IsReplicationKey(key) {
			return refuse(reasonInvalid, "secret.labels has %q, which is decklog's own to set; remove it", key)
		}
	}
	passedOn := []string{allowAnnotation, policy.ReplicateKeys, policy.ReplicateAs, policy.ReplicateMetadata, policy.PullableBy}
	for _, key := range slices.Sorted(maps.Keys(secret.Annotations)) {
		if feed.IsReplicationKey(key) && !slices.Contains(passedOn, key) {
			return refuse(reasonInvalid, "secret.annotations has %q; choose namespaces with target instead. "+
				"Of the replication annotations only %s may be set here", key, strings.Join(passedOn, ", "))
		}
	}
	return nil
}

// annotations returns those that the spec puts on the Secret. The target
// becomes ordinary replication annotations, so the Secret is a source like any other.
func annotations(spec v1alpha1.Spec) (map[string]string, error) {
	all := map[string]string{}
	maps.Copy(all, spec.Secret.Annotations)
	if names := spec.Target.Namespaces; len(names) > 0 {
		all[policy.ReplicateTo] = strings.Join(names, ", ")
	}
	if spec.Target.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(spec.Target.Selector)
		if err != nil {
			// The library's error depends on map order, and a status that keeps changing would never settle.
			return nil, refuse(reasonInvalid, "target.selector is not a label selector; use valid label keys and values, "+
				"and the operators In and NotIn with values or Exists and DoesNotExist without")
		}
		// Every namespace has this label.
		all[policy.ReplicateToMatching] = cmp.Or(selector.String(), corev1.LabelMetadataName)
	}
	return all, nil
}
