package generator

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/replicator/internal/apiclient"
)

// prepareBehind runs Prepare on a cluster that has no generators, and whose answer about the Secret is given.
func prepareBehind(t *testing.T, code int, contentType, body string) (*Pass, error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/secretgenerators") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"apiVersion":"decklog.io/v1alpha1","kind":"SecretGeneratorList","items":[]}`)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
	defer server.Close()
	cluster, err := apiclient.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return New(cluster, zerolog.Nop()).Prepare(t.Context(), "shop", "db")
}

func TestOnlyTheAPIServerCanSayThatASecretIsAbsent(t *testing.T) {
	const absent = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404}`
	pass, err := prepareBehind(t, http.StatusNotFound, "application/json", absent)
	if err != nil || pass.KeepCopies {
		t.Errorf("the API server's 404 gave %v, and KeepCopies is %t", err, pass.KeepCopies)
	}
	for contentType, body := range map[string]string{"text/html": "<h1>Not Found</h1>", "application/json": `{"message":"no route"}`} {
		pass, err := prepareBehind(t, http.StatusNotFound, contentType, body)
		if err == nil || !pass.KeepCopies {
			t.Errorf("a proxy's 404 in %s gave %v, and KeepCopies is %t", contentType, err, pass.KeepCopies)
		}
	}
}

func TestAnAnswerThatCannotBeDecodedIsNotQuoted(t *testing.T) {
	for _, body := range []string{`{"data":{"password":"hunter2"}}`, `{"kind":"Secret","data":{"password":"hunter2"}}`} {
		_, err := prepareBehind(t, http.StatusOK, "application/json", body)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", body, err)
		}
	}
}
