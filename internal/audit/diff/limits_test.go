package diff_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/audit/diff"
)

func changedLines(hunks string) (changed []string) {
	for line := range strings.Lines(hunks) {
		if line[0] == '+' || line[0] == '-' {
			changed = append(changed, strings.TrimSpace(line[1:]))
		}
	}
	return changed
}

func TestOneChangedLineIsAOneLineDiff(t *testing.T) {
	for _, odd := range []string{"trailing ", "\ttab\t", "crlf\r", "  indented", "", "\x1b[2J", "😀\u00a0\u2028", "---", `back\slash`, "\x00"} {
		for _, ending := range []string{"", "\n", "\n\n"} {
			file := func(value string) []byte {
				text := odd + "\n" + strings.Repeat("key = value\n", 20) + value + "\n" + strings.Repeat(odd+"\n", 18) + "end" + ending
				return must(json.Marshal(map[string]any{"data": map[string]string{"app.conf": text}}))
			}
			hunks := must(diff.Unified(file("port = 1"), file("port = 2")))
			if got := fmt.Sprint(changedLines(hunks)); got != "[port = 1 port = 2]" || strings.ContainsAny(hunks, "\r\x1b\x00\u2028") {
				t.Errorf("with %q and %q:\n%s", odd, ending, hunks)
			}
		}
	}
	if hunks := must(diff.Unified([]byte(`{"a":"x\r\ny"}`), []byte(`{"a":"x\\r\ny"}`))); len(changedLines(hunks)) != 2 {
		t.Errorf("escaping hid a change:\n%s", hunks)
	}
}

func TestLongAndDeepManifestsAreShortened(t *testing.T) {
	numbers := func(digit string) string { return "[" + strings.Repeat(digit+",", 30_000) + "0]" }
	nested := func(digit string) string { return strings.Repeat("[", 9000) + digit + strings.Repeat("]", 9000) }
	for name, value := range map[string]func(string) string{"numbers": numbers, "nested": nested} {
		before, after := []byte(`{"spec":{"big":`+value("1")+`,"image":"a"}}`), []byte(`{"spec":{"big":`+value("2")+`,"image":"b"}}`)
		fields, hunks, text := must(diff.Fields(before, after)), must(diff.Unified(before, after)), must(diff.YAML(after))
		if len(fields) != 2 || fields[0].Path != "spec.image" || !fields[1].Shortened || !strings.HasPrefix(fields[1].Path, "spec.big") {
			t.Errorf("%s: %d fields, of which the first is %s", name, len(fields), fields[0].Path)
		}
		if len(hunks) > 1<<20 || len(text) > 5<<20 || strings.Contains(hunks, "# shortened") != (name == "numbers") {
			t.Errorf("%s: a diff of %d bytes and YAML of %d", name, len(hunks), len(text))
		}
	}
	one := strings.Replace(numbers("1"), "1,0]", "2,0]", 1)
	if got := changedLines(must(diff.Unified([]byte(`{"a":`+numbers("1")+`}`), []byte(`{"a":`+one+`}`)))); len(got) != 2 {
		t.Errorf("one changed number among many gave %d lines", len(got))
	}
}
