package diff

import (
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
)

// Op is the first character of a line of a unified diff.
type Op string

// The kinds of line. One of context has a space.
const (
	Hunk    Op = "@"
	Removed Op = "-"
	Added   Op = "+"
)

// Line is a line of a unified diff. Op and Text together are the whole line.
type Line struct {
	Op   Op     `json:"op"`
	Text string `json:"text"`
}

// Lines returns the hunks of a unified diff between two manifests as YAML, less
// the fields that change with every write. Either manifest may be nil.
func Lines(before, after []byte) ([]Line, error) {
	old, current, err := decodeBoth(before, after)
	if err != nil {
		return nil, err
	}
	maskIncomparable(old, current)
	oldText, err := toYAML(old)
	if err != nil {
		return nil, err
	}
	newText, err := toYAML(current)
	if err != nil {
		return nil, err
	}
	unified, err := udiff.ToUnified("a", "b", oldText, udiff.Lines(oldText, newText), udiff.DefaultContextLines)
	if err != nil {
		return nil, err
	}
	var lines []Line
	for line := range strings.Lines(unified) {
		// The two lines before the first hunk name the files.
		if op := Op(line[:1]); op == Hunk || lines != nil {
			lines = append(lines, Line{Op: op, Text: strings.TrimSuffix(line[1:], "\n")})
		}
	}
	return lines, nil
}

// maskIncomparable keeps a change of key from looking like a change of every value.
func maskIncomparable(before, after any) {
	const mask = "(redacted, unknown whether changed)"
	switch old := before.(type) {
	case object:
		current, _ := after.(object)
		for key := range old {
			if incomparable(old[key], current[key]) {
				old[key], current[key] = mask, mask
			}
			maskIncomparable(old[key], current[key])
		}
	case []any:
		current, _ := after.([]any)
		for i := range min(len(old), len(current)) {
			if incomparable(old[i], current[i]) {
				old[i], current[i] = mask, mask
			}
			maskIncomparable(old[i], current[i])
		}
	}
}
