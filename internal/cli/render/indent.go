package render

import (
	"bufio"
	"io"
	"strings"
)

// maxIndent is the depth below which JSON stays on one line. Indenting 9,000 levels would turn 18 KB into 300 MB.
const maxIndent = 64

var indentation = "\n" + strings.Repeat("    ", maxIndent)

// writeIndented writes valid JSON as kubectl does. It is [encoding/json.Indent] with a limit, and without a copy in memory.
func writeIndented(to io.Writer, document []byte) error {
	out := bufio.NewWriter(to)
	depth, inString, opened := 0, false, false
	// The writer keeps its error for Flush.
	put := func(text ...byte) { _, _ = out.Write(text) }
	breakLine := func(level int) {
		if depth <= maxIndent {
			_, _ = out.WriteString(indentation[:1+4*level])
		}
	}
	for i := 0; i < len(document); i++ {
		c := document[i]
		switch {
		case inString && c == '\\':
			put(document[i : i+2]...)
			i++
			continue
		case inString:
			inString = c != '"'
			put(document[i : i+1]...)
			continue
		case c <= ' ':
			continue
		case c == '}' || c == ']':
			if !opened {
				breakLine(depth - 1)
			}
			depth--
		case opened:
			breakLine(depth)
		}
		put(document[i : i+1]...)
		switch inString, opened = c == '"', c == '{' || c == '['; {
		case opened:
			depth++
		case c == ',':
			breakLine(depth)
		case c == ':' && depth <= maxIndent:
			put(' ')
		}
	}
	put('\n')
	return out.Flush()
}
