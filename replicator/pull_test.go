package replicator_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	pullFrom   = "decklog.io/pull-from"
	pullableBy = "decklog.io/pullable-by"
)

func pulledObjectsStayTheirOwners(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.CreateNamespace(t, "team", nil, nil)
	mine := newSecret(away, "mine", "", pairs{pullFrom: home + "/db", "note": "n"})
	mine.Labels, mine.Data["own"] = pairs{"team": "b"}, []byte("x")
	mine = s.create(t, mine)
	source := newSecret(home, "db", "v", pairs{pullableBy: "team-*", "decklog.io/replicate-keys": "value"})
	source.Data["private"] = []byte("p")
	s.create(t, source)
	pulled := s.awaitData(t, away, "mine", pairs{"value": "v", "own": "x"})
	if pulled.UID != mine.UID || len(pulled.Labels) != 1 || pulled.Annotations["note"] != "n" {
		t.Errorf("%s became %s", mine, pulled)
	}
	s.setValue(t, away, "mine", "edited")
	s.awaitValue(t, away, "mine", "v")
	s.awaitEvent(t, away, "mine", "Restored", home+"/db")
	s.setValue(t, home, "db", "next")
	pulled = s.awaitValue(t, away, "mine", "next")

	// Its owner can also claim a copy that was pushed.
	s.patchSecret(t, home, "db", annotation(replicateTo, away))
	s.awaitValue(t, away, "db", "next")
	s.patchSecret(t, away, "db", annotation(pullFrom, home+"/db"))
	claimed := s.awaitSecret(t, away, "db", func(o *corev1.Secret) bool { return len(o.Labels) == 0 })
	s.deleteSecret(t, home, "db")
	s.awaitEvent(t, away, "db", "Refused")
	s.assertUntouched(t, pulled, claimed)
}

func refusedPullsTellNothing(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	s.createSecret(t, home, "private", "v", nil)
	s.createSecret(t, home, "unwilling", "v", pairs{pullableBy: "other"})
	s.createSecret(t, home, "invalid", "v", pairs{pullableBy: away + ",["})
	s.createSecret(t, home, "pushed", "v", pairs{replicateTo: away})
	s.createSecret(t, home, "reflected", "v", in(reflector, "reflection-allowed", "true"))
	messages := map[string]bool{}
	var pullers []*corev1.Secret
	for _, name := range []string{"missing", "private", "unwilling", "invalid", "pushed", "reflected"} {
		pullers = append(pullers, s.createSecret(t, away, "for-"+name, "", pairs{pullFrom: home + "/" + name}))
	}
	for _, puller := range pullers {
		event := s.awaitEvent(t, away, puller.Name, "Refused", pullableBy+"="+away)
		messages[strings.Replace(event.Message, puller.Annotations[pullFrom], "", 1)] = true
	}
	if len(messages) != 1 {
		t.Errorf("the refusals differ: %v", messages)
	}
	s.assertUntouched(t, pullers...)
}

func pullsNeedConsent(t *testing.T, s *stack) {
	home, closed := s.namespace(t), s.CreateNamespace(t, "ns", nil, pairs{"decklog.io/accept-from": "other"})
	s.createSecret(t, home, "db", "v", pairs{pullableBy: "*"})
	refused := []*corev1.Secret{
		s.createSecret(t, closed, "mine", "", pairs{pullFrom: home + "/db"}),
		s.createSecret(t, "kube-system", home, "", pairs{pullFrom: home + "/db"}),
	}
	s.awaitEvent(t, closed, "mine", "Refused", "accept-from")
	s.awaitEvent(t, "kube-system", home, "Refused", "protected")
	s.assertUntouched(t, refused...)
	s.deleteSecret(t, "kube-system", home)
	s.patchNamespace(t, closed, annotation("decklog.io/accept-from", home))
	s.awaitValue(t, closed, "mine", "v")
}

func pullsFormNoChains(t *testing.T, s *stack) {
	home := s.namespace(t)
	link := func(name, from string) *corev1.Secret {
		return s.createSecret(t, home, name, name, pairs{pullFrom: home + "/" + from, pullableBy: home})
	}
	s.createSecret(t, home, "first", "v", pairs{pullableBy: home})
	link("second", "first")
	refused := []*corev1.Secret{link("third", "second"), link("ping", "pong"), link("pong", "ping"), link("self", "self")}
	s.awaitValue(t, home, "second", "v")
	for _, name := range []string{"third", "ping", "pong"} {
		s.awaitEvent(t, home, name, "Refused", "use the first source")
	}
	s.awaitEvent(t, home, "self", "InvalidAnnotation", "from itself")
	s.settle(t)
	s.assertUntouched(t, refused...)
}

func typedObjectsPull(t *testing.T, s *stack) {
	home, away := s.namespace(t), s.namespace(t)
	tls := func(namespace, name, value string, annotations pairs) *corev1.Secret {
		secret := newSecret(namespace, name, "", annotations)
		secret.Type, secret.Data = corev1.SecretTypeTLS, map[string][]byte{"tls.crt": []byte(value), "tls.key": []byte(value)}
		return secret
	}
	s.create(t, tls(home, "tls", "v", in(reflector, "reflection-allowed", "true")))
	s.createSecret(t, home, "plain", "v", in(reflector, "reflection-allowed", "true"))
	s.create(t, tls(away, "placeholder", "", in(reflector, "reflects", home+"/tls")))
	frozen := tls(away, "frozen", "", in(reflector, "reflects", home+"/tls"))
	frozen.Immutable = new(true)
	refused := []*corev1.Secret{s.create(t, frozen), s.create(t, tls(away, "unsuited", "", in(reflector, "reflects", home+"/plain")))}
	s.awaitData(t, away, "placeholder", pairs{"tls.crt": "v", "tls.key": "v"})
	s.awaitEvent(t, away, "frozen", "Immutable")
	s.awaitEvent(t, away, "unsuited", "MissingKey", "type requires")
	s.assertUntouched(t, refused...)
}
