package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/internal/core/escape"
)

// Objects writes a state: a table, or a v1 List.
func (p *Printer) Objects(entries []history.Entry) error {
	if p.Format == Text {
		return p.objectTable(entries)
	}
	// An encoder would refuse the list around a manifest that is nested as deeply as JSON may be.
	list := []byte(`{"apiVersion":"v1","items":[`)
	for i := range entries {
		if !json.Valid(entries[i].Data) {
			return fmt.Errorf("the manifest in record %d is damaged", entries[i].Sequence)
		}
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, entries[i].Data...)
	}
	return p.document(append(list, `],"kind":"List"}`...))
}

func (p *Printer) objectTable(entries []history.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	rows := [][]string{{"NAMESPACE", "NAME", "LAST RECORD", "TIME", "SEQUENCE", "BY"}}
	for i := range entries {
		e := &entries[i]
		rows = append(rows, []string{Namespace(e), Name(e), string(e.Type), Time(e.Time), fmt.Sprint(e.Sequence), strings.TrimPrefix(author(e), "by ")})
	}
	if !p.Namespaces {
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 0, 1)
		}
	}
	return Table(p.Out, rows)
}

// Document writes a value that encodes as a JSON object, as YAML or as indented JSON.
func (p *Printer) Document(value any) error {
	var document bytes.Buffer
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("a manifest in the log is damaged: %w", err)
	}
	return p.document(document.Bytes())
}

func (p *Printer) document(document []byte) error {
	if p.Format == YAML {
		return p.yaml("", document)
	}
	return writeIndented(p.Out, escape.JSON(document))
}

func (p *Printer) yaml(separator string, document []byte) error {
	if _, err := io.WriteString(p.Out, separator); err != nil {
		return err
	}
	return diff.WriteYAML(p.Out, document)
}
