package render

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	list := struct {
		APIVersion string            `json:"apiVersion"`
		Items      []json.RawMessage `json:"items"`
		Kind       string            `json:"kind"`
	}{APIVersion: "v1", Kind: "List", Items: make([]json.RawMessage, len(entries))}
	for i := range entries {
		list.Items[i] = entries[i].Data
	}
	return p.Document(list)
}

func (p *Printer) objectTable(entries []history.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	rows := [][]string{{"NAMESPACE", "NAME", "LAST RECORD", "TIME", "SEQUENCE", "BY"}}
	for i := range entries {
		e := &entries[i]
		rows = append(rows, []string{e.Address.Object.Namespace, Name(e), string(e.Type), Time(e.Time), fmt.Sprint(e.Sequence), strings.TrimPrefix(author(e), "by ")})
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
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("a manifest in the log is damaged: %w", err)
	}
	if p.Format == YAML {
		return p.yaml("", document.Bytes())
	}
	_, err := p.Out.Write(escape.JSON(document.Bytes()))
	return err
}

func (p *Printer) yaml(separator string, document []byte) error {
	text, err := diff.YAML(document)
	if err == nil {
		_, err = fmt.Fprint(p.Out, separator, text)
	}
	return err
}
