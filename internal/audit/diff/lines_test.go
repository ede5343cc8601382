package diff

import (
	"maps"
	"strings"
	"testing"
)

func TestFieldLinesAreThoseOfTheYAML(t *testing.T) {
	object := []byte(` {"metadata":{"name":"a","resourceVersion":"1"},"text":"x\n\ny\n",
		"spec":{"items":[{"name":"one","args":["p","q"]},{"name":"\u003c"}],"rules":[{},{"a":null}]}}`)
	text, err := YAML(object)
	lines, linesErr := FieldLines(object)
	if err != nil || linesErr != nil {
		t.Fatal(err, linesErr)
	}
	got := map[string]string{}
	for path, at := range lines {
		got[path] = strings.Join(strings.Fields(strings.Join(strings.Split(text, "\n")[at.First-1:at.Last], " ")), " ")
	}
	want := map[string]string{
		"metadata.name": "name: a", "text": "text: | x y", "spec.rules[0]": "- {}", "spec.rules[1].a": "- a: null",
		"spec.items[one].args": "- args: - p - q", "spec.items[one].name": "name: one", "spec.items[<].name": "- name: <",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
