//go:build browser

package ui

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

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
		const manifest = `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role",
			"metadata":{"name":%q,"annotations":{"note":"</div><script id=injected>"}}}`
		plane.Kubectl(t, fmt.Sprintf(manifest, name), "-n", "shop", "create", "-f", "-")
	}
	for _, namespace := range []string{"shop", "bank"} {
		plane.Kubectl(t, "", "create", "namespace", namespace)
		plane.Kubectl(t, "", "-n", namespace, "create", "secret", "generic", "combination", "--from-literal=a=b")
	}
	plane.Kubectl(t, "", "-n", "shop", "create", "role", "viewer", "--verb=list", "--resource=roles,configmaps")
	plane.Kubectl(t, "", "-n", "shop", "create", "rolebinding", "viewer", "--role=viewer", "--user=alice")
	shared, probes, address := []string{"--kubeconfig", plane.Kubeconfig, "--nats-url", nats.URL}, testenv.FreeAddress(), testenv.FreeAddress()
	collectorArgs := []string{"collector", "--namespaces=shop,bank", "--include=roles,configmaps,secrets", "--sync-feed=false"}
	testenv.StartDecklog(t, slices.Concat(collectorArgs, shared, []string{"--listen", probes})...).AwaitReady(t, probes)
	pageArgs := append([]string{"ui", "--require-token", "--review-interval=2s", "--listen", address}, shared...)
	testenv.StartDecklog(t, pageArgs...).AwaitReady(t, address)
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

	t.Log("every view drops what the viewer may no longer list, and shows it again when the right is back")
	for view, names := range map[string]string{"timeline": ".row .name", "state": "td.name", "compare": "td.name"} {
		b.open(home + "?namespace=shop&view=" + view)
		b.click(names, "__proto__")
		b.sees(".code", "__proto__")
		b.sees(".health", "Recording")
		plane.Kubectl(t, "", "-n", "shop", "delete", "rolebinding", "viewer")
		b.sees(".primary-pane [role=alert]", "Not allowed")
		b.lists(names + ", .code")
		plane.Kubectl(t, "", "-n", "shop", "create", "rolebinding", "viewer", "--role=viewer", "--user=alice")
		b.sees(names, "__proto__")
	}
	plane.Kubectl(t, "", "-n", "shop", "patch", "role", "viewer", "--type=json", "-p", `[{"op":"remove","path":"/rules/1"}]`)
	b.await("main", "no Roles", func(text string) bool {
		return !strings.Contains(text, "__proto__") && !strings.Contains(text, "Not allowed")
	})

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

func TestBrowserBadgesTellOfOutagesAndViewsRecover(t *testing.T) {
	plane, nats := testenv.NewControlPlane(t, testenv.Options{}), testenv.NewNATS(t)
	plane.Kubectl(t, "", "create", "namespace", "shop")
	plane.Kubectl(t, "", "-n", "shop", "create", "configmap", "settings")
	address := testenv.FreeAddress()
	collector := testenv.StartDecklog(t, "collector", "--namespaces=shop", "--include=configmaps", "--sync-feed=false",
		"--kubeconfig", plane.Kubeconfig, "--nats-url", nats.URL)
	page := testenv.StartDecklog(t, "ui", "--listen", address, "--nats-url", nats.URL)
	page.AwaitReady(t, address)
	b := newTab(t)
	b.open("http://" + address + "/?namespace=shop")
	const green = `.health [data-tone="covered"], .status [data-tone="live"]`
	allGreen := func() { b.lists(green, "Recording 2 kinds", "Live") }
	allGreen()

	for _, hang := range []struct {
		name           string
		process        *testenv.Process
		health, status string
	}{
		{"the collector", collector, "Collector silent", "Live"},
		{"the page's server", page, "Recording unknown", "Reconnecting…"},
		{"NATS", nats.Process, "Recording unknown", "Reconnecting…"},
	} {
		began := time.Now()
		hang.process.Signal(syscall.SIGSTOP)
		resume := sync.OnceFunc(func() { hang.process.Signal(syscall.SIGCONT) })
		t.Cleanup(resume)
		b.lists(".health, .status", hang.health, hang.status)
		t.Logf("the badges told that %s hangs after %s", hang.name, time.Since(began))
		b.shoot("hang")
		resume()
		allGreen()
	}

	began := time.Now()
	plane.KillAPIServers()
	b.lists(green, "Live")
	t.Logf("the badge told that the API server is down after %s: %s", time.Since(began), b.text(".health"))
	testenv.Must(t, plane.StartAPIServer(t.Context()))
	began = time.Now()
	allGreen()
	t.Logf("the badge told that it is back after %s", time.Since(began))

	t.Log("panels that failed load again")
	for _, panel := range []struct {
		open            func()
		selector, wants string
	}{
		{func() { b.click(".row .name", "settings") }, ".detail .code", "name: settings"},
		{func() { b.press(input.Digit2) }, "td.name", "settings"},
	} {
		nats.Stop()
		b.sees(".health", "Recording unknown")
		panel.open()
		b.sees("[role=alert]", "Trying again")
		nats.Start(t)
		b.sees(panel.selector, panel.wants)
		b.sees(`.health [data-tone="covered"]`, "Recording")
	}
}
