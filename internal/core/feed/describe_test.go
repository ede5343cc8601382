package feed_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/subjects"
)

func describer(t *testing.T) func(kind feed.Kind, metadata, rest string) *feed.Entry {
	key := keys.Generate()
	return func(kind feed.Kind, metadata, rest string) *feed.Entry {
		t.Helper()
		entry, err := feed.Describe(kind, []byte(`{"metadata":{"namespace":"shop","name":"a.b",`+metadata+`},`+rest+`}`), key)
		if err != nil {
			t.Fatal(err)
		}
		return entry
	}
}

func TestWhichSecretsAreInTheFeed(t *testing.T) {
	describe := describer(t)
	for metadata, want := range map[string]bool{
		`"annotations":{"decklog.io/replicate-to":""}`:            true,
		`"annotations":{"kubed.appscode.com/sync":""}`:            true,
		`"labels":{"kubed.appscode.com/origin.name":"a"}`:         true,
		`"annotations":{"replicator.v1.mittwald.de/x":""}`:        true,
		`"managedFields":[{"manager":"decklog:home/a"}]`:          true,
		`"managedFields":[{"manager":"decklog-generator"}]`:       true,
		`"managedFields":[{"manager":"helm"}],"labels":{"a":"b"}`: false,
		`"annotations":{"notdecklog.io/replicate-to":"*"}`:        false,
	} {
		if entry := describe(feed.Secrets, metadata, `"type":"Opaque"`); entry.Gone == want {
			t.Errorf("%s gives %s", metadata, entry.Encode())
		}
	}
}

func TestDigestsCompareOnlyBetweenASourceAndItsCopies(t *testing.T) {
	describe := describer(t)
	source := describe(feed.Secrets, `"annotations":{"decklog.io/replicate-to":"*"}`, `"data":{"k":"djE=","other":"djI="}`).Digests
	renamed := describe(feed.Secrets, `"annotations":{"decklog.io/source":"shop/a.b"}`, `"data":{"new":"djE="}`).Digests
	unrelated := describe(feed.Secrets, `"annotations":{"decklog.io/source":"shop/c"}`, `"data":{"k":"djE="}`).Digests
	if source.KeyID != renamed.KeyID || source.Data["k"] != renamed.Data["new"] || source.Data["k"] == source.Data["other"] ||
		source.Data["k"] == unrelated.Data["k"] {
		t.Errorf("source %v, its copy %v, another's copy %v", source, renamed, unrelated)
	}
	otherKey := describer(t)(feed.Secrets, `"annotations":{"decklog.io/replicate-to":"*"}`, `"data":{"k":"djE="}`).Digests
	if source.KeyID == otherKey.KeyID || source.Data["k"] == otherKey.Data["k"] {
		t.Error("the digests do not depend on the key")
	}
}

func TestEntriesHoldNoValueAndSurviveTheWire(t *testing.T) {
	describe, names := describer(t), subjects.Sync("prod")
	const metadata = `"annotations":{"decklog.io/replicate-to":"*","note":"hunter2","decklog.io/note":"hunter2",` +
		`"kubed.appscode.com/note":"hunter2","replicator.v1.mittwald.de/note":"hunter2"}`
	for _, entry := range []*feed.Entry{
		describe(feed.ConfigMaps, metadata, `"data":{"a":"hunter2"},"binaryData":{"b":"hunter2="}`),
		describe(feed.Namespaces, metadata, `"spec":{}`),
		describe(feed.Generators, metadata, `"spec":{"fields":[{"value":"hunter2"},{"secretKeyRef":{"name":"in"}}]}`),
	} {
		body := entry.Encode()
		if strings.Contains(string(body), "hunter2") {
			t.Errorf("a value is in %s", body)
		}
		if got, err := feed.Decode(names, names.Object(entry.Object()), body); err != nil || !reflect.DeepEqual(got, entry) {
			t.Errorf("%s reads back as %+v, %v", body, got, err)
		}
		if _, err := feed.Decode(names, names.Object(subjects.NamespaceObject("other")), body); err == nil {
			t.Errorf("%s is accepted on another object's subject", body)
		}
	}
}
