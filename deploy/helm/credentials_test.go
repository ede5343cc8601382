package chart

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestCredentialsCommand(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	start := func(args ...string) *pod {
		return &pod{Process: testenv.StartDecklog(t, append([]string{"credentials", "--kubeconfig", r.plane.Kubeconfig, "-n", r.namespace}, args...)...)}
	}
	refused := func(status int, remedy string, args ...string) {
		t.Helper()
		if p := start(args...); p.Wait() != status || !strings.Contains(p.Stderr(), remedy) {
			t.Errorf("%v: exit status %d, want %d and %q:\n%s", args, p.Wait(), status, remedy, p.Stderr())
		}
	}

	var output string
	for _, p := range []*pod{start("made", "--key", "--passwords=a"), start("made", "--key", "--passwords=b"), start("made", "--key", "--passwords=a, c")} {
		output += p.awaitSuccess(t)
	}
	if entries := r.secret(t, "made"); len(entries) != 5 || strings.Count(output, "decklog.key.pub") != 1 || strings.Contains(output, string(entries["a"])) {
		t.Errorf("three at once made %d entries, and printed:\n%s", len(entries), output)
	}

	r.createSecret(t, "theirs", map[string]string{"a": "mine"})
	start("theirs", "--passwords=a").awaitSuccess(t)
	refused(1, "decklog did not make it", "theirs", "--passwords=a,b")
	if entries := r.secret(t, "theirs"); len(entries) != 1 || string(entries["a"]) != "mine" {
		t.Errorf("someone else's Secret became %q", entries)
	}

	start("made", "--share=a=login").awaitSuccess(t)
	r.kubectl(t, "patch", "secret", "made", "-p", `{"stringData": {"a": "rotated"}}`)
	start("made", "--share=a=login").awaitSuccess(t)
	if entries := r.secret(t, "login"); len(entries) != 2 || string(entries["password"]) != "rotated" {
		t.Errorf("the copy of a login holds %q", entries)
	}
	refused(1, "something other than the login", "made", "--share=a=made")
	refused(1, "something other than the login", "made", "--share=a=theirs")

	r.kubectl(t, "patch", "secret", "made", "-p", `{"data": {"decklog.key": null}}`)
	refused(1, "restore that entry", "made", "--key")
	start("tls", "--tls-hosts=a.example.com").awaitSuccess(t)
	refused(1, "delete the Secret", "tls", "--tls-hosts=b.example.com")
	refused(2, "--tls-hosts", "tls", "--key", "--webhook=x")
}
