package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/escape"
)

// The formats of the commands that list things. The last two are followed by "=" and their argument.
const (
	Wide          Format = "wide"
	CSV           Format = "csv"
	CustomColumns Format = "custom-columns"
	JSONPath      Format = "jsonpath"
)

// ParseFormat reads the value of -o. More has the formats that a command offers beyond text, JSON and YAML.
func ParseFormat(text string, more ...Format) (Format, error) {
	word, argument, hasArgument := strings.Cut(text, "=")
	name := Format(strings.ToLower(strings.TrimSpace(word)))
	var err error
	switch {
	case name == CustomColumns && slices.Contains(more, name):
		_, err = parseColumns(argument)
	case name == JSONPath && slices.Contains(more, name):
		_, err = parseTemplate(argument)
	case !hasArgument && slices.Contains(append([]Format{Text, JSON, YAML}, more...), name):
		return name, nil
	case len(more) == 0:
		err = errors.New("choose text, json or yaml")
	default:
		err = fmt.Errorf("choose text, json or yaml, or one of %s", strings.Trim(fmt.Sprint(more), "[]"))
	}
	return name + "=" + Format(argument), err
}

func (f Format) split() (name Format, argument string) {
	word, argument, _ := strings.Cut(string(f), "=")
	return Format(word), argument
}

// IsText reports whether the format is for people.
func (f Format) IsText() bool { return f == Text || f == Wide }

// IsDocument reports whether the format shows JSON as a whole, and not as a table's rows.
func (f Format) IsDocument() bool {
	name, _ := f.split()
	return name == JSON || name == YAML || name == JSONPath
}

// listing describes one sort of item in the formats that are for programs.
type listing[T any] struct {
	// header names the cells, which make a row of CSV.
	header []string
	cells  func(T) []string
	// document is what the other formats show, or pick from.
	document func(T) ([]byte, error)
	// cluster is needed for [Printer.Clusters].
	cluster func(T) string
}

func (l listing[T]) writeAll(p *Printer, items []T) error {
	for _, item := range items {
		if err := l.write(p, item); err != nil {
			return err
		}
	}
	return l.end(p)
}

func (l listing[T]) write(p *Printer, item T) error {
	if p.Format == CSV && p.Clusters {
		return p.csv(l.header, append([]string{l.cluster(item)}, l.cells(item)...))
	}
	if p.Format == CSV {
		return p.csv(l.header, l.cells(item))
	}
	document, err := l.document(item)
	if err != nil {
		return err
	}
	name, argument := p.Format.split()
	if p.Clusters {
		document = fmt.Appendf(nil, `{"cluster":%q,%s`, l.cluster(item), bytes.TrimPrefix(document, []byte("{")))
		if name == CustomColumns {
			argument = "CLUSTER:.cluster," + argument
		}
	}
	switch name {
	case YAML:
		return p.yaml("---\n", document)
	case CustomColumns:
		return p.addRow(argument, document)
	case JSONPath:
		return p.templateLine(argument, document)
	default:
		document = escape.JSON(document)
	}
	_, err = p.Out.Write(append(document, '\n'))
	return err
}

// end writes the header of an empty CSV file, and custom columns, which are only now known to be wide enough.
func (l listing[T]) end(p *Printer) error {
	if p.Format == CSV {
		return p.csv(l.header)
	}
	if p.templated > 0 && p.picked == 0 {
		p.note("note: -o jsonpath gave nothing; it is applied to each line that -o json prints")
	}
	return Table(p.Out, p.rows)
}

// csv writes rows, with the header before the first.
func (p *Printer) csv(header []string, rows ...[]string) error {
	if !p.wroteHeader {
		if p.Clusters {
			header = append([]string{"cluster"}, header...)
		}
		p.wroteHeader, rows = true, append([][]string{header}, rows...)
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = asText(fitCell(Safe(cell)))
		}
	}
	return csv.NewWriter(p.Out).WriteAll(rows)
}

// fitCell keeps a cell under Excel's limit of 32,767 characters, past which the rest spills into rows of its own.
func fitCell(cell string) string {
	const mostBytes = 32_000
	if len(cell) <= mostBytes {
		return cell
	}
	return strings.ToValidUTF8(cell[:mostBytes], "") + "... (shortened; -o json has all of it)"
}

// asText keeps a spreadsheet from running a cell as a formula.
func asText(cell string) string {
	const startsFormula = "=+-@＝＋－＠"
	// The only JSON that starts like a formula is a negative number.
	if start := strings.TrimSpace(cell); strings.TrimLeft(start, startsFormula) != start && !json.Valid([]byte(cell)) {
		return "'" + cell
	}
	return cell
}

// exactTime is a time for programs.
func exactTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
