package columns

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	"github.com/decklog/decklog/internal/core/manifest"
)

// printerColumn is one of a CustomResourceDefinition's additionalPrinterColumns.
type printerColumn struct {
	metav1.TableColumnDefinition
	JSONPath string `json:"jsonPath"`
}

// Custom returns the columns that a CustomResourceDefinition gives one version. With a nil definition they are the name and the age.
func Custom(definition []byte, version string) Set {
	var versions []struct {
		Name    string          `json:"name"`
		Columns []printerColumn `json:"additionalPrinterColumns"`
	}
	_ = json.Unmarshal(manifest.Field(definition, "spec", "versions"), &versions) // The default columns are left.
	own := []printerColumn{{metav1.TableColumnDefinition{Name: "Age", Type: "date"}, ".metadata.creationTimestamp"}}
	for _, v := range versions {
		if v.Name == version && len(v.Columns) > 0 {
			own = v.Columns
		}
	}
	all := slices.Insert(own, 0, printerColumn{metav1.TableColumnDefinition{Name: "Name", Type: "string", Format: "name"},
		".metadata.name"})
	set := Set{Cells: func(object []byte, now time.Time) []any {
		var content map[string]any
		_ = utiljson.Unmarshal(object, &content) // The cells stay empty.
		cells := make([]any, len(all))
		for i, column := range all {
			cells[i] = column.cell(content, clock(now))
		}
		return cells
	}}
	for _, column := range all {
		set.Definitions = append(set.Definitions, column.TableColumnDefinition)
	}
	return set
}

// cell returns the first value that the path finds, or nil if there is none of the column's type.
func (c printerColumn) cell(object map[string]any, now clock) any {
	path := jsonpath.New(c.Name).AllowMissingKeys(true)
	if path.Parse("{"+c.JSONPath+"}") != nil {
		return nil
	}
	results, err := path.FindResults(object)
	if err != nil || len(results) == 0 || len(results[0]) == 0 || results[0][0].Interface() == nil {
		return nil
	}
	if c.Type == "string" {
		var text strings.Builder
		_ = path.PrintResults(&text, results[0][:1]) // What came from JSON can be printed.
		return text.String()
	}
	switch value := results[0][0].Interface().(type) {
	case string:
		if c.Type != "date" {
			return nil
		}
		var t metav1.Time
		if t.UnmarshalQueryParameter(value) != nil {
			return "<invalid>"
		}
		return now.since(t)
	case bool:
		if c.Type == "boolean" {
			return value
		}
	case int64:
		if c.Type == "integer" || c.Type == "number" {
			return value
		}
	case float64:
		if c.Type == "integer" {
			return int64(value)
		}
		if c.Type == "number" {
			return value
		}
	}
	return nil
}
