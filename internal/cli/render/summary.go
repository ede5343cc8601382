package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// fieldsInLine is how many changed fields a line names.
const fieldsInLine = 4

// Summary says in one safe line what an entry changed, the most telling first, and what is special about it.
func Summary(e *history.Entry) string { return summarize(e, fieldsInLine) }

func summarize(e *history.Entry, most int) string {
	var parts []string
	var fields []diff.Field
	var err error
	if e.Omitted == "" && e.Before != nil && e.Type != record.Deleted {
		fields, err = diff.Fields(e.Before, e.Data)
	}
	if e.Type != record.Updated {
		fields = slices.DeleteFunc(fields, func(f diff.Field) bool { return f.Unknown })
	}
	switch {
	case e.Omitted != "":
		parts = append(parts, "(manifest omitted)")
	case err != nil:
		parts = append(parts, "(damaged manifest)")
	case isEvent(e):
		// Its fields only count repeats, so they are left to the formats that name every field.
		if parts = append(parts, describeEvent(e.Data)); most == fieldsInLine {
			fields = nil
		}
	case isBinding(e):
		parts = append(parts, describeBinding(e, most))
		fields = slices.DeleteFunc(fields, func(f diff.Field) bool { return strings.HasPrefix(f.Path, "subjects") && !f.Reordered })
	}
	parts = append(parts, listSome(fields, most, describeField))
	if e.Inferred {
		parts = append(parts, "(inferred)")
	}
	return Safe(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " "))
}

// listSome describes the first items, and counts the rest.
func listSome[T any](items []T, most int, describe func(T) string) string {
	var parts []string
	for _, item := range items[:min(most, len(items))] {
		parts = append(parts, describe(item))
	}
	if len(items) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(parts, ", ")
}

func describeField(f diff.Field) string {
	before, beforeFits := brief(f.Path, f.Before)
	after, afterFits := brief(f.Path, f.After)
	switch path := shorten(f.Path, 120); {
	case f.Unknown:
		return path + " (unknown whether changed)"
	case f.Reordered:
		return path + " reordered"
	case f.Shortened:
		return path + " changed (shortened: too many or too deep to list)"
	case f.After == nil:
		return path + " removed"
	case f.Before == nil && f.After[0] == '{' && len(f.After) > len("{}"):
		return describeNewItem(f)
	case f.Before == nil && (f.Redacted || !afterFits):
		return path + " added"
	case f.Before == nil:
		return path + ": " + after + " (new)"
	case f.Redacted:
		return path + " changed"
	case beforeFits && afterFits:
		return path + ": " + before + " → " + after
	case f.Before[0] == '[' && f.After[0] == '[':
		return path + describeListChange(f)
	default:
		return path + " changed"
	}
}

// describeNewItem shows a list's new item by its most telling field. The path has its name already.
func describeNewItem(item diff.Field) string {
	for _, leaf := range item.Leaves() {
		if leaf.Path != item.Path && !strings.HasSuffix(item.Path, "["+manifest.Text(leaf.After)+"]") {
			return describeField(leaf)
		}
	}
	return shorten(item.Path, 120) + " added"
}

// describeListChange names the few values that a long list gained and lost, such as a container's arguments.
func describeListChange(f diff.Field) string {
	const longest = 16 << 10
	if len(f.Before)+len(f.After) > longest {
		return " changed"
	}
	var parts []string
	note := func(sign string, list, other []byte) {
		others := map[string]bool{}
		for value := range manifest.Elements(other) {
			others[string(value)] = true
		}
		for value := range manifest.Elements(list) {
			if text, fits := brief("", value); fits && !others[string(value)] {
				parts = append(parts, sign+text)
			} else if !others[string(value)] {
				parts = append(parts, sign+"a long value")
			}
		}
	}
	note("gained ", f.After, f.Before)
	note("lost ", f.Before, f.After)
	if len(parts) == 0 {
		return " changed"
	}
	return " " + listSome(parts, fieldsInLine, func(part string) string { return part })
}

// brief reports whether a value is short enough to show on a line.
func brief(path string, value json.RawMessage) (string, bool) {
	longest := 64
	if strings.HasSuffix(path, ".image") {
		longest = 256 // A registry's name and a digest make an image long, and it is what people look for.
	}
	if len(value) > longest {
		return "", false
	}
	// A string keeps its quotes where it could be mistaken for something else.
	text := string(value)
	if inner := strings.Trim(text, `"`); inner != "" && text[0] == '"' && !strings.ContainsAny(inner, ` ,\`) && !json.Valid([]byte(inner)) {
		return inner, true
	}
	return text, true
}
