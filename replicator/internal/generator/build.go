package generator

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

// build returns the Secret as a checked generator wants it now. existing is nil
// if there is none, and inputs holds the values of secretKeyRef fields by field
// key. It does no I/O, and given its own result it changes nothing.
func build(g *v1alpha1.SecretGenerator, existing *corev1.Secret, inputs map[string][]byte, now time.Time) (*corev1.Secret, error) {
	secret, err := startFrom(g, existing)
	if err != nil {
		return nil, err
	}
	last, known := readState(secret)
	// A request made to an earlier generator of this Secret says nothing about this one's.
	known = known && secret.Annotations[ownerAnnotation] == g.Name
	next, rotate, err := last.advance(known, g.Annotations[rotateAnnotation], g.Spec.Rotation.Schedule, now)
	if err != nil {
		return nil, err
	}
	if secret.Annotations[ownerAnnotation] != g.Name {
		// Adoption keeps every value, whoever wrote it.
		last.Random, last.Derived, last.Previous = nil, nil, nil
	}

	c := contents{spec: g.Spec, held: secret.Data, last: last, next: &next, data: map[string][]byte{}, visible: map[string][]byte{}}
	if err := c.fill(inputs, rotate); err != nil {
		return nil, err
	}
	secret.Data = merge(secret.Data, c.data, slices.Concat(last.Random, last.Derived, last.Previous))

	wanted, err := annotations(g.Spec)
	if err != nil {
		return nil, err
	}
	next.Labels, next.Annotations = slices.Sorted(maps.Keys(g.Spec.Secret.Labels)), slices.Sorted(maps.Keys(wanted))
	wanted[ownerAnnotation], wanted[stateAnnotation] = g.Name, next.encode()
	secret.Labels = merge(secret.Labels, g.Spec.Secret.Labels, last.Labels)
	secret.Annotations = merge(secret.Annotations, wanted, last.Annotations)
	secret.OwnerReferences = ownerReferences(g, secret.OwnerReferences)
	return secret, nil
}

func startFrom(g *v1alpha1.SecretGenerator, existing *corev1.Secret) (*corev1.Secret, error) {
	wanted := secretType(g.Spec)
	switch {
	case existing == nil:
		return &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: secretName(g)},
			Type:       cmp.Or(wanted, corev1.SecretTypeOpaque),
		}, nil
	case wanted != "" && wanted != existing.Type:
		return nil, refuse(reasonConflict, "Secret %s has the type %s, and Kubernetes cannot change it to %s; "+
			"delete the Secret to have it made again with new values, or set secret.type to what it is", existing.Name, existing.Type, wanted)
	}
	return existing.DeepCopy(), nil
}

// merge sets the wanted pairs, removes those that were wanted before, and leaves other people's alone.
func merge[V any](present, wanted map[string]V, formerly []string) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, present)
	for _, key := range formerly {
		delete(merged, key)
	}
	maps.Copy(merged, wanted)
	return merged
}

// contents works out a Secret's data.
type contents struct {
	spec v1alpha1.Spec
	// held is the data that the Secret has now.
	held map[string][]byte
	last state
	next *state
	// data goes into the Secret. visible is what templates see, which takes in omitted fields.
	data, visible map[string][]byte
	size          int
}

func (c *contents) fill(inputs map[string][]byte, rotate bool) error {
	all := fields(c.spec)
	for _, f := range all {
		var err error
		switch {
		case f.Random != nil:
			err = c.addKept(f.Key, rotate, f.Random.NeverRotate, func() ([]byte, error) { return randomValue(*f.Random), nil })
		case f.SSHKey != nil:
			err = c.addSSHKey(f, rotate)
		case f.Value != nil:
			c.addDerived(f, []byte(*f.Value))
		case f.SecretKeyRef != nil:
			c.addDerived(f, inputs[f.Key])
		}
		if err != nil {
			return err
		}
	}
	for _, f := range all {
		if f.Bcrypt != nil || f.Htpasswd != nil {
			if err := c.addHash(f); err != nil {
				return err
			}
		}
	}
	for _, f := range all {
		if f.Template != nil && c.size <= corev1.MaxSecretSize {
			value, err := render(*f.Template, c.visible)
			if err != nil {
				return refuse(reasonInvalid, "the template of field %q is not usable: %v", f.Key, err)
			}
			c.addDerived(f, value)
		}
	}
	if login := c.spec.DockerConfig; login != nil && c.size <= corev1.MaxSecretSize {
		value, err := dockerConfig(login, c.visible)
		if err != nil {
			return err
		}
		c.addDerived(v1alpha1.Field{Key: corev1.DockerConfigJsonKey}, value)
	}
	if c.size > corev1.MaxSecretSize {
		return refuse(reasonInvalid, "the fields add up to more than the 1 MiB that a Secret can hold; shorten them, or split the generator")
	}
	return nil
}

func (c *contents) add(key string, value []byte, omit bool) {
	c.visible[key] = value
	c.size += len(value)
	if !omit {
		c.data[key] = value
	}
}

func (c *contents) addDerived(f v1alpha1.Field, value []byte) {
	c.add(f.Key, value, f.Omit)
	if !f.Omit {
		c.next.Derived = append(c.next.Derived, f.Key)
	}
}

// addKept adds a value that is made once, and kept until it is rotated.
func (c *contents) addKept(key string, rotate, neverRotate bool, fresh func() ([]byte, error)) (err error) {
	previousKey := key + previousSuffix
	value, previous := c.held[key], c.held[previousKey]
	if !slices.Contains(c.last.Previous, previousKey) {
		previous = nil
	}
	switch {
	// A fixed value such as "changeme" must not live on as a random one.
	case len(value) == 0 || slices.Contains(c.last.Derived, key):
		value, err = fresh()
	case rotate && !neverRotate:
		previous = value
		value, err = fresh()
	}
	c.add(key, value, false)
	c.next.Random = append(c.next.Random, key)
	if c.spec.Rotation.KeepPrevious && !neverRotate {
		// The key is there from the start, or a Pod that refers to it could not start before the first rotation.
		if len(previous) == 0 {
			previous = value
		}
		c.add(previousKey, previous, false)
		c.next.Previous = append(c.next.Previous, previousKey)
	}
	return err
}

const (
	defaultLength = 32

	digits      = "0123456789"
	lowerCase   = "abcdefghijklmnopqrstuvwxyz"
	upperCase   = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	punctuation = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// alphabet returns each character once, so that a repeated one is no likelier than the rest.
func alphabet(spec v1alpha1.Random) []rune {
	named := map[v1alpha1.Alphabet]string{
		v1alpha1.Alphanumeric:      digits + lowerCase + upperCase,
		v1alpha1.LowerAlphanumeric: digits + lowerCase,
		v1alpha1.Letters:           lowerCase + upperCase,
		v1alpha1.Digits:            digits,
		v1alpha1.Hex:               digits + "abcdef",
		v1alpha1.URLSafe:           digits + lowerCase + upperCase + "-_",
		v1alpha1.Printable:         digits + lowerCase + upperCase + punctuation,
	}
	characters := []rune(cmp.Or(spec.Characters, named[cmp.Or(spec.Alphabet, v1alpha1.Alphanumeric)]))
	slices.Sort(characters)
	return slices.Compact(characters)
}

func randomValue(spec v1alpha1.Random) []byte {
	characters := alphabet(spec)
	size := big.NewInt(int64(len(characters)))
	value := make([]rune, cmp.Or(spec.Length, defaultLength))
	for i := range value {
		index, _ := rand.Int(rand.Reader, size) // crypto/rand ends the program rather than fail.
		value[i] = characters[index.Int64()]
	}
	return []byte(string(value))
}

func dockerConfig(login *v1alpha1.DockerConfig, values map[string][]byte) ([]byte, error) {
	username, err := render(login.Username, values)
	if err != nil {
		return nil, refuse(reasonInvalid, "dockerConfig.username is not usable: %v", err)
	}
	password, err := render(login.Password, values)
	if err != nil {
		return nil, refuse(reasonInvalid, "dockerConfig.password is not usable: %v", err)
	}
	type entry struct {
		Username string `json:"username"`
		Password string `json:"password"`
		Auth     string `json:"auth"`
	}
	auth := base64.StdEncoding.EncodeToString(slices.Concat(username, []byte(":"), password))
	return json.Marshal(map[string]map[string]entry{"auths": {strings.TrimSpace(login.Registry): {string(username), string(password), auth}}})
}
