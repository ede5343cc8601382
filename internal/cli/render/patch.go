package render

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/record"
)

func (p *Printer) entryPatch(e *history.Entry) error {
	before, after := e.Before, e.Data
	switch {
	case e.Omitted != "":
		return nil
	case e.Type == record.Deleted:
		before, after = e.Data, nil
	case e.Type == record.Updated && before == nil:
		if _, err := fmt.Fprintln(p.Out, p.paint(faint, "# the log does not hold the state before, so this is the whole object")); err != nil {
			return err
		}
	}
	hunks, err := p.hunks(before, after)
	if err != nil {
		return fmt.Errorf("record %d: %w", e.Sequence, err)
	}
	if hunks != "" {
		_, err = fmt.Fprintln(p.Out, hunks)
	}
	return err
}

func (p *Printer) hunks(before, after []byte) (string, error) {
	unified, err := diff.Unified(before, after)
	styles := map[byte]style{'@': cyan, '-': red, '+': green, '#': faint}
	var out strings.Builder
	for line := range strings.Lines(unified) {
		out.WriteString(p.paint(styles[line[0]], strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.String(), err
}

// Change is one object's difference between two moments, as -o json prints it.
type Change struct {
	Namespace  string `json:"namespace"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Change is created, updated or deleted.
	Change record.Type `json:"change"`
	// Fields is set for an update.
	Fields []diff.Field    `json:"fields,omitempty"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`

	path, from, to string
}

// NewChange describes a difference.
func NewChange(d history.Difference) (c Change, err error) {
	c.Change, c.from, c.to = record.Updated, "/dev/null", "/dev/null"
	entry := d.After
	if d.After == nil {
		entry, c.Change = d.Before, record.Deleted
	}
	c.Namespace, c.APIVersion, c.Kind, c.Name = Namespace(entry), entry.APIVersion, entry.Kind, entry.Address.Object.Name
	c.path = strings.TrimPrefix(Safe(c.Namespace)+"/"+Name(entry), "/")
	label := func(side string, e *history.Entry) string {
		return fmt.Sprintf("%s/%s\t%s seq:%d", side, c.path, Time(e.Time), e.Sequence)
	}
	if d.Before != nil {
		c.Before, c.from = d.Before.Data, label("a", d.Before)
	} else {
		c.Change = record.Created
	}
	if d.After != nil {
		c.After, c.to = d.After.Data, label("b", d.After)
	}
	if c.Change == record.Updated {
		if c.Fields, err = diff.Fields(c.Before, c.After); err != nil {
			return c, fmt.Errorf("%s: %w", c.path, err)
		}
	}
	return c, nil
}

// Change writes a difference: in text as git does, and otherwise as one document.
func (p *Printer) Change(c Change) error {
	if p.Format != Text {
		document, err := json.Marshal(c)
		if err != nil {
			return err
		}
		if p.Format == YAML {
			return p.yaml("---\n", document)
		}
		_, err = fmt.Fprintln(p.Out, string(escape.JSON(document)))
		return err
	}
	hunks, err := p.hunks(c.Before, c.After)
	if err != nil {
		return fmt.Errorf("%s: %w", c.path, err)
	}
	lines := []string{p.paint(bold, "diff "+c.path+" ("+string(c.Change)+")")}
	for _, field := range c.Fields {
		if field.Redacted {
			lines = append(lines, "# "+Safe(describeField(field)))
		}
	}
	if hunks != "" {
		lines = append(lines, p.paint(bold, "--- "+c.from), p.paint(bold, "+++ "+c.to))
	}
	_, err = fmt.Fprint(p.Out, strings.Join(lines, "\n"), "\n", hunks)
	return err
}
