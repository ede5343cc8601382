package replicator_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

const generatorTarget = "target: {namespaces: [AWAY]}"

func TestGeneratorsWithTwoReplicas(t *testing.T) {
	s := newIdleStack(t)
	s.logRequests(t)
	s.startCollector(t)
	s.startReplicator(t, "--log-level", "debug")
	s.startReplicator(t)

	// The services are ready without the CRD, and pick it up as they run.
	definitions := filepath.Join(testenv.Root(), "deploy/helm/decklog/crds")
	s.Kubectl(t, "", "apply", "-f", definitions)
	survivor := newGeneratorTenant(t, s)
	testenv.Eventually(t, func() error { return survivor.tryApply("app", generatorTarget) })

	t.Run("while running", func(t *testing.T) {
		for name, test := range map[string]func(generatorTenant){
			"the manual's examples work":                generatorExamples,
			"the Secret and its copies come back":       generatorRestores,
			"each request rotates once":                 generatorRotatesOnRequest,
			"a schedule rotates":                        generatorRotatesOnSchedule,
			"inputs need consent":                       generatorInputs,
			"other people's Secrets are left alone":     generatorConflicts,
			"tokens are refused":                        generatorRefusesTokens,
			"a faulty spec deletes nothing":             generatorFaultySpecs,
			"a webhook's words are not passed on":       generatorWithholdsRefusals,
			"unlisted generators delete nothing":        unlistedGeneratorsDeleteNothing,
			"deletion follows the policy":               generatorDeletion,
			"the schema refuses contradictory settings": generatorSchema,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newGeneratorTenant(t, s))
			})
		}
	})

	// While no replicator runs, one generator gains a field, one loses its Secret and one is deleted.
	before := survivor.awaitCopy("app", nil)
	const keyAndHash = ", fields: [{key: id, sshKey: {}}, {key: p}, {key: auth, htpasswd: {username: a, field: p}}]"
	survivor.apply("hashed", generatorTarget+keyAndHash, "Synced")
	hashed := survivor.awaitCopy("hashed", nil)
	survivor.apply("lost", generatorTarget, "Synced")
	survivor.apply("doomed", generatorTarget, "Synced")
	lost, lostCopy := survivor.awaitCopy("lost", nil), survivor.secret(survivor.away, "lost")
	s.killReplicators(t)
	testenv.Must(t, survivor.tryApply("app", generatorTarget+", fields: [{key: password, random: {length: 8}}, {key: added}]"))
	survivor.deleteSecret(survivor, survivor.home, "lost")
	survivor.deleteGenerator("doomed", metav1.DeletePropagationBackground)
	s.startReplicator(t)
	after := survivor.awaitCopy("app", func(data map[string][]byte) bool { return len(data["added"]) == 32 })
	if generatorPasswordIsNot(before)(after.Data) {
		t.Error("a new field or the restart changed the password")
	}
	survivor.awaitCopy("lost", generatorPasswordIsNot(lost))
	if survivor.secret(survivor.away, "lost").UID != lostCopy.UID {
		t.Error("the copy was absent for a while")
	}
	survivor.awaitGone("doomed")
	s.settle(t)
	s.assertUntouched(t, hashed)

	for _, process := range append(s.replicators, s.collector) {
		for _, value := range []string{string(after.Data["password"]), base64.StdEncoding.EncodeToString(after.Data["password"]), "hunter2"} {
			if strings.Contains(process.Stderr(), value) {
				t.Errorf("the value %s is in a log", value)
			}
		}
	}

	// Nothing is left for the garbage collector to delete during later tests.
	s.Kubectl(t, "", "delete", "secgen", "--all", "--all-namespaces", "--wait=false")
	testenv.Eventually(t, func() error {
		left, err := s.secrets("").List(t.Context(), metav1.ListOptions{})
		testenv.Must(t, err)
		for _, secret := range left.Items {
			if owner := metav1.GetControllerOf(&secret); owner != nil && owner.Kind == "SecretGenerator" {
				return fmt.Errorf("%s/%s has outlived its generator", secret.Namespace, secret.Name)
			}
		}
		return nil
	})
	s.settle(t)
	s.Kubectl(t, "", "delete", "-f", definitions)
}

func generatorExamples(t generatorTenant) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/generator.md"))
	testenv.Must(t, err)
	var examples []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		examples = append(examples, strings.NewReplacer("namespace: default", "namespace: "+t.home, "dev, personal", t.away).Replace(block[1]))
	}
	puller := t.CreateNamespace(t, "gen-puller", pairs{"pulls": "private"}, nil)
	t.createTheirs(t.home, "robot", "", pairs{"decklog.io/allow-generators": "pull"})
	t.patchSecret(t, t.home, "robot", `{"stringData":{"token":"example"}}`)
	t.Kubectl(t, strings.Join(examples, "---\n"), "apply", "-n", t.home, "-f", "-")
	for _, name := range []string{"mypersonalsecret", "database", "pull"} {
		t.await(name, "Synced")
	}

	if copied := t.secret(t.away, "mysecret"); copied == nil || len(copied.Data) != 1 || len(copied.Data["password"]) != 32 ||
		len(copied.OwnerReferences) > 0 {
		t.Errorf("the copy is %v", copied)
	}
	if data := t.secret(t.home, "database").Data; string(data["url"]) != fmt.Sprintf("postgres://shop:%s@db:5432/shop", data["password"]) ||
		len(data["pin"]) != 6 {
		t.Errorf("the database's Secret has %s", data)
	}
	if login := t.secret(puller, "pull"); login == nil || login.Type != corev1.SecretTypeDockerConfigJson ||
		!strings.Contains(string(login.Data[".dockerconfigjson"]), `"password":"example"`) {
		t.Errorf("the login is %v", login)
	}
	table := t.Kubectl(t, "", "get", "secgen", "-n", t.home)
	if !regexp.MustCompile(`mypersonalsecret +mysecret +True +Synced +1 +1 `).MatchString(table) {
		t.Errorf("kubectl prints:\n%s", table)
	}
}

func generatorRestores(t generatorTenant) {
	t.apply("app", generatorTarget+", fields: [{key: password}, {key: user, value: shop}]", "Synced")
	first := t.awaitCopy("app", nil)
	t.deleteSecret(t, t.away, "app")
	t.awaitCopy("app", nil)
	t.assertUntouched(t, first)

	t.patchSecret(t, t.home, "app", `{"metadata":{"annotations":null,"ownerReferences":null},"stringData":{"user":"edited"}}`)
	latest := t.awaitCopy("app", generatorKeyIs("user", "shop"))
	if generatorPasswordIsNot(first)(latest.Data) || len(latest.OwnerReferences) != 1 {
		t.Errorf("the stripped Secret became %v", latest)
	}

	const deletions = 5
	copied := t.secret(t.away, "app")
	for range deletions {
		t.deleteSecret(t, t.home, "app")
		latest = t.awaitCopy("app", generatorPasswordIsNot(latest))
	}
	if t.secret(t.away, "app").UID != copied.UID {
		t.Error("the copy was absent for a while")
	}
	if passwords := t.passwordsUntil(first, latest); len(passwords) != 1+deletions {
		t.Errorf("%d deletions gave the passwords %v", deletions, passwords)
	}
}

func generatorRotatesOnRequest(t generatorTenant) {
	const rotations, spec = 8, generatorTarget + ", rotation: {keepPrevious: true}"
	t.apply("app", spec, "Synced")
	first := t.awaitCopy("app", nil)
	latest := first
	for i := range rotations {
		t.rotate("app", fmt.Sprint("request ", i))
		previous := latest
		latest = t.awaitCopy("app", generatorPasswordIsNot(previous))
		if string(latest.Data["password-previous"]) != string(previous.Data["password"]) {
			t.Fatalf("%s became %s", previous.Data, latest.Data)
		}
	}
	if status := t.apply("app", spec+", secret: {labels: {tier: web}}", "Synced"); status.LastRotationTime == "" ||
		status.NextRotationTime != "" {
		t.Errorf("the status is %+v", status)
	}
	if passwords := t.passwordsUntil(first, t.secret(t.home, "app")); len(passwords) != 1+rotations {
		t.Errorf("%d requests gave the passwords %v", rotations, passwords)
	}
}

func generatorRotatesOnSchedule(t generatorTenant) {
	t.apply("app", generatorTarget, "Synced")
	latest := t.awaitCopy("app", nil)
	testenv.Must(t, t.tryApply("app", generatorTarget+", rotation: {schedule: 1s}"))
	for range 2 {
		latest = t.awaitCopy("app", generatorPasswordIsNot(latest))
	}
	if status := t.apply("app", generatorTarget+", rotation: {schedule: 30d}", "Synced"); status.NextRotationTime <= status.LastRotationTime {
		t.Errorf("the status is %+v", status)
	}
}

func generatorInputs(t generatorTenant) {
	const spec = generatorTarget + ", fields: [{key: token, secretKeyRef: {name: input, key: password}}]"
	input := t.createTheirs(t.home, "input", "", pairs{"decklog.io/allow-generators": "app-2"})
	t.apply("app", spec, "InputUnavailable")
	t.assertUntouched(t, input)
	t.requests.assertUnread(t, input)
	if secret := t.secret(t.home, "app"); secret != nil {
		t.Fatalf("without consent there is %v", secret)
	}

	t.patchSecret(t, t.home, "input", `{"metadata":{"annotations":{"decklog.io/allow-generators":"app-2, app"}}}`)
	t.awaitCopy("app", generatorKeyIs("token", "theirs"))
	t.patchSecret(t, t.home, "input", `{"stringData":{"password":"second"}}`)
	allowed := t.awaitCopy("app", generatorKeyIs("token", "second"))

	t.patchSecret(t, t.home, "input", `{"metadata":{"annotations":null},"stringData":{"password":"private"}}`)
	t.await("app", "InputUnavailable")
	t.assertUntouched(t, allowed)
}

func generatorConflicts(t generatorTenant) {
	elsewhere := t.createTheirs(t.away, "elsewhere", "", pairs{"decklog.io/adopt": t.home + "/reacher"})
	t.apply("reacher", "secret: {name: elsewhere, namespace: AWAY}", "Refused")
	t.assertUntouched(t, elsewhere)
	t.requests.assertUnread(t, elsewhere)
	if secret := t.secret(t.home, "elsewhere"); secret != nil {
		t.Errorf("a refused generator made %v", secret)
	}

	existing := t.createTheirs(t.home, "existing", "", nil)
	t.apply("first", generatorTarget+", secret: {name: existing}", "Conflict")
	t.deleteGenerator("first", metav1.DeletePropagationBackground)
	t.apply("second", generatorTarget+", secret: {name: existing}, fields: [{key: password}, {key: added}]", "Conflict")
	t.assertUntouched(t, existing)
	t.requests.assertUnread(t, existing)
	t.patchSecret(t, t.home, "existing", fmt.Sprintf(`{"metadata":{"annotations":{"decklog.io/adopt":"%s/second"}}}`, t.home))
	adopted := t.awaitCopy("existing", generatorKeyIs("password", "theirs"))
	if adopted.UID != existing.UID || len(adopted.Data["added"]) != 32 {
		t.Errorf("the adopted Secret is %v", adopted)
	}
	t.apply("a-rival", "secret: {name: existing}", "Conflict")
	t.assertUntouched(t, adopted)

	// Neither of these is in the feed, so only a retry can find that it has gone.
	t.createTheirs(t.home, "blocked", "", nil)
	theirs := t.createTheirs(t.away, "blocked", "", nil)
	t.apply("blocked", generatorTarget, "Conflict")
	t.deleteSecret(t, t.home, "blocked")
	if status := t.await("blocked", "CopiesNotInSync"); status.CopiesWanted != 1 || status.CopiesInSync != 0 {
		t.Errorf("the status is %+v", status)
	}
	t.assertUntouched(t, theirs)
	t.deleteSecret(t, t.away, "blocked")
	t.await("blocked", "Synced")
}

func generatorRefusesTokens(t generatorTenant) {
	for i, kind := range []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken} {
		name := fmt.Sprint("token-", i)
		token := t.createTheirs(t.home, name, kind, pairs{
			corev1.ServiceAccountNameKey: "default", "decklog.io/allow-generators": "*", "decklog.io/adopt": t.home + "/" + name,
		})
		t.apply(name, generatorTarget, "Refused")
		t.apply(name+"-reader", "fields: [{key: password, secretKeyRef: {name: "+name+"}}]", "Refused")
		t.apply(name+"-maker", "secret: {type: "+string(kind)+", annotations: {kubernetes.io/service-account.name: default}}", "Refused")
		t.assertUntouched(t, token)
		if t.secret(t.home, name+"-reader") != nil || t.secret(t.home, name+"-maker") != nil || t.secret(t.away, name) != nil {
			t.Errorf("a %s was used", kind)
		}
	}
}

func generatorFaultySpecs(t generatorTenant) {
	t.apply("app", generatorTarget, "Synced")
	source, copied := t.awaitCopy("app", nil), t.secret(t.away, "app")
	for spec, reason := range map[string]string{
		`fields: [{key: url, template: "hunter2 {{ hunter2"}]`:             "InvalidSpec",
		`rotation: {schedule: often}`:                                      "InvalidSpec",
		`target: {selector: {matchExpressions: [{key: a, operator: Is}]}}`: "InvalidSpec",
		`secret: {labels: {a: "not a label"}}`:                             "InvalidSpec",
		`secret: {type: kubernetes.io/tls}`:                                "Conflict",
	} {
		if status := t.apply("app", spec, reason); strings.Contains(fmt.Sprint(status), "hunter2") {
			t.Errorf("the status quotes the template: %+v", status)
		}
	}
	t.assertUntouched(t, source)
	t.apply("app", `target: {namespaces: ["team-["]}`, "CopiesNotInSync")
	t.assertUntouched(t, copied)

	// The copy outlives its source for as long as the generator does, even one that cannot bring the source back.
	t.apply("app", generatorTarget+", rotation: {schedule: often}", "InvalidSpec")
	t.patchSecret(t, t.home, "app", `{"metadata":{"annotations":null}}`)
	t.apply("app", generatorTarget+", rotation: {schedule: seldom}", "InvalidSpec")
	t.deleteSecret(t, t.home, "app")
	t.apply("app", generatorTarget+", rotation: {schedule: never}", "InvalidSpec")
	t.assertUntouched(t, copied)
	t.deleteGenerator("app", metav1.DeletePropagationBackground)
	t.awaitGone("app")
}

func generatorWithholdsRefusals(t generatorTenant) {
	var allowed atomic.Bool
	t.webhook(t.T, t.home, "CREATE", func(*admissionv1.AdmissionRequest) string {
		if allowed.Load() {
			return ""
		}
		return "hunter2 is too weak"
	})
	status := fmt.Sprint(t.apply("app", "fields: [{key: password, value: hunter2}]", "WriteFailed"))
	if !strings.Contains(status, `webhook "test.example.com" denied`) || strings.Contains(status, "hunter2") {
		t.Errorf("the status is %s", status)
	}
	allowed.Store(true)
	t.await("app", "Synced")
}

func generatorDeletion(t generatorTenant) {
	t.apply("app", generatorTarget+", secret: {name: old}", "Synced")
	t.apply("app", "secret: {name: old}", "Synced")
	t.awaitAbsent(t, t.away, "old")
	t.apply("app", generatorTarget+", secret: {name: old}", "Synced")
	t.apply("app", generatorTarget+", secret: {name: new}", "Synced")
	t.awaitGone("old")
	t.awaitCopy("new", nil)
	t.deleteGenerator("app", metav1.DeletePropagationBackground)
	t.awaitGone("new")

	// Retain counts even when it is set on a generator that has become faulty.
	t.apply("kept", generatorTarget, "Synced")
	before, copied := t.awaitCopy("kept", nil), t.secret(t.away, "kept")
	t.apply("kept", generatorTarget+", deletionPolicy: Retain, rotation: {schedule: often}", "InvalidSpec")
	t.deleteGenerator("kept", metav1.DeletePropagationBackground)
	t.patchSecret(t, t.home, "kept", `{"stringData":{"note":"still a source"}}`)
	retained := t.awaitCopy("kept", generatorKeyIs("note", "still a source"))
	t.apply("kept", generatorTarget, "Synced")
	if now := t.secret(t.home, "kept"); len(retained.OwnerReferences) > 0 || now.UID != before.UID ||
		generatorPasswordIsNot(before)(now.Data) ||
		!equality.Semantic.DeepEqual(now.Data, retained.Data) || t.secret(t.away, "kept").UID != copied.UID {
		t.Errorf("%v was retained as %v and taken up as %v", before, retained, now)
	}
}

func generatorSchema(t generatorTenant) {
	for _, spec := range []string{
		`fields: [{key: a, value: x, template: z}]`, `fields: [{key: a, omit: true}]`, `fields: [{key: "a b"}]`,
		`fields: [{key: a, random: {length: 0}}]`, `fields: [{key: a, random: {length: 5000}}]`,
		`fields: [{key: a, random: {alphabet: Hex, characters: ab}}]`,
		`fields: [{key: a, secretKeyRef: {name: ../../other/secrets/a}}]`, `secret: {name: other/a}`, `deletionPolicy: Keep`,
	} {
		if err := t.tryApply("app", spec); !apierrors.IsInvalid(err) {
			t.Errorf("%s gives %v", spec, err)
		}
	}
	if crd := t.Kubectl(t, "", "get", "crd", "secretgenerators.decklog.io", "-o", "jsonpath={.metadata.annotations}"); slices.ContainsFunc(
		[]string{`"helm.sh/resource-policy":"keep"`, `"Prune=false,Delete=false"`, `"kustomize.toolkit.fluxcd.io/prune":"disabled"`},
		func(guard string) bool { return !strings.Contains(crd, guard) }) {
		t.Errorf("the CRD is not guarded against pruning: %s", crd)
	}
}
