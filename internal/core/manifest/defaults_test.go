package manifest_test

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

func TestGeneratorsAreAlwaysRedacted(t *testing.T) {
	const generator = `{"apiVersion":"decklog.io/v1alpha1","kind":"SecretGenerator","metadata":{"name":"db","annotations":{"note":"hunter2","decklog.io/rotate":"friday"}},
		"spec":{"secret":{"name":"login","annotations":{"a.b/c":"hunter2"}},"dockerConfig":{"registry":"r.example.com","username":"hunter2","password":"hunter2"},
		"fields":[{"key":"first","value":"hunter2"},{"key":"second","template":"hunter2{{ .first }}"},{"key":"third","random":{"length":48}}]}}`
	cleaner := manifest.NewCleaner(manifest.Policy{Kind: subjects.Kind{Group: "decklog.io", Resource: "secretgenerators"}})
	body, _, err := cleaner.Clean([]byte(generator), manifest.Identity{Namespace: "shop", Name: "db"})
	if err != nil || strings.Contains(string(body), "hunter2") {
		t.Fatalf("got %s, %v", body, err)
	}
	for _, kept := range []string{"friday", "login", "a.b/c", "r.example.com", "second", `"length":48`} {
		if !strings.Contains(string(body), kept) {
			t.Errorf("%s is missing from %s", kept, body)
		}
	}
}
