// Package render writes entries, objects and differences for people and for
// programs. Nothing from the log reaches its output with control characters raw.
package render

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/subjects"
)

// Safe escapes whatever could steer a terminal or break a line.
func Safe(text string) string {
	unsafe := func(r rune) bool { return escape.IsControl(r) || r == utf8.RuneError }
	return escape.Runes(text, unsafe, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// Time writes a local time in a form that --at takes.
func Time(t time.Time) string { return t.Local().Format(time.DateTime) }

// Name writes an entry's object as kubectl's -o name does, such as deployment.apps/web.
func Name(e *history.Entry) string {
	object := e.Address.Object
	kind := cmp.Or(strings.ToLower(e.Kind), object.Kind.Resource)
	if object.Kind.Group != "" {
		kind += "." + object.Kind.Group
	}
	return Safe(kind + "/" + object.Name)
}

// Namespace returns an entry's namespace, which is empty for a cluster-scoped object.
func Namespace(e *history.Entry) string {
	return subjects.KubernetesNamespace(e.Address.Object.Namespace)
}

// Table writes rows in aligned columns. The first row is the heading.
func Table(out io.Writer, rows [][]string) error {
	const widest = 72 // One huge name must not push every row off the screen.
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(widest, utf8.RuneCountInString(Safe(cell))))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s   ", widths[i], Safe(cell))
		}
		if _, err := fmt.Fprintln(out, strings.TrimRight(line.String(), " ")); err != nil {
			return err
		}
	}
	return nil
}

func shorten(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most, text)
}

// style is the parameter of an ANSI colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (p *Printer) paint(s style, text string) string {
	if !p.Colour || s == plain {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}
