package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/decklog/decklog/history"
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
		columns = append(columns, pad(Safe(Namespace(e)), &p.namespaceWidth))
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
