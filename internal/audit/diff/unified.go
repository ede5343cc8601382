package diff

import (
	"bufio"
	"bytes"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	udiff "github.com/aymanbagabas/go-udiff"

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
	edits, tooMany := firstEdits(oldText, udiff.Lines(oldText, newText))
	hunks, err := udiff.ToUnified("a", "b", oldText, edits, udiff.DefaultContextLines)
	hunks = strings.TrimPrefix(hunks, "--- a\n+++ b\n")
	switch {
	case tooMany:
		// The lines after the last edit would pass for unchanged.
		changed := max(strings.LastIndex(hunks, "\n+"), strings.LastIndex(hunks, "\n-")) + 1
		hunks = hunks[:changed+strings.IndexByte(hunks[changed:], '\n')+1]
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

// firstEdits keeps as many edits as the limit allows, and reports whether there were more.
func firstEdits(old string, edits []udiff.Edit) (kept []udiff.Edit, more bool) {
	removable, addable := maxLines, maxLines
	for i, edit := range edits {
		removed, added := firstLines(old[edit.Start:edit.End], &removable), firstLines(edit.New, &addable)
		if len(removed) < edit.End-edit.Start || len(added) < len(edit.New) {
			if removed+added != "" {
				edits[i].End, edits[i].New = edit.Start+len(removed), added
				i++
			}
			return edits[:i], true
		}
	}
	return edits, false
}

// firstLines returns as many lines as there is room for, and takes them off the room.
func firstLines(text string, room *int) string {
	length := 0
	for line := range strings.Lines(text) {
		if *room == 0 {
			break
		}
		*room--
		length += len(line)
	}
	return text[:length]
}
