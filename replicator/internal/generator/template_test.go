package generator

import (
	"strings"
	"testing"
)

func templateValues() map[string][]byte {
	return map[string][]byte{"user": []byte("app"), "db-password": []byte(`p@ss "w<rd/+`), "tls.key": []byte(" K\n"),
		"big": make([]byte, 600<<10)}
}

func TestTemplatesFillInFields(t *testing.T) {
	for text, want := range map[string]string{
		``:                               ``,
		`plain } text {`:                 `plain } text {`,
		"a\r\n{{ .user }}\n":             "a\r\napp\n",
		`{{.user|upper}} {{lower "AB"}}`: `APP ab`,
		`pg://{{ .user }}:{{ index . "db-password" | urlquery }}@db`: `pg://app:p%40ss%20%22w%3Crd%2F%2B@db`,
		`{{ quote (index . "db-password") }}`:                        `"p@ss \"w<rd/+"`,
		`{{ .tls.key | trim | b64enc }}`:                             `Sw==`,
		`{{ "{{" }}x {{- /* note */ -}} y`:                           `{{xy`,
		`{{ sha256sum "" }}`:                                         `e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855`,
	} {
		if got, err := render(text, templateValues()); err != nil || string(got) != want {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadTemplatesAreRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2\n{{ hunter2":                              "line 2 cannot be parsed",
		`{{ .db-password }}hunter2`:                        `index . "my-key"`,
		"\n\n{{ .hunter2 }}":                               "line 3: it uses a field that does not exist",
		`{{ hunter2 .user }}`:                              "unknown function",
		`{{ range 9999999999 }}hunter2{{ end }}`:           "are supported",
		`{{ printf "%999999999d" 1 }}hunter2`:              "are supported",
		`{{ define "hunter2" }}x{{ end }}`:                 "are supported",
		`{{ $hunter2 := .user }}`:                          "are supported",
		`{{ . }}hunter2`:                                   "are supported",
		`{{ .big }}hunter2{{ .big }}`:                      "1 MiB",
		"{{ .user" + strings.Repeat("|b64enc", 200) + "}}": "1 MiB",
		strings.Repeat("{{ .big | sha256sum }}", 2000):     "1 MiB",
	} {
		_, err := render(text, templateValues())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60s gives %v; want %q", text, err, want)
		}
	}
}
