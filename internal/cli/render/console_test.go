package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
)

func TestProgressAndWarningsKeepOffTheAnswersLines(t *testing.T) {
	var screen strings.Builder
	console := NewConsole(&screen, &screen, false)
	fmt.Fprintln(console, "one")
	console.quiet = time.Time{}
	console.advance(41)
	fmt.Fprintln(console, "two")
	console.Warn(history.Warning{Text: "odd\x1b[2J"})
	console.Warn(history.Warning{Text: "odd\x1b[2J"})
	fmt.Fprintln(console, "three")
	const want = "one\n\r\x1b[Kread 1 records, up to 41 to go\r\x1b[Ktwo\nwarning: odd\\x1b[2J\nthree\n"
	if err := console.Close(); err != nil || screen.String() != want {
		t.Errorf("got %q, %v", screen.String(), err)
	}
}

func TestColourWrapsOnlyEscapedText(t *testing.T) {
	var out strings.Builder
	entry := history.Entry{User: "eve\x1b[2J", Before: []byte(`{"a":"x"}`)}
	entry.Type, entry.Data = "updated", []byte(`{"a":"\u001b[2J"}`)
	err := (&Printer{Out: &out, Format: Text, Colour: true, Patch: true}).Entry(&entry)
	if got := out.String(); err != nil || strings.Contains(got, "\x1b[2J") || !strings.Contains(got, "\x1b[31m-a: x\x1b[0m") {
		t.Errorf("got %q, %v", got, err)
	}
}
