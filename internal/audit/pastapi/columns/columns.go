// Package columns gives the cells that `kubectl get` prints. The API server computes them, with
// code that cannot be imported, and counts ages from the present. Here they count from a given moment.
package columns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

const (
	none    = "<none>"
	unknown = "<unknown>"
	unset   = "<unset>"
)

// Set is the columns of one kind.
type Set struct {
	Definitions []metav1.TableColumnDefinition
	// Cells returns an object's cells, one for each definition.
	Cells func(object []byte, now time.Time) []any
}

// BuiltIn returns the columns of a kind that no CustomResourceDefinition defines.
func BuiltIn(kind subjects.Kind) Set {
	for _, family := range []func(string) Set{workloadColumns, networkColumns, clusterColumns} {
		if set := family(kind.String()); set.Cells != nil {
			return set
		}
	}
	return define("Name,Created At", func(o *metav1.PartialObjectMetadata, _ clock) []any {
		return []any{o.Name, o.CreationTimestamp.UTC().Format(time.RFC3339)}
	})
}

// define makes a set from headings with commas between them. Those that start with + show only with -o wide.
func define[T any](headings string, cells func(*T, clock) []any) Set {
	var definitions []metav1.TableColumnDefinition
	for heading := range strings.SplitSeq(headings, ",") {
		name, wide := strings.CutPrefix(heading, "+")
		definition := metav1.TableColumnDefinition{Name: name, Type: "string"}
		if wide {
			definition.Priority = 1
		}
		if name == "Name" {
			definition.Format = "name"
		}
		definitions = append(definitions, definition)
	}
	return Set{Definitions: definitions, Cells: func(object []byte, now time.Time) []any {
		var typed T
		if json.Unmarshal(object, &typed) == nil {
			return cells(&typed, clock(now))
		}
		// A field that is not text was redacted, and its digest does not fit the type.
		row := make([]any, len(definitions))
		for i, definition := range definitions {
			if row[i] = unknown; definition.Format == "name" {
				row[i] = manifest.Text(object, "metadata", "name")
			}
		}
		return row
	}}
}

// clock is the moment from which ages count.
type clock time.Time

func (c clock) since(t metav1.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration.HumanDuration(time.Time(c).Sub(t.Time))
}

func (c clock) age(object metav1.Object) string { return c.since(object.GetCreationTimestamp()) }

func ratio[T int | int32](part, whole T) string { return fmt.Sprintf("%d/%d", part, whole) }

// join spells each item, and puts commas between them.
func join[T any](items []T, spell func(T) string) string {
	return strings.Join(spellAll(items, spell), ",")
}

func spellAll[T any](items []T, spell func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = spell(item)
	}
	return texts
}

// firstFew lists three texts and counts the rest. With no texts it returns empty.
func firstFew(texts []string, empty string) string {
	const most = 3
	if len(texts) > most {
		return fmt.Sprintf("%s + %d more...", strings.Join(texts[:most], ","), len(texts)-most)
	}
	return cmp.Or(strings.Join(texts, ","), empty)
}

// spellOr spells an optional field.
func spellOr[T any](field *T, absent string) string {
	if field == nil {
		return absent
	}
	if stringer, ok := any(field).(fmt.Stringer); ok {
		return stringer.String()
	}
	return fmt.Sprint(*field)
}
