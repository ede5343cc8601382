package render

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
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
	// Clusters adds each item's cluster to every format.
	Clusters bool
	// Patch adds a unified diff to each change in text.
	Patch bool
	// Note, if set, is told when a JSONPath template may not give what its author meant.
	Note func(format string, args ...any)

	// Lines are written as they come, so these columns widen as needed.
	clusterWidth, sequenceWidth, namespaceWidth, nameWidth int
	// rows are those of custom columns so far.
	rows        [][]string
	wroteHeader bool
	// templated counts the items that a JSONPath template was applied to, and picked those for which it gave something.
	templated, picked int
}

// Entry writes one record: in text and CSV a line with the fields that changed, which needs
// [history.Entry.Before], and otherwise a structured CloudEvent. Call [Printer.EndEntries] after the last.
func (p *Printer) Entry(e *history.Entry) error {
	if !p.Format.IsText() {
		return entryListing.write(p, e)
	}
	when := Time(e.Time) + "  " + pad(history.Moment{Sequence: e.Sequence}.String(), &p.sequenceWidth)
	columns := []string{p.paint(faint, when), p.paint(cmp.Or(changeStyles[e.Type], cyan), fmt.Sprintf("%-8s", Safe(string(e.Type))))}
	if p.Clusters {
		columns = slices.Insert(columns, 0, pad(clusterOf(e), &p.clusterWidth))
	}
	if p.Namespaces {
		columns = append(columns, pad(Safe(Namespace(e)), &p.namespaceWidth))
	}
	name := Name(e)
	columns = append(columns, p.paint(bold, name)+pad(name, &p.nameWidth)[len(name):])
	most := fieldsInLine
	if p.Format == Wide {
		most = math.MaxInt
	}
	if summary := summarize(e, most); summary != "" {
		columns = append(columns, summary)
	}
	if by := p.credit(e); by != "" {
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
	if impersonator := e.Impersonator(); impersonator != "" {
		user = impersonator + " as " + user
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
