package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"
)

// parseTemplate reads kubectl's JSONPath. A lone path needs no braces.
func parseTemplate(text string) (*jsonpath.JSONPath, error) {
	const example = "write it as kubectl takes it, such as {.metadata.name}"
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the path is missing: " + example)
	}
	if !strings.Contains(text, "{") {
		text = "{." + strings.TrimLeft(strings.TrimSpace(text), "$.") + "}"
	}
	template := jsonpath.New("").AllowMissingKeys(true)
	if err := template.Parse(text); err != nil {
		return nil, fmt.Errorf("%w: %s", err, example)
	}
	return template, nil
}

// applyTemplate keeps line breaks and tabs, so that a file in a ConfigMap comes out as it went in.
func applyTemplate(text string, document []byte) ([]byte, error) {
	// A template with a range can be run only once.
	template, err := parseTemplate(text)
	var value any
	if err == nil {
		err = json.Unmarshal(document, &value)
	}
	var out bytes.Buffer
	if err == nil {
		err = template.Execute(&out, value)
	}
	if err != nil {
		return nil, fmt.Errorf("-o jsonpath: %w", err)
	}
	return []byte(safeLines(out.String())), nil
}

// templateLine gives an item a line of its own, whether or not the template ends with one.
func (p *Printer) templateLine(template string, document []byte) error {
	line, err := applyTemplate(template, document)
	if err != nil && lacksItem(err) {
		p.note("note: -o jsonpath left out items whose list is too short for an index in it; -o custom-columns keeps them")
		return nil
	}
	if err != nil {
		return err
	}
	if p.templated++; len(line) == 0 {
		return nil
	}
	p.picked++
	_, err = p.Out.Write(append(bytes.TrimSuffix(line, []byte("\n")), '\n'))
	return err
}

func (p *Printer) note(text string) {
	if p.Note != nil {
		p.Note("%s", text)
	}
}

// safeLines is [Safe] for text whose tabs and line ends stay.
func safeLines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		body := line
		if cut, ended := strings.CutSuffix(line, "\n"); ended {
			body = strings.TrimSuffix(cut, "\r")
		}
		cells := strings.Split(body, "\t")
		for i := range cells {
			cells[i] = Safe(cells[i])
		}
		out.WriteString(strings.Join(cells, "\t") + line[len(body):])
	}
	return out.String()
}

// lacksItem reports whether a list was too short for a path. Among many items, that is no reason to give up the others.
func lacksItem(err error) bool { return strings.Contains(err.Error(), "array index out of bounds") }

type column struct {
	heading string
	path    *jsonpath.JSONPath
}

func parseColumns(text string) (columns []column, err error) {
	for part := range strings.SplitSeq(text, ",") {
		heading, path, found := strings.Cut(part, ":")
		if !found {
			return nil, fmt.Errorf("%q is not HEADING:PATH: write columns such as NAME:.metadata.name,KIND:.kind", part)
		}
		template, err := parseTemplate(path)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", heading, err)
		}
		columns = append(columns, column{strings.TrimSpace(heading), template})
	}
	return columns, nil
}

// addRow adds a document's row to the table of custom columns.
func (p *Printer) addRow(specification string, document []byte) error {
	columns, err := parseColumns(specification)
	var value any
	if err = cmp.Or(err, json.Unmarshal(document, &value)); err != nil {
		return err
	}
	var headings, row []string
	for _, c := range columns {
		cell, err := c.cell(value)
		if err != nil {
			return fmt.Errorf("column %s: %w", c.heading, err)
		}
		headings, row = append(headings, c.heading), append(row, cell)
	}
	if p.rows == nil {
		p.rows = [][]string{headings}
	}
	p.rows = append(p.rows, row)
	return nil
}

func (c column) cell(value any) (string, error) {
	results, err := c.path.FindResults(value)
	if err != nil && !lacksItem(err) {
		return "", err
	}
	var texts []string
	for _, values := range results {
		for _, found := range values {
			var text strings.Builder
			if err := c.path.PrintResults(&text, []reflect.Value{found}); err != nil {
				return "", err
			}
			texts = append(texts, text.String())
		}
	}
	return cmp.Or(strings.Join(texts, ","), "<none>"), nil
}
