// Package escape keeps text from the cluster from steering a terminal.
package escape

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsControl reports whether r could move the cursor, break a line or change the direction of text.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Runes replaces each rune that matches by what spell returns. An invalid byte counts as [utf8.RuneError].
func Runes(text string, matches func(rune) bool, spell func(rune) string) string {
	if !strings.ContainsFunc(text, matches) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if matches(r) {
			out.WriteString(spell(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// JSON escapes the control characters that JSON allows raw in strings, and invalid bytes. The document means the same.
func JSON(document []byte) []byte {
	if !slices.ContainsFunc(document, func(b byte) bool { return b >= unicode.MaxASCII }) {
		return document
	}
	raw := func(r rune) bool { return r >= unicode.MaxASCII && (r == utf8.RuneError || IsControl(r)) }
	return []byte(Runes(string(document), raw, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) }))
}
