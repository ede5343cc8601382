package generator

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

func noon() time.Time { return time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC) }

func newGenerator(t *testing.T, name, spec string) *v1alpha1.SecretGenerator {
	t.Helper()
	g := &v1alpha1.SecretGenerator{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "uid", Annotations: map[string]string{}}}
	if err := yaml.UnmarshalStrict([]byte(spec), &g.Spec); err != nil {
		t.Fatal(err)
	}
	return g
}

func mustBuild(t *testing.T, g *v1alpha1.SecretGenerator, existing *corev1.Secret, now time.Time) *corev1.Secret {
	t.Helper()
	if err := checkSpec(g); err != nil {
		t.Fatal(err)
	}
	secret, err := build(g, existing, map[string][]byte{"token": []byte("t0k")}, now)
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

func TestRandomValuesHaveTheirLengthAndAlphabet(t *testing.T) {
	for random, pattern := range map[string]string{
		`{}`:                                         `^[0-9A-Za-z]{32}$`,
		`{length: 999, alphabet: Hex}`:               `^[0-9a-f]{999}$`,
		`{length: 999, alphabet: Digits}`:            `^[0-9]{999}$`,
		`{length: 999, alphabet: Letters}`:           `^[A-Za-z]{999}$`,
		`{length: 999, alphabet: LowerAlphanumeric}`: `^[0-9a-z]{999}$`,
		`{length: 999, alphabet: URLSafe}`:           `^[-\w]{999}$`,
		`{length: 999, alphabet: Printable}`:         `^[!-~]{999}$`,
		`{length: 7, characters: "äöü"}`:             `^[äöü]{7}$`,
	} {
		value := mustBuild(t, newGenerator(t, "g", `fields: [{key: k, random: `+random+`}]`), nil, noon()).Data["k"]
		if !regexp.MustCompile(pattern).Match(value) {
			t.Errorf("%s gives %q", random, value)
		}
	}
}

func TestARepeatedCharacterIsNoLikelier(t *testing.T) {
	// The bounds are ten standard deviations from the mean.
	if count := bytes.Count(randomValue(v1alpha1.Random{Length: 4096, Characters: "aaab"}), []byte("b")); count < 1728 || count > 2368 {
		t.Errorf("b came %d times in 4096", count)
	}
}

func TestRegistryLogin(t *testing.T) {
	secret := mustBuild(t, newGenerator(t, "g", `
fields: [{key: token, secretKeyRef: {name: in}, omit: true}]
dockerConfig: {registry: r.example.com, username: robot, password: '{{ .token }}"'}`), nil, noon())
	want := `{"auths":{"r.example.com":{"username":"robot","password":"t0k\"","auth":"cm9ib3Q6dDBrIg=="}}}`
	if secret.Type != corev1.SecretTypeDockerConfigJson || len(secret.Data) != 1 || string(secret.Data[".dockerconfigjson"]) != want {
		t.Errorf("got a %s with %s", secret.Type, secret.Data)
	}
}

func TestScheduledRotationHappensOnceHoweverLate(t *testing.T) {
	g := newGenerator(t, "g", `{rotation: {schedule: 1d, keepPrevious: true}, fields: [{key: a}, {key: b, random: {neverRotate: true}}, `+
		`{key: c, template: "<{{ .a }}>"}]}`)
	first := mustBuild(t, g, nil, noon())
	if early := mustBuild(t, g, first, noon().Add(24*time.Hour-time.Second)); !equality.Semantic.DeepEqual(early, first) {
		t.Error("rotated early")
	}
	late := noon().Add(100 * time.Hour)
	second := mustBuild(t, g, first, late)
	want := map[string][]byte{"a": second.Data["a"], "a-previous": first.Data["a"], "b": first.Data["b"],
		"c": fmt.Appendf(nil, "<%s>", second.Data["a"])}
	if bytes.Equal(first.Data["a"], second.Data["a"]) || !maps.EqualFunc(second.Data, want, bytes.Equal) {
		t.Errorf("%s became %s", first.Data, second.Data)
	}
	if s, _ := readState(second); !s.Rotated.Equal(late) || !s.Due.Equal(late.Add(24*time.Hour)) {
		t.Errorf("state is %+v", s)
	}
}

func TestAdoptionKeepsValuesAndOtherPeoplesKeys(t *testing.T) {
	g := newGenerator(t, "g", `fields: [{key: password}, {key: added}]`)
	g.Annotations[rotateAnnotation] = "long ago"
	theirs := &corev1.Secret{Type: corev1.SecretTypeBasicAuth, Data: map[string][]byte{"password": []byte("old"), "username": []byte("me")}}
	secret := mustBuild(t, g, mustBuild(t, g, theirs, noon()), noon())
	if string(secret.Data["password"]) != "old" || string(secret.Data["username"]) != "me" || len(secret.Data["added"]) != 32 ||
		secret.Type != theirs.Type {
		t.Errorf("got a %s with %s", secret.Type, secret.Data)
	}
}

// Under any series of edits, a random value changes only when asked, the Secret
// has just the keys of the spec, and building again changes nothing.
func TestValuesChangeOnlyOnRotation(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	g := newGenerator(t, "g", `{}`)
	var secret *corev1.Secret
	var wasRandom []string
	for step := range 2000 {
		g.Spec.Fields = nil
		g.Spec.Rotation = v1alpha1.Rotation{KeepPrevious: dice.IntN(2) == 0, Schedule: []string{"", "10y", "20y"}[dice.IntN(3)]}
		var random, keys []string
		for i, key := range []string{"a", "b", "c"} {
			switch choice := dice.IntN(5); {
			case choice == 0:
				g.Spec.Fields, keys = append(g.Spec.Fields, v1alpha1.Field{Key: key, Value: new("changeme")}), append(keys, key)
			case choice > 1 || i == 0:
				g.Spec.Fields = append(g.Spec.Fields, v1alpha1.Field{Key: key, Random: &v1alpha1.Random{Length: 20 + dice.Int32N(9)}})
				if random, keys = append(random, key), append(keys, key); g.Spec.Rotation.KeepPrevious {
					keys = append(keys, key+previousSuffix)
				}
			}
		}
		choice := dice.IntN(8)
		switch choice {
		case 0:
			g.Annotations[rotateAnnotation] = fmt.Sprint(step)
		case 1:
			delete(g.Annotations, rotateAnnotation)
		}
		now := noon().Add(time.Duration(step) * time.Hour)
		next := mustBuild(t, g, secret, now)
		if got := slices.Sorted(maps.Keys(next.Data)); !slices.Equal(got, keys) {
			t.Fatalf("step %d: keys are %v, want %v", step, got, keys)
		}
		for _, key := range random {
			kept := secret != nil && bytes.Equal(secret.Data[key], next.Data[key])
			if want := choice != 0 && slices.Contains(wasRandom, key); kept != want {
				t.Fatalf("step %d: %s kept: %t, want %t", step, key, kept, want)
			}
		}
		if again := mustBuild(t, g, next, now.Add(time.Minute)); !equality.Semantic.DeepEqual(again, next) {
			t.Fatalf("step %d: a second build changed %v to %v", step, next, again)
		}
		secret, wasRandom = next, random
	}
}

func TestFaultySpecsAreRefusedWithTheRemedy(t *testing.T) {
	large := strings.Repeat("x", 60000)
	for spec, want := range map[string]string{
		`secret: {namespace: other}`:                                                                             "target.namespaces",
		`secret: {type: bootstrap.kubernetes.io/token}`:                                                          "never generated",
		`secret: {labels: {decklog.io/copy: "true"}}`:                                                            "remove it",
		`secret: {annotations: {decklog.io/replicate-to: "*"}}`:                                                  "with target instead",
		`fields: [{key: a, random: {characters: xxx}}]`:                                                          "fewer than two",
		`fields: [{key: a, random: {characters: a-z0-9}}]`:                                                       "spell out",
		`fields: [{key: ..}]`:                                                                                    "cannot be a key",
		`{fields: [{key: a}, {key: a-previous}], rotation: {keepPrevious: true}}`:                                "rename the field",
		`fields: [{key: a, template: "{{ .b }}"}, {key: b, template: x}]`:                                        "comes later",
		`rotation: {schedule: often}`:                                                                            "such as 30d",
		`target: {selector: {matchExpressions: [{key: a, operator: Is}]}}`:                                       "In and NotIn",
		`dockerConfig: {registry: r, username: u, password: "{{"}`:                                               "dockerConfig.password",
		`fields: [{key: a, value: ` + large + `}, {key: b, template: "` + strings.Repeat("{{ .a }}", 17) + `"}]`: "1 MiB",
	} {
		g := newGenerator(t, "g", spec)
		err := checkSpec(g)
		if err == nil {
			_, err = build(g, nil, nil, noon())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v; want %q", spec, err, want)
		}
	}
}
