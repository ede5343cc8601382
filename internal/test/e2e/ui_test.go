package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

// uiClient calls the API of a page.
type uiClient struct {
	t      *testing.T
	client *http.Client
	base   string
}

// get returns the status and the first line of an answer, which for a short timeline is all that is stored.
func (c uiClient) get(token, path string, args ...any) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), testenv.Patience)
	defer cancel()
	response, err := c.open(ctx, token, fmt.Sprintf(path, args...))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	return fmt.Sprint(response.StatusCode, " ", line)
}

func (c uiClient) open(ctx context.Context, token, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+"/api/"+path, nil)
	testenv.Must(c.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return c.client.Do(request)
}

// await returns the submatches once an answer matches a pattern.
func (c uiClient) await(pattern, token, path string, args ...any) (found []string) {
	c.t.Helper()
	testenv.Eventually(c.t, func() error {
		answer := c.get(token, path, args...)
		if found = regexp.MustCompile(pattern).FindStringSubmatch(answer); found == nil {
			return fmt.Errorf("%s: got %s, want %s", fmt.Sprintf(path, args...), answer, pattern)
		}
		return nil
	})
	return found
}

func TestUIShowsEachViewerOnlyWhatTheyMayList(t *testing.T) {
	t.Parallel()
	plane, nats := testenv.Shared(t), testenv.NewNATS(t)
	shop, bank := plane.CreateNamespace(t, "ui-shop", nil, nil), plane.CreateNamespace(t, "ui-bank", nil, nil)
	plane.Kubectl(t, strings.NewReplacer("SHOP", shop, "BANK", bank).Replace(`{"apiVersion":"v1","kind":"List","items":[
		{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"SHOP","name":"prices"}},
		{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"SHOP","name":"hidden-secret"}},
		{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"BANK","name":"hidden-accounts"}},
		{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"namespace":"SHOP","name":"viewer"}},
		{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"namespace":"SHOP","name":"page"}},
		{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"namespace":"SHOP","name":"viewer"},
		 "rules":[{"apiGroups":[""],"resources":["configmaps"],"verbs":["list"]},{"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}]},
		{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"RoleBinding","metadata":{"namespace":"SHOP","name":"viewer"},
		 "roleRef":{"apiGroup":"rbac.authorization.k8s.io","kind":"Role","name":"viewer"},"subjects":[{"kind":"Group","name":"system:serviceaccounts:SHOP"}]}]}`), "create", "-f", "-")
	testenv.StartDecklog(t, "collector", "--kubeconfig", plane.Kubeconfig, "--nats-url", nats.URL, "--namespaces", shop+","+bank, "--include=configmaps,secrets", "--sync-feed=false")

	pair, address := testenv.NewKeyPair(t), testenv.FreeAddress()
	testenv.StartDecklog(t, "ui", "--listen", address, "--require-token", "--review-interval=2s", "--tls-cert-file", pair.Cert, "--tls-key-file", pair.Key,
		"--nats-url", nats.URL, "--kubeconfig", plane.KubeconfigFor(t, plane.ServiceAccountToken(t, shop, "page")))
	certificate, err := os.ReadFile(pair.Cert)
	testenv.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	page := uiClient{t: t, base: "https://" + address, client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}}
	admin, viewer := plane.Token("admin"), plane.ServiceAccountToken(t, shop, "viewer")

	t.Log("a page that may not review tokens shows nothing, and says why")
	page.await(`^503 .*allowed to create tokenreviews`, admin, "session")
	plane.Kubectl(t, "", "create", "clusterrolebinding", shop, "--clusterrole=system:auth-delegator", "--serviceaccount="+shop+":page")

	secret := page.await(`"hidden-secret".*?"sequence":(\d+)`, admin, "state?namespace=%s", shop)[1]
	prices := page.await(`"prices".*?"sequence":(\d+)`, admin, "state?namespace=%s", shop)[1]
	accounts := page.await(`"hidden-accounts".*?"sequence":(\d+)`, admin, "state?namespace=%s", bank)[1]
	page.await(`"resource":"configmaps"`, admin, "coverage?namespace=%s", shop)

	for path, want := range map[string]string{
		"session":                                                                `^200 .*:viewer".*` + shop,
		"timeline?namespace=" + shop:                                             `^200 .*"prices".*"current":true`,
		"state?namespace=" + shop:                                                `^200 .*"prices"`,
		"compare?since=1h&namespace=" + shop:                                     `^200 .*"prices"`,
		"coverage?namespace=" + shop:                                             `^200 .*"configmaps"`,
		"record?namespace=" + shop + "&sequence=" + prices:                       `^200 .*name: prices`,
		"blame?namespace=" + shop + "&sequence=" + prices:                        `^200 .*name: prices`,
		"blame?namespace=" + shop + "&sequence=" + secret:                        `^404 `,
		"health?namespace=" + shop:                                               `^200 .*"configmaps"`,
		"record?namespace=" + shop + "&sequence=" + secret:                       `^404 `,
		"record?namespace=" + shop + "&sequence=" + accounts:                     `^404 `,
		"record?namespace=" + shop + "&sequence=" + prices + "&before=" + secret: `^404 `,
	} {
		if got := page.get(viewer, "%s", path); !regexp.MustCompile(want).MatchString(got) || regexp.MustCompile(`hidden|"secrets"|`+bank).MatchString(got) {
			t.Errorf("%s: got %s, want %s and nothing hidden", path, got, want)
		}
		for _, token := range []string{"", "guess"} {
			if got := page.get(token, "%s", path); !strings.HasPrefix(got, "401 ") {
				t.Errorf("%s with the token %q: got %s", path, token, got)
			}
		}
	}
	for _, path := range []string{"timeline", "state", "compare", "coverage", "check", "record", "blame", "health"} {
		existing, madeUp := page.get(viewer, "%s?since=1h&sequence=%s&namespace=%s", path, accounts, bank), page.get(viewer, "%s?namespace=nowhere", path)
		if !strings.HasPrefix(existing, "403 ") || strings.ReplaceAll(existing, bank, "nowhere") != madeUp {
			t.Errorf("%s: another's namespace gives %s, and a made-up one %s", path, existing, madeUp)
		}
	}

	if got := page.get(viewer, "state?namespace=%s", shop); !strings.Contains(got, `"limited":true`) {
		t.Errorf("the viewer is not told that kinds are left out: %s", got)
	}
	if got := page.get(admin, "state?namespace=%s", shop); strings.Contains(got, "cannot be listed and watched") {
		t.Errorf("a token brings a warning about kinds that hold no state: %s", got)
	}

	t.Log("an open timeline hides new objects too, and ends so that a lost right takes effect")
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	timeline, err := page.open(ctx, plane.ServiceAccountToken(t, shop, "viewer"), "timeline?namespace="+shop)
	testenv.Must(t, err)
	defer timeline.Body.Close()
	_, err = plane.Client.CoreV1().Secrets(shop).Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "hidden-later"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	plane.Kubectl(t, "", "-n", shop, "delete", "rolebinding", "viewer")
	all, err := io.ReadAll(timeline.Body)
	if err != nil || !strings.Contains(string(all), "prices") || strings.Contains(string(all), "hidden") {
		t.Errorf("the timeline ended with %v after %s", err, all)
	}
	page.await(`^403 `, viewer, "timeline?namespace=%s", shop)
}

func TestUIAcceptsOnlyTokensForItsAudience(t *testing.T) {
	t.Parallel()
	plane, nats, address := testenv.Shared(t), testenv.NewNATS(t), testenv.FreeAddress()
	namespace := plane.CreateNamespace(t, "ui-audience", nil, nil)
	plane.Kubectl(t, "", "-n", namespace, "create", "serviceaccount", "viewer")
	testenv.StartDecklog(t, "ui", "--listen", address, "--token-audiences=decklog", "--nats-url", nats.URL, "--kubeconfig", plane.Kubeconfig).AwaitReady(t, address)
	page := uiClient{t: t, client: http.DefaultClient, base: "http://" + address}
	page.await(`^401 `, plane.ServiceAccountToken(t, namespace, "viewer"), "session")
	page.await(`^401 `, plane.Token("admin"), "session")
	// No collector has run, and only a viewer who was let in is told so.
	page.await(`^503 .*start a collector`, strings.TrimSpace(plane.Kubectl(t, "", "-n", namespace, "create", "token", "viewer", "--audience=decklog")), "session")
}
