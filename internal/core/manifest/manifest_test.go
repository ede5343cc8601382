package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

type object = map[string]any

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// generator makes JSON out of the pieces that a scanner is likeliest to trip on.
type generator struct{ *rand.Rand }

func (g generator) text() string {
	pieces := []string{`"`, `\`, `\\"`, "}", "]", "{", ",", ":", "\n", "<", "ü", "\u2028", "name", "metadata", "data", "uid", "a"}
	var text string
	for range 1 + g.IntN(3) {
		text += pieces[g.IntN(len(pieces))]
	}
	return text
}

func (g generator) value(depth int) any {
	switch choice := g.IntN(4 + 2*min(depth, 1)); choice {
	case 4:
		return g.object(depth - 1)
	case 5:
		return []any{g.value(depth - 1), g.value(depth - 1)}[:g.IntN(3)]
	default:
		return []any{g.text(), json.Number("9007199254740993"), true, nil}[choice]
	}
}

func (g generator) object(depth int) object {
	members := object{}
	for range g.IntN(4) {
		members[g.text()] = g.value(depth)
	}
	return members
}

func (g generator) secret() (object, manifest.Identity) {
	id := manifest.Identity{Name: g.text(), Namespace: g.text(), UID: g.text(), ResourceVersion: g.text()}
	secret, metadata := g.object(3), g.object(2)
	metadata["name"], metadata["namespace"], metadata["uid"], metadata["resourceVersion"] = id.Name, id.Namespace, id.UID, id.ResourceVersion
	metadata["annotations"] = object{lastApplied: g.text(), g.text(): g.text(), "decklog.io/source": g.text()}
	metadata["managedFields"] = []any{object{"manager": "old", "time": "2020"}, object{"fieldsV1": g.object(2), "manager": "new", "time": "2021"}}
	secret["metadata"], secret["data"] = metadata, object{g.text(): g.text(), "key": g.text()}
	return secret, id
}

func (g generator) encode(t testing.TB, value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(g.IntN(2) == 0)
	encoder.SetIndent("", strings.Repeat(" ", g.IntN(2)))
	if err := encoder.Encode(value); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func decode(t testing.TB, data []byte) (value object) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

func secretPolicy(key *keys.Key) manifest.Policy {
	return manifest.Policy{Kind: subjects.Kind{Resource: "secrets"}, APIVersion: "v1", KindName: "Secret", Key: key}
}

func TestScanningAgreesWithEncodingJSON(t *testing.T) {
	key := keys.Generate()
	cleaner, g := manifest.NewCleaner(secretPolicy(key)), generator{rand.New(rand.NewPCG(1, 2))}
	for range 1000 {
		secret, id := g.secret()
		data := g.encode(t, secret)
		if got, err := manifest.Identify(data); err != nil || got != id {
			t.Fatalf("identity %+v, %v; want %+v in %s", got, err, id, data)
		}

		want := decode(t, data)
		want["apiVersion"], want["kind"] = "v1", "Secret"
		metadata := want["metadata"].(object)
		annotations := metadata["annotations"].(object)
		delete(metadata, "managedFields")
		delete(annotations, lastApplied)
		for name, value := range annotations {
			if name != "decklog.io/source" {
				annotations[name] = key.Digest([]byte(value.(string)), "secrets", id.Namespace, id.Name, "metadata", "annotations", name)
			}
		}
		for name, value := range want["data"].(object) {
			want["data"].(object)[name] = key.Digest([]byte(value.(string)), "secrets", id.Namespace, id.Name, "data", name)
		}
		body, last, err := cleaner.Clean(data, id)
		if err != nil || last.Manager != "new" || !reflect.DeepEqual(decode(t, body), want) {
			t.Fatalf("%v, manager %q\n  in %s\n got %s\nwant %v", err, last.Manager, data, body, want)
		}
	}
}

func TestListsAreReadWholeOrNotAtAll(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range 100 {
		items := []object{g.object(3), {"large": strings.Repeat("x", g.IntN(20000))}, g.object(3)}[:g.IntN(4)]
		data := bytes.TrimSpace(g.encode(t, object{"items": items, "metadata": object{"resourceVersion": "7", "continue": "more"}, "n": 1}))
		got := []object{}
		meta, err := manifest.ReadList(iotest.HalfReader(bytes.NewReader(data)), func(item []byte) error {
			got = append(got, decode(t, item))
			return nil
		})
		if err != nil || meta != (manifest.ListMeta{ResourceVersion: "7", Continue: "more"}) || !reflect.DeepEqual(got, items) {
			t.Fatalf("%v, %+v, %d items from %.200s", err, meta, len(got), data)
		}
		if _, err := manifest.ReadList(bytes.NewReader(data[:g.IntN(len(data))]), func([]byte) error { return nil }); !errors.Is(err, manifest.ErrMalformed) {
			t.Fatalf("a list that was cut short gave %v", err)
		}
	}
}

func TestRedactionPathsAsPeopleTypeThem(t *testing.T) {
	const in = `{"apiVersion":"v1","spec":{"env":[{"name":"a","value":"one"},{"value":"two"}],"tls.key":"three","n":4}}`
	for text, hidden := range map[string][]string{
		"spec.env[*].value": {"one", "two"}, "{.spec.env[].value}": {"one", "two"}, "$.spec.env.value": {"one", "two"}, "spec.*.*.value": {"one", "two"},
		"spec.env[1].value": {"two"}, "spec['tls.key']": {"three"}, `spec.tls\.key`: {"three"}, "spec.tls.key": {"three"},
		"spec.n": {"4"}, "spec": {"one", "two", "three", "4"}, "status": nil,
	} {
		path, err := manifest.ParsePath(text)
		if err != nil {
			t.Fatal(err)
		}
		body, _, err := manifest.NewCleaner(manifest.Policy{Redact: []manifest.Path{path}}).Clean([]byte(in), manifest.Identity{})
		for _, value := range []string{"one", "two", "three", "4"} {
			if err != nil || bytes.Contains(body, []byte(value)) == slices.Contains(hidden, value) {
				t.Errorf("%s gave %s, %v", text, body, err)
			}
		}
	}
	for _, text := range []string{"", "a..b", "a[", "spec.env[?(@.name)]", "metadata", "metadata.uid", "*"} {
		if path, err := manifest.ParsePath(text); err == nil {
			t.Errorf("%q was read as %q", text, path)
		}
	}
}

func TestAManagerThatCannotBeToldIsNotNamed(t *testing.T) {
	for _, other := range []string{`{"manager":"b","time":"2020"}`, `{"manager":"b","subresource":"scale"}`} {
		in := `{"metadata":{"managedFields":[` + other + `,{"manager":"a","time":"2020"}]}}`
		body, last, err := manifest.NewCleaner(manifest.Policy{KeepManagedFields: true}).Clean([]byte(in), manifest.Identity{})
		if err != nil || last.Manager != "" || !bytes.Contains(body, []byte("managedFields")) {
			t.Errorf("%s, %q, %v", body, last.Manager, err)
		}
	}
}

func FuzzScanners(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(5, 6))}
	for range 10 {
		secret, _ := g.secret()
		f.Add(g.encode(f, secret))
		f.Add(fmt.Appendf(nil, `{"type":"ADDED","object":%s}`, g.encode(f, secret)))
		f.Add(g.encode(f, object{"items": []any{secret}}))
	}
	f.Add([]byte(`{"d\u0061ta":{"a":"x"},"data":["y"],"metadata":{"annotations":[1]}}`))
	cleaner := manifest.NewCleaner(secretPolicy(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		// On any input, these must only return.
		_, _, _ = manifest.SplitEvent(data)
		_, _ = manifest.ReadList(bytes.NewReader(data), func([]byte) error { return nil })
		id, _ := manifest.Identify(data)
		body, _, err := cleaner.Clean(data, id)

		var before, after map[string]json.RawMessage
		if json.Unmarshal(data, &before) != nil || before == nil {
			return
		}
		if err != nil && len(data) < 200 || err == nil && json.Unmarshal(body, &after) != nil {
			t.Fatalf("valid JSON gave %s, %v", body, err)
		}
		var values map[string]string
		if raw := after["data"]; raw != nil && string(raw) != `"redacted:"` && json.Unmarshal(raw, &values) != nil {
			t.Fatalf("data was kept: %s", body)
		}
		for _, value := range values {
			if value != "redacted:" {
				t.Fatalf("a value was kept: %s", body)
			}
		}
	})
}
