package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/subjects"
)

func resourceList(groupVersion string, names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"kind":"Thing","namespaced":%t,"verbs":["list","watch"]}`, name, name != "nodes")
	}
	return fmt.Sprintf(`{"groupVersion":%q,"resources":[%s]}`, groupVersion, strings.Join(names, ","))
}

// discoverFrom asks a server without aggregated discovery. An answer in changes replaces the usual one, and "404" removes it.
func discoverFrom(t *testing.T, changes map[string]string) (Snapshot, error) {
	t.Helper()
	answers := map[string]string{
		"/api":    `{"versions":["v1"]}`,
		"/api/v1": resourceList("v1", "pods", "pods/status", "nodes"),
		"/apis": `{"groups":[{"name":"a.io","preferredVersion":{"groupVersion":"a.io/v1","version":"v1"},
			"versions":[{"groupVersion":"a.io/v2","version":"v2"},{"groupVersion":"a.io/v1","version":"v1"}]}]}`,
		"/apis/a.io/v1": resourceList("a.io/v1", "both"),
		"/apis/a.io/v2": resourceList("a.io/v2", "both", "newer"),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := cmp.Or(changes[r.URL.Path], answers[r.URL.Path], "404")
		if answer == "404" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if strings.Contains(answer, "Forbidden") {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, answer)
	}))
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	c := New(client, func(subjects.Kind, string) {})
	err = c.discover(t.Context())
	return c.Snapshot(), err
}

func TestKindsComeFromThePreferredVersionThatAnswers(t *testing.T) {
	type pairs = map[string]string
	for name, c := range map[string]struct{ changes, kinds, failed pairs }{
		"all answer":          {nil, pairs{"pods": "v1", "both.a.io": "v1", "newer.a.io": "v2"}, nil},
		"the preferred fails": {pairs{"/apis/a.io/v1": "404"}, pairs{"pods": "v1", "both.a.io": "v2", "newer.a.io": "v2"}, pairs{"a.io": "v1"}},
		"a whole group fails": {pairs{"/apis/a.io/v1": "404", "/apis/a.io/v2": "<html>"}, pairs{"pods": "v1"}, pairs{"a.io": "v1"}},
		"the core fails":      {pairs{"/api/v1": "<html>"}, pairs{"both.a.io": "v1", "newer.a.io": "v2"}, pairs{"": "v1"}},
	} {
		snapshot, err := discoverFrom(t, c.changes)
		kinds := pairs{}
		for id, kind := range snapshot.Kinds {
			if clusterScoped := kind.Namespace == subjects.ClusterScope; clusterScoped != (id.Resource == "nodes") {
				t.Errorf("%s: %s has the scope %q", name, id, kind.Namespace)
			} else if !clusterScoped {
				kinds[id.String()] = kind.Version
			}
		}
		if err != nil || !maps.Equal(kinds, c.kinds) || !maps.Equal(snapshot.Failed, c.failed) {
			t.Errorf("%s: kinds %v, failed %v, error %v", name, kinds, snapshot.Failed, err)
		}
	}
}

func TestAFailedDiscoveryRemovesNoKindAndGivesItsCause(t *testing.T) {
	const forbidden = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Forbidden","code":403,"message":"not for anonymous"}`
	for _, c := range []struct{ path, answer, want string }{
		{"/api", "404", "check --kubeconfig"},
		{"/api/v1", "404", "check --kubeconfig"},
		{"/api", "<html>", "is not a Kubernetes API"},
		{"/apis", "[]", "is not a Kubernetes API"},
		{"/apis", "404", "could not find"},
		{"/api", forbidden, "not for anonymous; grant"},
	} {
		snapshot, err := discoverFrom(t, map[string]string{c.path: c.answer})
		if err == nil || !strings.Contains(err.Error(), c.want) || snapshot.Kinds != nil {
			t.Errorf("%s answering %s gave %v and %v", c.path, c.answer, err, snapshot.Kinds)
		}
	}
}
