package diff

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/manifest"
)

// importance orders fields by how much they tell about a change, the most first.
type importance int

const (
	image importance = iota
	phase
	// failure is such as OOMKilled or CrashLoopBackOff.
	failure
	restarts
	content
	outcome
	label
	status
	annotation
	detail
	timestamp
)

func sortByImportance(fields []Field) {
	if len(fields) < 2 {
		return
	}
	type ranked struct {
		Field
		importance
	}
	sorted := make([]ranked, len(fields))
	for i, f := range fields {
		sorted[i] = ranked{f, f.importance()}
	}
	slices.SortStableFunc(sorted, func(a, b ranked) int { return cmp.Compare(a.importance, b.importance) })
	for i := range sorted {
		fields[i] = sorted[i].Field
	}
}

func (f Field) importance() importance {
	name := f.Path[strings.LastIndexByte(f.Path, '.')+1:]
	inside := func(parent string) bool {
		return strings.HasPrefix(f.Path, parent) || strings.Contains(f.Path, "."+parent)
	}
	switch {
	case f.Unknown, f.Reordered:
		return detail
	case f.Path == "metadata.deletionTimestamp":
		return phase
	case isTime(f.Before) && isTime(f.After) && (isString(f.Before) || isString(f.After)):
		return timestamp
	case f.Before == nil && isObject(f.After) && !isEmpty(f.After) && !f.Shortened:
		// A new item matters as much as the most telling of its fields.
		return f.Leaves()[0].importance()
	case f.InStatus():
		return f.importanceInStatus(name)
	case inside("metadata.annotations"):
		return annotation
	case inside("metadata."):
		return label
	case name == "image" || inside("image."):
		return image
	}
	return content
}

func (f Field) importanceInStatus(name string) importance {
	// A field that appears with its zero value says that nothing has happened yet.
	unremarkable := f.After == nil || f.Before == nil && (string(f.After) == "0" || string(f.After) == "{}")
	inCondition := strings.Contains(f.Path, "onditions[")
	switch {
	case unremarkable, strings.HasSuffix(name, "ID"), name == "observedGeneration", inCondition && name == "type", name == "name":
		return detail
	case name == "phase":
		return phase
	case name == "reason" && !inCondition:
		return failure
	case name == "restartCount":
		return restarts
	case name == "exitCode", inCondition && (name == "status" || name == "reason"):
		return outcome
	}
	return status
}

// isTime is also true for a value that is absent or null.
func isTime(value []byte) bool {
	const shortest, longest = len(`"2006-01-02T15:04:05Z"`), len(time.RFC3339Nano) + 2
	if len(value) < shortest || len(value) > longest {
		return value == nil || string(value) == "null"
	}
	_, err := time.Parse(time.RFC3339, manifest.Text(value))
	return err == nil
}
