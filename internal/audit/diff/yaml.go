package diff

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/internal/core/manifest"
)

// maxShown is the most YAML that [YAML] returns.
const maxShown = 4 << 20

// WriteYAML writes a valid JSON object as kubectl would, with exact numbers and with control characters escaped.
// It writes line by line: a YAML library would first build a tree, at some hundred bytes for each value.
func WriteYAML(out io.Writer, object []byte) error {
	w := yamlWriter{out: bufio.NewWriter(out)}
	return w.document(object)
}

// YAML returns a manifest as [WriteYAML] writes it, for display. Past 4 MiB it ends with a note.
func YAML(object []byte) (string, error) {
	object, err := checked(object)
	if err != nil {
		return "", err
	}
	text := limitedText{room: maxShown}
	if errors.Is(WriteYAML(&text, object), errNoRoom) {
		return text.wholeLines() + "# shortened to 4 MiB; `decklog get -o yaml` prints all of it\n", nil
	}
	return text.String(), nil
}

var errNoRoom = errors.New("the text is too long")

// limitedText keeps the start of what is written to it.
type limitedText struct {
	builder strings.Builder
	room    int
}

func (t *limitedText) Write(data []byte) (int, error) {
	n, _ := t.builder.Write(data[:min(len(data), t.room)])
	if t.room -= n; n < len(data) {
		return n, errNoRoom
	}
	return n, nil
}

func (t *limitedText) String() string { return t.builder.String() }

func (t *limitedText) wholeLines() string {
	return t.String()[:strings.LastIndexByte(t.String(), '\n')+1]
}

type yamlWriter struct {
	out *bufio.Writer
	// forDiff leaves out the metadata that every write changes, and gives each line of
	// a text a line of its own, unescaped, even where YAML could not read that back.
	forDiff bool
	// masked has the values not to show, by their place in the manifest.
	masked map[*byte]bool
	// written, if set, is told where each member's value and each item went. lines counts the finished ones.
	written func(value []byte, at Lines)
	lines   int
}

// write leaves a failure for Flush to report.
func (w *yamlWriter) write(texts ...string) {
	for _, text := range texts {
		_, _ = w.out.WriteString(text)
		if strings.HasSuffix(text, "\n") {
			w.lines++
		}
	}
}

func (w *yamlWriter) report(value []byte, linesBefore int) {
	if w.written != nil {
		w.written(value, Lines{First: linesBefore + 1, Last: w.lines})
	}
}

var spaces = strings.Repeat(" ", 2*maxDepth+2)

func (w *yamlWriter) document(object []byte) error {
	switch {
	case object == nil:
	case isEmpty(object):
		w.write("{}\n")
	default:
		w.object(object, 0, false, false)
	}
	return w.out.Flush()
}

// object writes members at a level of indentation. With begun, the first line has its indentation already.
func (w *yamlWriter) object(object []byte, level int, begun, steady bool) {
	// YAML allows a longer key only in its explicit form.
	const longestKey = 1000
	for i, m := range membersOf(object, steady) {
		linesBefore := w.lines
		if i > 0 || !begun {
			w.write(spaces[:2*level])
		}
		if key := inline(m.key); len(key) > longestKey {
			w.write("? ", key, "\n", spaces[:2*level], ":")
		} else {
			w.write(key, ":")
		}
		switch {
		case !opens(m.value, level):
			w.scalar(m.value, level)
		case isObject(m.value):
			w.write("\n")
			w.object(m.value, level+1, false, w.forDiff && level == 0 && m.key == "metadata")
		default:
			w.write("\n")
			w.list(m.value, level, false)
		}
		w.report(m.value, linesBefore)
	}
}

func (w *yamlWriter) list(list []byte, level int, begun bool) {
	for item := range manifest.Elements(list) {
		linesBefore := w.lines
		if !begun {
			w.write(spaces[:2*level])
		}
		begun = false
		switch w.write("-"); {
		case !opens(item, level):
			w.scalar(item, level)
		case isObject(item):
			w.write(" ")
			w.object(item, level+1, true, false)
		default:
			w.write(" ")
			w.list(item, level+1, true)
		}
		w.report(item, linesBefore)
	}
}

// opens reports whether a value is spread over lines. One that lies too deep stays JSON, which is YAML too.
func opens(value []byte, level int) bool {
	return (isObject(value) || isList(value)) && !isEmpty(value) && level < maxDepth
}

// scalar ends the line that a key or a dash began.
func (w *yamlWriter) scalar(value []byte, level int) {
	switch text := manifest.Text(value); {
	case w.masked[&value[0]]:
		w.write(" (redacted, unknown whether changed)\n")
	case !isString(value):
		w.write(" ", string(escape.JSON(value)), "\n")
	case strings.Contains(text, "\n") && (w.forDiff || fitsBlock(text)):
		w.block(text, level+1)
	default:
		w.write(" ", inline(text), "\n")
	}
}

func (w *yamlWriter) block(text string, level int) {
	switch {
	case strings.HasSuffix(text, "\n\n"):
		w.write(" |+\n")
	case strings.HasSuffix(text, "\n"):
		w.write(" |\n")
	default:
		w.write(" |-\n")
	}
	for line := range strings.Lines(text) {
		if line != "\n" {
			w.write(spaces[:2*level])
		}
		w.write(strings.TrimSuffix(line, "\n"), "\n")
	}
}

func unprintable(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }

// fitsBlock reports whether YAML reads a text back exactly from a literal block.
func fitsBlock(text string) bool {
	needsEscape := func(r rune) bool { return r != '\n' && r != '\t' && unprintable(r) }
	return !strings.ContainsAny(text[:1], " \t\n") && !strings.ContainsFunc(text, needsEscape)
}

var (
	// misread matches what kubectl's YAML 1.1 would not take for a string, though YAML 1.2 does.
	misread = regexp.MustCompile(`^(?:(?i:y|n|yes|no|on|off)|<<|=|[-+]?\d[\d_]*(?::[0-5]?\d)+(?:\.[\d_]*)?)$`)
	// punctuated matches the starts of a string that YAML would take for its own syntax.
	punctuated = regexp.MustCompile("^(?:[ #,\\[\\]{}&*!|>'\"%@`]|[-?:](?: |$)|---|\\.\\.\\.)")
)

// inline returns a string on one line, quoted only if it must be.
func inline(text string) string {
	node := yaml.Node{Kind: yaml.ScalarNode, Value: text}
	switch {
	case strings.ContainsFunc(text, unprintable), node.ShortTag() != "!!str", misread.MatchString(text):
		return strconv.Quote(strings.ToValidUTF8(text, string(utf8.RuneError)))
	case punctuated.MatchString(text), strings.Contains(text, ": "), strings.Contains(text, " #"),
		strings.ContainsAny(text[len(text)-1:], " :"):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return text
}
