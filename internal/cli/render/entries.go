package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
)

// Format is the value of -o.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
)

// Printer writes answers to Out.
type Printer struct {
	Out    io.Writer
	Format Format
	Colour bool
	// Namespaces adds each object's namespace to text.
	Namespaces bool
	// Patch adds a unified diff to each change in text.
	Patch bool

	// Lines are written as they come, so these columns widen as needed.
	sequenceWidth, namespaceWidth, nameWidth int
}

// Entry writes one record: in text a line with the fields that changed, which
// needs [history.Entry.Before], and otherwise a structured CloudEvent.
func (p *Printer) Entry(e *history.Entry) error {
	if p.Format == JSON || p.Format == YAML {
		event, err := e.MarshalJSON()
		if err != nil {
			return err
		}
		if p.Format == YAML {
			return p.yaml("---\n", event)
		}
		_, err = p.Out.Write(append(event, '\n'))
		return err
	}
	when := Time(e.Time) + "  " + pad(history.Moment{Sequence: e.Sequence}.String(), &p.sequenceWidth)
	columns := []string{p.paint(faint, when), p.paint(cmp.Or(changeStyles[e.Type], cyan), fmt.Sprintf("%-8s", Safe(string(e.Type))))}
	if p.Namespaces {
		columns = append(columns, pad(Safe(e.Address.Object.Namespace), &p.namespaceWidth))
	}
	name := Name(e)
	columns = append(columns, p.paint(bold, name)+pad(name, &p.nameWidth)[len(name):])
	if summary := Summary(e); summary != "" {
		columns = append(columns, summary)
	}
	if by := author(e); by != "" {
		columns = append(columns, p.paint(faint, by))
	}
	if _, err := fmt.Fprintln(p.Out, strings.TrimRight(strings.Join(columns, "  "), " ")); err != nil || !p.Patch {
		return err
	}
	return p.entryPatch(e)
}

func pad(text string, width *int) string {
	*width = max(*width, min(48, utf8.RuneCountInString(text)))
	return fmt.Sprintf("%-*s", *width, text)
}

var changeStyles = map[record.Type]style{record.Created: green, record.Updated: yellow, record.Deleted: red}

func author(e *history.Entry) string {
	user := e.User
	if e.Actor != nil && e.Actor.Impersonator != "" {
		user = e.Actor.Impersonator + " as " + user
	}
	switch {
	case e.Attribution == history.Matched:
		return "by " + Safe(user) + " (matched)"
	case user != "":
		return "by " + Safe(user)
	// On other records the manager is whoever wrote some time before.
	case e.Manager != "" && (e.Type == record.Created || e.Type == record.Updated):
		return "via " + Safe(e.Manager)
	}
	return ""
}

// Summary says in one safe line which fields an entry changed, and what is special about it.
func Summary(e *history.Entry) string {
	var parts []string
	switch {
	case e.Omitted != "":
		parts = append(parts, "(manifest omitted)")
	case e.Before != nil && e.Type != record.Deleted:
		fields, err := diff.Fields(e.Before, e.Data)
		if err != nil {
			parts = append(parts, "(damaged manifest)")
		}
		if e.Type != record.Updated {
			fields = slices.DeleteFunc(fields, func(f diff.Field) bool { return f.Unknown })
		}
		if len(fields) > 0 {
			parts = append(parts, describeFields(fields))
		}
	}
	if e.Inferred {
		parts = append(parts, "(inferred)")
	}
	return strings.Join(parts, " ")
}

func describeFields(fields []diff.Field) string {
	const most = 4
	// What a person changed comes before what controllers then reported.
	var first, last []diff.Field
	for _, field := range fields {
		if field.InStatus() || field.Unknown || strings.HasPrefix(field.Path, "metadata.annotations") {
			last = append(last, field)
		} else {
			first = append(first, field)
		}
	}
	var parts []string
	for _, field := range append(first, last...)[:min(most, len(fields))] {
		parts = append(parts, describeField(field))
	}
	if len(fields) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(fields)-most))
	}
	return Safe(strings.Join(parts, ", "))
}

func describeField(f diff.Field) string {
	before, beforeFits := brief(f.Before)
	after, afterFits := brief(f.After)
	switch path := shorten(f.Path, 120); {
	case f.Unknown:
		return path + " (unknown whether changed)"
	case f.After == nil:
		return path + " removed"
	case f.Before == nil && (f.Redacted || !afterFits):
		return path + " added"
	case f.Before == nil:
		return path + ": " + after + " (new)"
	case f.Redacted || !beforeFits || !afterFits:
		return path + " changed"
	default:
		return path + ": " + before + " → " + after
	}
}

// brief reports whether a value is short enough to show on a line.
func brief(value json.RawMessage) (string, bool) {
	const longest = 64
	text := string(value)
	if len(text) > longest {
		return "", false
	}
	// A string keeps its quotes where it could be mistaken for something else.
	if inner := strings.Trim(text, `"`); inner != "" && text[0] == '"' && !strings.ContainsAny(inner, ` ,\`) && !json.Valid([]byte(inner)) {
		return inner, true
	}
	return text, true
}
