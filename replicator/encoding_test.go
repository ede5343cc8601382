package replicator_test

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/plan"
)

func TestConfigMapsThatJSONCannotCarryAreWrittenExactly(t *testing.T) {
	c := cluster{testenv.Shared(t)}
	client, err := apiclient.New(c.Config)
	testenv.Must(t, err)
	// As JSON, each < takes six bytes, and the API server accepts 3 MiB.
	for name, value := range (pairs{"latin-1": "gr\xfc\xdf", "escapes": strings.Repeat("<", 600_000)}) {
		ref := plan.Ref{Kind: feed.ConfigMaps, Namespace: c.namespace(t), Name: name}
		_, err := client.Write(t.Context(), &plan.Object{Ref: ref, Data: pairs{"text": value}})
		testenv.Must(t, err)
		stored, err := client.Get(t.Context(), ref)
		testenv.Must(t, err)
		if stored.Data["text"] != value {
			t.Errorf("%s was stored as %.20q", name, stored.Data["text"])
		}
		testenv.Must(t, client.Delete(t.Context(), stored))
	}
}
