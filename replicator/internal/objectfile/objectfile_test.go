package objectfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	secretYAML = `apiVersion: v1
kind: Secret  # the certificate
metadata:
  name: tls
  annotations:
    kubed.appscode.com/sync: tls=dev
data:
  a: YQ==
stringData:
  b: b/😀
`
	secretFields = `"metadata": {"name": "tls", "annotations": {"kubed.appscode.com\/sync": "tls=dev"}},` + "\n\t" +
		`"data": {"a": "YQ=="}, "stringData": {"b": "b/\ud83d\ude00"}`
	secretJSON = `{"apiVersion": "v1", "kind": "Secret", ` + secretFields + `}`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(secretYAML)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain":             secretYAML,
		"Windows":           "\ufeff" + strings.ReplaceAll(secretYAML, "\n", "\r\n"),
		"Python's bytes":    strings.Replace(secretYAML, "YQ==", "!!binary WVE9PQ==", 1),
		"UTF-16":            utf16,
		"several documents": "# Source: chart\n---\n---\nkind: Deployment\n--- # next\n\ufeff" + secretYAML + "...\n---\n# nothing\n",
		"List":              "kind: List\nitems:\n- " + strings.ReplaceAll(secretYAML, "\n", "\n  "),
		"JSON":              "\ufeff" + secretJSON,
		"JSON lines":        `{"kind": "Pod"}` + "\n" + secretJSON,
		"JSON array":        "[" + secretJSON + "]",
		"SecretList":        `{"kind": "SecretList", "items": [{` + secretFields + `}]}`,
	} {
		file, err := Read([]byte(content), "shop")
		if err != nil || len(file.Objects) != 1 || len(file.Faults) != 0 {
			t.Errorf("%s: %+v, %v", name, file, err)
			continue
		}
		o := file.Objects[0]
		got := fmt.Sprintln(o.Ref, o.Type, o.Annotations, o.Data)
		if got != "shop/tls Opaque map[kubed.appscode.com/sync:tls=dev] map[a:a b:b/😀]\n" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestFaultsComeWithLineAndFix(t *testing.T) {
	const sync = "    kubed.appscode.com/sync: "
	for _, test := range []struct {
		old, replacement string
		line             int
		fix              string
	}{
		{"tls=dev", "true", 6, `write kubed.appscode.com/sync: "true"`},
		{"tls=dev", "yes", 6, `"yes"`},
		{"tls=dev", "", 6, `sync: ""`},
		{"tls=dev", "tls=dev\n" + sync + "tls=dev2", 7, `sync: "tls in (dev,dev2)"`},
		{"tls=dev", "tls=dev\n" + sync + "team=a", 7, `replicate-to-matching: "tls=dev; team=a"`},
		{"tls=dev", "tls=dev\n  annotations: {a: b}", 7, "merge them"},
		{"tls=dev", "tls=dev\n    decklog.io/replicate-to: [dev, dev2]", 7, `"dev, dev2"`},
		{"tls=dev", "tls=dev\n    decklog.io/replicate-to: !dev", 7, `"!dev"`},
		{"annotations:", "annotation:", 5, "spelling"},
		{sync, "  kubed.appscode.com/sync: ", 6, "indentation"},
		{"  annotations:", "annotations:", 5, "indentation"},
		{"annotations:", "labels:", 6, "move it to annotations"},
		{"b/😀", "5432", 10, "put it in quotes"},
		{"YQ==", "hunter2!", 1, "stringData"},
		{"\n  a: YQ==", " hunter2", 1, "map names to text"},
		{"name: tls", "name: TLS", 1, "lower-case"},
		{"kind: Secret", "kind: secret", 1, "not a kind"},
		{"kind: Secret", "kind: SECRET", 1, "not a kind"},
		{"kind: Secret", "kind: LIST", 1, "not a kind"},
		{"tls=dev", "tls=dev\n    note:", 7, `write note: ""`},
		{"kind: Secret", "sort: Secret", 1, "apiVersion and kind"},
	} {
		file, err := Read([]byte(strings.Replace(secretYAML, test.old, test.replacement, 1)), "shop")
		if err != nil || len(file.Faults) != 1 {
			t.Errorf("%q: %+v, %v", test.replacement, file, err)
		} else if fault := file.Faults[0]; fault.Line != test.line || !strings.Contains(fault.Message, test.fix) ||
			strings.Contains(fault.Message, "hunter2") {
			t.Errorf("%q: %+v", test.replacement, fault)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	for content, remedy := range map[string]string{
		strings.Replace(secretYAML, "tls=dev", "*", 1):     "quote any value",
		strings.Replace(secretYAML, "YQ==", "*hunter2", 1): "quote any value",
		"{{- if .Values.on }}\n" + secretYAML:              "helm template",
		"```yaml\n" + secretYAML:                           "Markdown",
		secretJSON[:60]:                                    "neither YAML nor JSON",
	} {
		if _, err := Read([]byte(content), "shop"); err == nil || !strings.Contains(err.Error(), remedy) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", content, err)
		}
	}
}
