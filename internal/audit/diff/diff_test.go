package diff_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/internal/audit/diff"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFields(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`{"n":9007199254740992}`, `{"n":9007199254740993}`, "n 9007199254740992>9007199254740993;"},
		{`{"metadata":{"resourceVersion":"1","generation":1}}`, `{"metadata":{"resourceVersion":"2","generation":2}}`, ""},
		{`{"a":null}`, `{"b":{}}`, "a null>;b >{};"},
		{`{}`, `{"data":{"ca.crt":"x"}}`, `data["ca.crt"] >"x";`},
		{`{"a":{"b":1}}`, `{"a":[1]}`, `a {"b":1}>[1];`},
		{`{"l":[{"name":"a","v":1}]}`, `{"l":[{"name":"z"},{"name":"a","v":2}]}`, `l[a].v 1>2;l[z] >{"name":"z"};`},
		{`{"l":[{"name":"a"},{"name":"b"}]}`, `{"l":[{"name":"b"},{"name":"a"}]}`, `l[0].name "a">"b";l[1].name "b">"a";`},
		{`{"l":[1]}`, `{"l":[1,2]}`, "l [1]>[1,2];"},
		{`{"a":"hmac-sha256:01:aa","b":"hmac-sha256:01:bb"}`, `{"a":"hmac-sha256:01:aa","b":"hmac-sha256:01:cc"}`, "b changed;"},
		{`{"a":"hmac-sha256:01:aa","b":"redacted:"}`, `{"a":"hmac-sha256:02:bb","b":"redacted:"}`, "a unknown;b unknown;"},
	} {
		got := ""
		for _, f := range must(diff.Fields([]byte(c.before), []byte(c.after))) {
			switch {
			case f.Unknown:
				got += f.Path + " unknown;"
			case f.Redacted:
				got += f.Path + " changed;"
			default:
				got += fmt.Sprintf("%s %s>%s;", f.Path, f.Before, f.After)
			}
		}
		if got != c.want {
			t.Errorf("%s to %s: got %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestUnified(t *testing.T) {
	before := `{"data":{"key":"hmac-sha256:01:aa","text":"one\ntwo\n"},"n":9007199254740992}`
	after := `{"data":{"key":"hmac-sha256:02:bb","text":"one\n2\n"},"n":9007199254740993}`
	const want = `@@ -2,5 +2,5 @@
   key: (redacted, unknown whether changed)
   text: |
     one
-    two
-"n": 9007199254740992
+    2
+"n": 9007199254740993
`
	if got := must(diff.Unified([]byte(before), []byte(after))); got != want {
		t.Errorf("got\n%s", got)
	}
}

func generate(random *rand.Rand, depth int) any {
	words := []string{"", " ", "\n", "\t", "\r", "a", "yes", "No", "on", "~", "null", "true", "1", "0x1F", "0o7", "1e3", "1_0", "12:30", ".inf", "2026-12-25", "<<", "=", "- ", ": ", "#", "'", `"`, `\`, "|", "---", "\x1b[2J", "\x00", "\x7f", "\u0085", "\u009b", "\u202e", "\u2028", "\ufeff", "ü", "😀"}
	text := func() string {
		var text string
		for range 1 + random.IntN(3) {
			text += words[random.IntN(len(words))]
		}
		return text
	}
	switch choice := random.IntN(6); {
	case depth == 0 || choice == 0 && depth < 3:
		object := map[string]any{}
		for range random.IntN(4) {
			object[text()] = generate(random, depth+1)
		}
		return object
	case choice == 1 && depth < 3:
		list := []any{}
		for range random.IntN(3) {
			list = append(list, generate(random, depth+1))
		}
		return list
	case choice == 2:
		return []any{nil, true, 1.5, -3.0}[random.IntN(4)]
	}
	return text()
}

func TestKubectlReadsTheYAMLBackAndFieldsMissNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 3))
	previous := []byte("{}")
	for range 2000 {
		value := generate(random, 0)
		manifest := must(json.Marshal(value))
		text := must(diff.YAML(manifest))
		converted, err := yaml.YAMLToJSON([]byte(text))
		var back any
		if err != nil || json.Unmarshal(converted, &back) != nil || !reflect.DeepEqual(back, value) {
			t.Fatalf("%s became\n%s\nand then %s, %v", manifest, text, converted, err)
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Fatalf("raw control characters in %q", text)
		}
		if same := string(previous) == string(manifest); same != (len(must(diff.Fields(previous, manifest))) == 0) || len(must(diff.Fields(manifest, manifest))) > 0 {
			t.Fatalf("wrong fields from %s to %s", previous, manifest)
		}
		previous = manifest
	}
}

func TestClean(t *testing.T) {
	for manifest, want := range map[string]string{
		`{"metadata":{"name":"a","uid":"u","resourceVersion":"1","ownerReferences":[]},"spec":{"n":9007199254740993},"status":{}}`: `{"metadata":{"name":"a"},"spec":{"n":9007199254740993}}`,
		`{"apiVersion":"v1","kind":"Service","spec":{"clusterIP":"10.0.0.1","clusterIPs":["10.0.0.1"]}}`:                           `{"apiVersion":"v1","kind":"Service","spec":{}}`,
		`{"apiVersion":"v1","kind":"Service","spec":{"clusterIP":"None"}}`:                                                         `{"apiVersion":"v1","kind":"Service","spec":{"clusterIP":"None"}}`,
		`{"data":{"password":"redacted:"}}`:                "it is redacted, so the log does not have the value of data.password",
		`{"spec":{"env":[{"value":"hmac-sha256:01:aa"}]}}`: "it is redacted, so the log does not have the value of spec.env[0].value",
	} {
		got, err := diff.Clean([]byte(manifest))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
