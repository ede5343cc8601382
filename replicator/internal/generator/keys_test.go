package generator

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/api/equality"
)

func TestKeyPairsAndHashesStayUntilRotated(t *testing.T) {
	g := newGenerator(t, "g", `
rotation: {keepPrevious: true}
fields:
- {key: ssh-privatekey, sshKey: {}}
- {key: host, sshKey: {type: RSA, neverRotate: true}}
- {key: hash, bcrypt: {field: password}}
- {key: password}
- {key: config, template: 'hash={{ .hash | b64enc }}'}`)
	first := mustBuild(t, g, nil, noon())
	if again := mustBuild(t, g, first, noon()); !equality.Semantic.DeepEqual(again, first) {
		t.Fatalf("%s became %s", first.Data, again.Data)
	}
	g.Annotations[rotateAnnotation] = "1"
	second := mustBuild(t, g, first, noon())
	for key, changes := range map[string]bool{"ssh-privatekey": true, "ssh-publickey": true, "hash": true, "host": false, "host.pub": false} {
		if bytes.Equal(first.Data[key], second.Data[key]) == changes {
			t.Errorf("%s: changed should be %t", key, changes)
		}
	}
	if !bytes.Equal(second.Data["ssh-publickey-previous"], first.Data["ssh-publickey"]) {
		t.Error("the previous public key is not kept")
	}
	for private, want := range map[string][2]string{"ssh-privatekey": {"ssh-publickey", "ssh-ed25519"}, "host": {"host.pub", "ssh-rsa"}} {
		signer, err := ssh.ParsePrivateKey(second.Data[private])
		if err != nil || signer.PublicKey().Type() != want[1] ||
			!bytes.Equal(ssh.MarshalAuthorizedKey(signer.PublicKey()), second.Data[want[0]]) {
			t.Errorf("%s and %s are no pair: %v", private, want[0], err)
		}
	}
	if err := bcrypt.CompareHashAndPassword(second.Data["hash"], second.Data["password"]); err != nil {
		t.Error(err)
	}
}

func TestAnHtpasswdLineFollowsItsUserAndPassword(t *testing.T) {
	g := newGenerator(t, "g", `fields: [{key: password}, {key: user, value: ann},
  {key: auth, htpasswd: {username: '{{ .user }}', field: password}}]`)
	secret := mustBuild(t, g, nil, noon())
	// Checking a hash of this cost would take days.
	secret.Data["password"], secret.Data["auth"] = []byte("edited"), bytes.Replace(secret.Data["auth"], []byte("$10$"), []byte("$31$"), 1)
	user, hash, _ := strings.Cut(strings.TrimSpace(string(mustBuild(t, g, secret, noon()).Data["auth"])), ":")
	if err := bcrypt.CompareHashAndPassword([]byte(hash), []byte("edited")); err != nil || user != "ann" {
		t.Errorf("%s:%s, %v", user, hash, err)
	}
}

func TestUnusableKeyPairsAndHashesAreRefused(t *testing.T) {
	for spec, want := range map[string]string{
		`[{key: h, bcrypt: {field: none}}]`:                                    "does not exist",
		`[{key: p, random: {length: 73}}, {key: h, bcrypt: {field: p}}]`:       "72 bytes",
		`[{key: p}, {key: h, htpasswd: {username: "hunter2:", field: p}}]`:     "colon",
		`[{key: k, sshKey: {}}, {key: k.pub}]`:                                 "rename the field",
		`[{key: a, sshKey: {publicKey: p}}, {key: b, sshKey: {publicKey: p}}]`: "is taken",
		"[" + strings.Repeat("{key: h, bcrypt: {field: p}},", 11) + "]":        "more than 10",
	} {
		g := newGenerator(t, "g", "fields: "+spec)
		err := checkSpec(g)
		if err == nil {
			_, err = build(g, nil, nil, noon())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", spec, err)
		}
	}
	g := newGenerator(t, "g", `fields: [{key: k, sshKey: {}}]`)
	secret := mustBuild(t, g, nil, noon())
	secret.Data["k"] = []byte("hunter2")
	if _, err := build(g, secret, nil, noon()); err == nil || !strings.Contains(err.Error(), "remove it") {
		t.Errorf("a key that cannot be read gives %v", err)
	}
}
