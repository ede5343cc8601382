package replicator

import (
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/policy"
)

func TestCopiesThatAreNoLongerUpdatedCountAsWanted(t *testing.T) {
	type pairs = map[string]string
	var (
		invalid    = pairs{policy.ReplicateTo: "dev.*"}
		valid      = pairs{policy.ReplicateTo: "away"}
		badPattern = pairs{
			policy.ReflectionAllowed: "true", feed.ReflectorPrefix + "reflection-auto-enabled": "true",
			feed.ReflectorPrefix + "reflection-auto-namespaces": "(?!prod).*",
		}
		native      = feed.Entry{Manager: feed.ManagerPrefix + "home/db"}
		reflected   = feed.Entry{Manager: feed.ReflectorManagerPrefix + "home/db"}
		byReflector = feed.Entry{Annotations: pairs{feed.Reflects: "home/db", feed.AutoReflects: "True"}}
		byKubed     = feed.Entry{Labels: pairs{"kubed.appscode.com/origin.namespace": "home", "kubed.appscode.com/origin.name": "db"}}
		retained    = feed.Entry{Manager: native.Manager, Annotations: pairs{"decklog.io/on-source-deletion": "Retain"}}
		terminating = feed.Entry{Manager: native.Manager, Terminating: true}
		pulling     = feed.Entry{Annotations: pairs{"decklog.io/pull-from": "home/db"}}
		reflecting  = Rules{Dialects: []string{"reflector"}}
	)
	for name, test := range map[string]struct {
		rules Rules
		// source and receiver are the annotations of home/db and of the namespace away. existing is the object away/db.
		source, receiver pairs
		existing         feed.Entry
		wanted           int
	}{
		"an invalid source's copy":            {source: invalid, existing: native, wanted: 1},
		"an invalid source's copy from kubed": {source: invalid, existing: byKubed, wanted: 1},
		"a refused source's copy":             {rules: Rules{SourceNamespaces: []string{"other"}}, source: valid, existing: native, wanted: 1},
		"a copy behind a bad pattern":         {rules: reflecting, source: badPattern, existing: reflected, wanted: 1},
		"Reflector's copy behind one":         {rules: reflecting, source: badPattern, existing: byReflector, wanted: 1},
		"a copy behind a bad accept-from":     {source: valid, receiver: pairs{policy.AcceptFrom: "dev.*"}, existing: native, wanted: 1},
		"a stranger's object":                 {source: valid, receiver: pairs{policy.AcceptFrom: "dev.*"}},
		"a refused pull":                      {source: invalid, existing: pulling},
		"a copy that is being deleted":        {source: invalid, existing: terminating},
		"a copy in a dialect that is off":     {source: invalid, existing: reflected},
		"a retained copy":                     {existing: retained},
	} {
		rules, err := test.rules.compile()
		if err != nil {
			t.Fatal(err)
		}
		v, existing := newView(rules), test.existing
		existing.Kind, existing.Namespace, existing.Name = feed.Secrets, "away", "db"
		v.apply(&feed.Entry{Kind: feed.Namespaces, Name: "away", Annotations: test.receiver}, 1)
		v.apply(&feed.Entry{Kind: feed.Secrets, Namespace: "home", Name: "db", Annotations: test.source, Gone: test.source == nil}, 2)
		v.apply(&existing, 3)
		if got := v.count(); got.wanted != test.wanted || got.inSync != 0 {
			t.Errorf("%s: %d of %d are in step, want 0 of %d", name, got.inSync, got.wanted, test.wanted)
		}
	}
}
