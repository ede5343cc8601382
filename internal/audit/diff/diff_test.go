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
		{`{"l":[{"name":"a","v":1}]}`, `{"l":[{"name":"z"},{"name":"a","v":2}]}`, `l[z] >{"name":"z"};l[a].v 1>2;`},
		{`{"l":[{"name":"a"},{"name":"b"}]}`, `{"l":[{"name":"b"},{"name":"a"}]}`, "l reordered;"},
		{`{"l":[{"name":"a","v":1},{"name":"b"}]}`, `{"l":[{"name":"b"},{"name":"a","v":2}]}`, "l[a].v 1>2;l reordered;"},
		{`{"l":[{"port":80,"to":1},{"port":81,"to":2}]}`, `{"l":[{"port":81,"to":3},{"port":80,"to":4}]}`,
			"l[0].to 2>3;l[1].to 1>4;l reordered;"},
		{`{"l":[{"a":1},{"a":2}]}`, `{"l":[{"a":0},{"a":1},{"a":2}]}`, `l[0] >{"a":0};`},
		{`{"l":[{"a":1},{"a":1}]}`, `{"l":[{"a":2},{"a":1}]}`, `l[0].a 1>2;`},
		{`{"l":[{"port":80}]}`, `{"l":[{"port":8080}]}`, "l[0].port 80>8080;"},
		{`{"a":"\u003c","b":{"x":1,"y":2}}`, `{"a":"<","b":{"y":2, "x":1}}`, ""},
		{`{"a":"2026-01-01T00:00:00Z","b":1,"image":"x"}`, `{"b":2,"image":"y"}`, `image "x">"y";b 1>2;a "2026-01-01T00:00:00Z">;`},
		{`{"l":[1]}`, `{"l":[1,2]}`, "l [1]>[1,2];"},
		{`{"a":"hmac-sha256:01:aa","b":"hmac-sha256:01:bb"}`, `{"a":"hmac-sha256:01:aa","b":"hmac-sha256:01:cc"}`, "b changed;"},
		{`{"a":"hmac-sha256:01:aa","b":"redacted:"}`, `{"a":"hmac-sha256:02:bb","b":"redacted:"}`, "a unknown;b unknown;"},
	} {
		got := ""
		for _, f := range must(diff.Fields([]byte(c.before), []byte(c.after))) {
			switch {
			case f.Unknown:
				got += f.Path + " unknown;"
			case f.Reordered:
				got += f.Path + " reordered;"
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
	words := []string{
		"", " ", "\n", "\t", "\r", "a", "yes", "No", "on", "~", "null", "true", "1", "0x1F", "0o7", "1e3", "1_0",
		"12:30", ".inf", "2026-12-25", "<<", "=", "- ", ": ", "#", "'", `"`, `\`, "|", "---",
		"\x1b[2J", "\x00", "\x7f", "\u0085", "\u009b", "\u202e", "\u2028", "\ufeff", "ü", "😀",
	}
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
		same := string(previous) == string(manifest)
		if same != (len(must(diff.Fields(previous, manifest))) == 0) || len(must(diff.Fields(manifest, manifest))) > 0 {
			t.Fatalf("wrong fields from %s to %s", previous, manifest)
		}
		previous = manifest
	}
}
