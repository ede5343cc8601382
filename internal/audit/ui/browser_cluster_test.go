//go:build browser

package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"

	"github.com/decklog/decklog/internal/test/testenv"
)

// hostileName is a legal name for a Role.
const hostileName = `"><img src=x id=injected onerror=document.title='injected'>`

func (b *tab) expectNoInjection() {
	b.t.Helper()
	if b.MustEval(`() => document.querySelector("#injected") !== null || document.title === "injected"`).Bool() {
		b.t.Error("text from the cluster became markup")
	}
}

func TestBrowserShowsAViewerTheirOwnNamespaceAsText(t *testing.T) {
	plane, nats := testenv.NewControlPlane(t, testenv.Options{}), testenv.NewNATS(t)
	role := func(name string) {
		plane.Kubectl(t, fmt.Sprintf(`{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":%q,"annotations":{"note":"</div><script id=injected>"}}}`, name), "-n", "shop", "create", "-f", "-")
	}
	for _, namespace := range []string{"shop", "bank"} {
		plane.Kubectl(t, "", "create", "namespace", namespace)
		plane.Kubectl(t, "", "-n", namespace, "create", "secret", "generic", "combination", "--from-literal=a=b")
	}
	plane.Kubectl(t, "", "-n", "shop", "create", "role", "viewer", "--verb=list", "--resource=roles,configmaps")
	plane.Kubectl(t, "", "-n", "shop", "create", "rolebinding", "viewer", "--role=viewer", "--user=alice")
	shared, probes, address := []string{"--kubeconfig", plane.Kubeconfig, "--nats-url", nats.URL}, testenv.FreeAddress(), testenv.FreeAddress()
	testenv.StartDecklog(t, append([]string{"collector", "--namespaces=shop,bank", "--include=roles,configmaps,secrets", "--sync-feed=false", "--listen", probes}, shared...)...).AwaitReady(t, probes)
	testenv.StartDecklog(t, append([]string{"ui", "--require-token", "--listen", address}, shared...)...).AwaitReady(t, address)
	home := "http://" + address + "/"

	b := newTab(t)
	b.open(home + "?namespace=shop")
	b.sees("h1", "Sign in")
	b.enter("token", "guess")
	b.sees(".problem", "does not accept this token")
	b.shoot("sign-in")
	b.enter("token", "Bearer "+plane.Token("alice")+" ")
	b.lists(".viewer", "alice")
	b.lists(".row .name", "viewer")

	t.Log("hostile names arrive live, and stay text in every view")
	role(hostileName)
	role("__proto__")
	role("safe\u202egpj.exe")
	b.sees(".row .name", "__proto__")
	b.sees(".row .name", `safe\u202egpj.exe`)
	b.click(".row .name", hostileName)
	b.lists(".detail h2", hostileName)
	b.sees(".added", "</div><script id=injected>")
	b.shoot("hostile")
	b.expectNoInjection()
	for _, view := range []input.Key{input.Digit2, input.Digit3} {
		b.press(view)
		b.click("td.name", hostileName)
		b.sees(".code", "<script id=injected>")
		b.expectNoInjection()
		if text := b.text("body"); strings.Contains(text, "combination") {
			t.Errorf("a viewer who may not list Secrets sees one: %s", text)
		}
	}
	b.enter("name", hostileName)
	b.lists("td.name", hostileName)

	t.Log("the other namespace is not offered, and its address shows nothing")
	b.click("a.brand", "decklog")
	b.lists(".namespace strong", "shop")
	b.enter("namespace", "bank")
	b.sees("[role=alert]", "may not list anything in the namespace bank")
	b.lists(".row")
	b.shoot("not-allowed")

	b.click("button", "Sign out")
	b.enter("token", plane.Token("admin"))
	b.sees(".row .name", "combination")
}
