package diff

import (
	"bufio"
	"bytes"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	udiff "github.com/aymanbagabas/go-udiff"
	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/decklog/decklog/internal/core/escape"
)

const (
	// maxCompared is the most YAML of each side that a diff looks at.
	maxCompared = 8 << 20
	// maxLines is the most lines that a diff removes, and the most that it adds.
	maxLines = 10_000
)

// Unified returns the hunks of a unified diff between two manifests as YAML, less the fields that change with
// every write. Either manifest may be nil. A diff that passes the limits ends with a line that says so.
func Unified(before, after []byte) (string, error) {
	fields, err := compareManifests(before, after)
	if err != nil {
		return "", err
	}
	// A change of key must not look like a change of every value.
	masked := map[*byte]bool{}
	for _, f := range fields {
		if f.Unknown && f.Redacted {
			masked[&f.Before[0]], masked[&f.After[0]] = true, true
		}
	}
	oldText, oldCut := textOf(before, masked)
	newText, newCut := textOf(after, masked)
	edits, tooMany := firstEdits(oldText, newText)
	if tooMany {
		// The lines after the last edit would pass for unchanged.
		oldText = oldText[:edits[len(edits)-1].End]
	}
	hunks, err := udiff.ToUnified("a", "b", oldText, edits, udiff.DefaultContextLines)
	hunks = strings.TrimPrefix(hunks, "--- a\n+++ b\n")
	switch {
	case tooMany:
		hunks += "# shortened to 10,000 removed and 10,000 added lines; `decklog get -o yaml` prints each state\n"
	case oldCut || newCut:
		hunks += "# shortened: only the first 8 MiB of YAML were compared; `decklog get -o yaml` prints each state\n"
	}
	// Escaping comes last, so that it cannot make two lines look the same to the diff.
	hidden := func(r rune) bool { return r != '\n' && r != '\t' && (escape.IsControl(r) || r == utf8.RuneError) }
	return escape.Runes(hunks, hidden, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }), err
}

func textOf(object []byte, masked map[*byte]bool) (text string, cut bool) {
	out := limitedText{room: maxCompared}
	w := yamlWriter{out: bufio.NewWriter(&out), forDiff: true, masked: masked}
	err := w.document(bytes.TrimSpace(object))
	return out.wholeLines(), errors.Is(err, errNoRoom)
}

// firstEdits returns as many edits of whole lines as the limit allows, and reports whether there were more.
func firstEdits(oldText, newText string) (edits []udiff.Edit, more bool) {
	old, current := strings.SplitAfter(oldText, "\n"), strings.SplitAfter(newText, "\n")
	line, offset := 0, 0
	offsetOf := func(target int) int {
		for ; line < target; line++ {
			offset += len(old[line])
		}
		return offset
	}
	removable, addable := maxLines, maxLines
	// Each text ends with a newline, so its last piece is empty.
	for _, d := range lcs.DiffLines(old[:len(old)-1], current[:len(current)-1]) {
		removed, added := min(d.End-d.Start, removable), min(d.ReplEnd-d.ReplStart, addable)
		if removed+added > 0 {
			text := strings.Join(current[d.ReplStart:d.ReplStart+added], "")
			edits = append(edits, udiff.Edit{Start: offsetOf(d.Start), End: offsetOf(d.Start + removed), New: text})
		}
		if removed < d.End-d.Start || added < d.ReplEnd-d.ReplStart {
			return edits, true
		}
		removable, addable = removable-removed, addable-added
	}
	return edits, false
}
