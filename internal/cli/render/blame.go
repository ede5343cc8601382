package render

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/core/manifest"
)

var blameListing = listing[blame.Field]{
	header: slices.Concat([]string{"path", "value", "before", "time", "sequence"}, authorHeader, []string{"uncertain"}),
	cells: func(f blame.Field) []string {
		field := []string{f.Path, plainValue(f.After), plainValue(f.Before), exactTime(f.Set.Time), fmt.Sprint(f.Set.Sequence)}
		return slices.Concat(field, authorCells(f.Set), []string{f.Uncertain})
	},
	document: blame.Field.MarshalJSON,
}

// Blame writes the answer of blame.
func (p *Printer) Blame(fields []blame.Field) error {
	if !p.Format.IsText() || len(fields) == 0 {
		return blameListing.writeAll(p, fields)
	}
	value := func(raw json.RawMessage) string {
		const longest = 100
		if p.Format == Wide {
			return plainValue(raw)
		}
		return shorten(plainValue(raw), longest)
	}
	rows := [][]string{{"TIME", "SEQUENCE", "BY", "FIELD", "VALUE"}}
	for _, f := range fields {
		text := value(f.After)
		switch {
		case f.Before != nil && f.Redacted:
			text += " (changed)"
		case f.Before != nil:
			text += " (was " + value(f.Before) + ")"
		}
		if f.Uncertain != "" {
			text += " (uncertain: " + f.Uncertain + ")"
		}
		rows = append(rows, []string{Time(f.Set.Time), fmt.Sprint(f.Set.Sequence), p.byColumn(f.Set), f.Path, text})
	}
	return Table(p.Out, rows)
}

// plainValue is JSON, but for a string, which loses its quotes, and a digest, which tells people nothing.
func plainValue(raw json.RawMessage) string {
	text := manifest.Text(raw)
	if manifest.IsDigest(text) {
		return "<redacted>"
	}
	if text != "" {
		return text
	}
	return string(raw)
}
