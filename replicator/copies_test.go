package replicator_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestCopies(t *testing.T) {
	newStack(t, "--strip-metadata", "example.com/private-*").subtests(t, map[string]func(*testing.T, *stack){
		"are restored":                          copiesAreRestored,
		"go only where no longer wanted":        copiesAreWithdrawn,
		"match whole names":                     namesMatchWhole,
		"outlast invalid annotations":           invalidAnnotationsDeleteNothing,
		"may have long names":                   longNamesAreCopied,
		"are replaced if they cannot change":    unchangeableCopiesAreReplaced,
		"leave other controllers' marks behind": ownershipMarksAreLeftBehind,
		"keep what others add, and back off":    constantEditsAreReported,
		"can hold some keys under another name": keysAreChosen,
		"can be retained":                       retainedCopiesAreTakenUp,
		"can be kept as one's own":              retainedCopiesCanBeKept,
		"of ConfigMaps work alike":              configMapsAreCopied,
	})
}

func copiesAreRestored(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	source := s.createSecret(t, home, "db", "right", pairs{replicateTo: away})
	whole := func(copied *corev1.Secret) bool {
		return maps.EqualFunc(copied.Data, source.Data, bytes.Equal) && copied.Labels["decklog.io/copy"] == "true" &&
			copied.Annotations["decklog.io/source"] == home+"/db"
	}
	s.awaitSecret(t, away, "db", whole)
	s.deleteSecret(t, away, "db")
	uid := s.awaitSecret(t, away, "db", whole).UID
	for _, damage := range []string{
		`{"stringData":{"value":"wrong","extra":"x"}}`,
		`{"data":null}`,
		`{"metadata":{"labels":null,"annotations":null}}`,
		`{"data":null,"metadata":{"labels":null,"annotations":null}}`,
		annotation("decklog.io/source", "other/db"),
	} {
		s.patchSecret(t, away, "db", damage)
		if s.awaitSecret(t, away, "db", whole).UID != uid {
			t.Errorf("after %s the copy was not restored in place", damage)
		}
	}
	s.awaitEvent(t, home, "db", "Restored", away)
	s.assertUntouched(t, source)
	if s.metric(t, "copies_restored_total") == 0 {
		t.Error("no restoration was counted")
	}
}

func copiesAreWithdrawn(t *testing.T, s *stack) {
	label := testenv.UniqueName("team")
	home, kept, dropped := s.CreateNamespace(t, "ns", pairs{label: "a"}, nil), s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "db", "v",
		pairs{replicateTo: kept + ",\n" + dropped + " " + home, "decklog.io/replicate-to-matching": label + "=a; " + label + "=b"})
	survivor := s.awaitValue(t, kept, "db", "v")
	s.awaitValue(t, dropped, "db", "v")
	late := s.CreateNamespace(t, "ns", pairs{label: "b"}, nil)
	s.awaitValue(t, late, "db", "v")

	source := s.patchSecret(t, home, "db", annotation(replicateTo, kept))
	s.awaitAbsent(t, dropped, "db")
	s.patchNamespace(t, late, `{"metadata":{"labels":null}}`)
	s.patchNamespace(t, home, `{"metadata":{"labels":null}}`)
	s.awaitAbsent(t, late, "db")
	s.settle(t)
	s.assertUntouched(t, source, survivor)

	source = s.patchSecret(t, home, "db", `{"metadata":{"annotations":null}}`)
	s.awaitAbsent(t, kept, "db")
	s.assertUntouched(t, source)
}

func namesMatchWhole(t *testing.T, s *stack) {
	pay, team := s.namespace(t), testenv.UniqueName("team")
	strangers := []string{s.namedNamespace(t, "re"+pay+"-test"), s.namedNamespace(t, pay+"-test"), s.namedNamespace(t, team+"-ext")}
	member := s.namedNamespace(t, team+"-a")
	s.createSecret(t, s.namespace(t), "db", "v", pairs{replicateTo: fmt.Sprintf("%s, %s-*, !%s-ext", pay, team, team)})
	s.awaitValue(t, pay, "db", "v")
	s.awaitValue(t, member, "db", "v")
	s.settle(t)
	for _, namespace := range strangers {
		s.assertAbsent(t, namespace, "db")
	}
}

func invalidAnnotationsDeleteNothing(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	mistakes := []struct{ key, value, reason, remedy string }{
		{replicateTo, "team-[", "InvalidAnnotation", "plain list"},
		{"decklog.io/replicate-to-matching", "tls in (dev", "InvalidAnnotation", "tls in (dev,dev2)"},
		{"decklog.io/replicate-key", "value", "InvalidAnnotation", "replicate-keys"},
		{"decklog.io/replicate-keys", "valeu", "MissingKey", "valeu"},
	}
	var copies []*corev1.Secret
	for i, mistake := range mistakes {
		name := fmt.Sprint("db", i)
		s.createSecret(t, home, name, "v", pairs{replicateTo: away})
		copies = append(copies, s.awaitValue(t, away, name, "v"))
		s.patchSecret(t, home, name, annotation(mistake.key, mistake.value))
	}
	for i, mistake := range mistakes {
		s.awaitEvent(t, home, fmt.Sprint("db", i), mistake.reason, mistake.remedy)
	}
	s.patchNamespace(t, away, annotation("decklog.io/accept-from", "ns-.*"))
	s.patchSecret(t, home, "db0", annotation(replicateTo, away))
	s.awaitEvent(t, home, "db0", "InvalidAnnotation", away, "accept-from")
	s.assertUntouched(t, copies...)
}

func longNamesAreCopied(t *testing.T, s *stack) {
	label := testenv.UniqueName("long")
	home, away := s.namespace(t), s.CreateNamespace(t, "ns", pairs{label: "yes"}, nil)
	for _, name := range []string{strings.Repeat("a", 64), strings.Repeat("b.", 126) + "b"} {
		s.createSecret(t, home, name, "v", pairs{"kubed.appscode.com/sync": label})
		s.awaitValue(t, away, name, "v")
		s.patchSecret(t, away, name, `{"data":null,"metadata":{"labels":null,"annotations":null}}`)
		s.awaitValue(t, away, name, "v")
		s.awaitEvent(t, home, name, "Restored")
		s.deleteSecret(t, home, name)
		s.awaitAbsent(t, away, name)
	}
}

func unchangeableCopiesAreReplaced(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	asked := pairs{replicateTo: away, "decklog.io/deletion-policy": "Retain"}
	s.createSecret(t, home, "db", "first", asked)
	s.awaitValue(t, away, "db", "first")
	s.patchSecret(t, away, "db", `{"immutable":true,"stringData":{"value":"stuck"}}`)
	s.awaitValue(t, away, "db", "first")

	for _, value := range []string{"second", "third"} {
		s.deleteSecret(t, home, "db")
		source := newSecret(home, "db", value, asked)
		source.Type, source.Immutable = "example.com/custom", new(true)
		s.create(t, source)
		if copied := s.awaitValue(t, away, "db", value); copied.Type != source.Type || copied.Immutable == nil || !*copied.Immutable {
			t.Errorf("the copy has type %s and immutable %v", copied.Type, copied.Immutable)
		}
	}
}

func ownershipMarksAreLeftBehind(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	owner := s.createSecret(t, home, "owner", "x", nil)
	source := newSecret(home, "db", "v", pairs{
		replicateTo: away, "note": "kept", "example.com/private-note": "x",
		"kubectl.kubernetes.io/last-applied-configuration": "{}", "argocd.argoproj.io/tracking-id": "x",
		"meta.helm.sh/release-name": "x", "cert-manager.io/certificate-name": "x", "kustomize.toolkit.fluxcd.io/prune": "x",
	})
	source.Labels = pairs{
		"team": "kept", "app.kubernetes.io/instance": "x", "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "x",
		"kustomize.toolkit.fluxcd.io/name": "x", "helm.toolkit.fluxcd.io/name": "x", "controller.cert-manager.io/fao": "true",
	}
	source.Finalizers = []string{"example.com/hold"}
	source.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: owner.Name, UID: owner.UID}}
	s.create(t, source)
	copied := s.awaitValue(t, away, "db", "v")
	if !slices.Equal(foreignKeys(copied.ObjectMeta), []string{"note", "team"}) || copied.Annotations[replicateTo] != "" ||
		copied.Finalizers != nil || copied.OwnerReferences != nil {
		t.Errorf("the copy has %+v", copied.ObjectMeta)
	}
}

func constantEditsAreReported(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "db", "v", pairs{replicateTo: away, "dropped": "x"})
	s.awaitValue(t, away, "db", "v")
	marked := s.patchSecret(t, away, "db", `{"metadata":{"labels":{"their-label":"x"},"annotations":{"their-note":"x"}}}`)
	s.settle(t)
	s.assertUntouched(t, marked)
	s.patchSecret(t, home, "db", `{"metadata":{"annotations":{"dropped":null}}}`)
	s.awaitSecret(t, away, "db", func(copied *corev1.Secret) bool {
		return slices.Equal(foreignKeys(copied.ObjectMeta), []string{"their-label", "their-note"})
	})

	testenv.Eventually(t, func() error {
		s.setValue(t, away, "db", "theirs")
		if !slices.ContainsFunc(s.events(t, home, "db"), func(event corev1.Event) bool { return event.Reason == "Contested" }) {
			return fmt.Errorf("the other writer has not been reported")
		}
		return nil
	})
	s.awaitValue(t, away, "db", "v")
}

func keysAreChosen(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	const private = "the-private-key"
	source := newSecret(home, "tls", "", pairs{replicateTo: away + "," + home, "decklog.io/replicate-keys": "ca.crt, tls.crt = cert.pem",
		"decklog.io/replicate-as": "trust", "backup": private})
	source.Type, source.Data = corev1.SecretTypeTLS,
		map[string][]byte{"ca.crt": []byte("ca"), "tls.crt": []byte("cert"), "tls.key": []byte(private)}
	s.create(t, source)
	for _, namespace := range []string{home, away} {
		copied := s.awaitSecret(t, namespace, "trust", func(copied *corev1.Secret) bool {
			return maps.EqualFunc(copied.Data, map[string][]byte{"ca.crt": []byte("ca"), "cert.pem": []byte("cert")}, bytes.Equal)
		})
		if copied.Type != corev1.SecretTypeOpaque || strings.Contains(copied.String(), private) {
			t.Errorf("the copy is %s", copied)
		}
	}
	s.patchSecret(t, home, "tls", annotation("decklog.io/replicate-as", "renamed"))
	s.awaitSecret(t, away, "renamed", func(*corev1.Secret) bool { return true })
	s.awaitAbsent(t, away, "trust")
}

func retainedCopiesAreTakenUp(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "tls", "old", pairs{replicateTo: away, "decklog.io/deletion-policy": "Retain"})
	before := s.awaitValue(t, away, "tls", "old")
	s.deleteSecret(t, home, "tls")
	s.settle(t)
	// Some tools create first and annotate afterwards.
	s.createSecret(t, home, "tls", "new", pairs{"decklog.io/deletion-policy": "Retain"})
	s.settle(t)
	s.assertUntouched(t, before)
	s.patchSecret(t, home, "tls", annotation(replicateTo, away))
	if s.awaitValue(t, away, "tls", "new").UID != before.UID {
		t.Error("the copy was absent for a while")
	}
}

func retainedCopiesCanBeKept(t *testing.T, s *stack) {
	home, stripped, claimed := s.namespace(t), s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "db", "old", pairs{replicateTo: stripped + "," + claimed, "decklog.io/deletion-policy": "Retain"})
	s.awaitValue(t, stripped, "db", "old")
	s.awaitValue(t, claimed, "db", "old")
	s.deleteSecret(t, home, "db")
	s.settle(t)
	halfWay := s.patchSecret(t, stripped, "db", `{"metadata":{"labels":null,"annotations":null}}`)
	theirs := s.patchSecret(t, claimed, "db",
		`{"metadata":{"managedFields":[{}],"labels":{"decklog.io/copy":null},"annotations":{"decklog.io/source":null}}}`)

	// The annotation puts it in the feed, and does not make it a source.
	s.createSecret(t, home, "db", "unrelated", pairs{"decklog.io/allow-generators": "app"})
	s.settle(t)
	s.assertUntouched(t, halfWay, theirs)
	s.patchSecret(t, home, "db", annotation(replicateTo, claimed))
	s.awaitEvent(t, home, "db", "Conflict", claimed)
	s.assertUntouched(t, theirs)
}

func configMapsAreCopied(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	blob := make([]byte, 1_000_000)
	rand.Read(blob)
	source, err := s.Client.CoreV1().ConfigMaps(home).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "settings", Annotations: pairs{replicateTo: away}},
		Data:       pairs{"text": "grüß", "empty": ""}, BinaryData: map[string][]byte{"blob": blob},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	// A Secret of the same name is another object altogether.
	bystander := s.createSecret(t, away, "settings", "mine", nil)
	copies := s.Client.CoreV1().ConfigMaps(away)
	awaitCopy := func() (copied *corev1.ConfigMap) {
		testenv.Eventually(t, func() (err error) {
			if copied, err = copies.Get(t.Context(), "settings", metav1.GetOptions{}); err == nil &&
				(!maps.Equal(copied.Data, source.Data) || !bytes.Equal(copied.BinaryData["blob"], blob)) {
				err = fmt.Errorf("the copy has %q", copied.Data)
			}
			return err
		})
		return copied
	}
	damaged := awaitCopy()
	damaged.BinaryData = nil
	_, err = copies.Update(t.Context(), damaged, metav1.UpdateOptions{})
	testenv.Must(t, err)
	awaitCopy()
	testenv.Must(t, copies.Delete(t.Context(), "settings", metav1.DeleteOptions{}))
	awaitCopy()
	s.assertUntouched(t, bystander)
}
