// Package payload chooses what a CloudEvent's data holds: the manifest, or the whole change.
package payload

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Form is the value of --payload.
type Form string

// The forms. The zero value counts as [Manifest].
const (
	Manifest Form = "manifest"
	Change   Form = "change"
)

// change has its objects as admission has: null before a creation and after a deletion.
type change struct {
	Object    json.RawMessage `json:"object"`
	OldObject json.RawMessage `json:"oldObject"`
	Fields    []diff.Field    `json:"fields"`
}

// Apply returns the entry with its data in this form. [Change] needs [history.Query.WithBefore].
// A record that holds no manifest, such as a gap, stays as it is.
func (f Form) Apply(e history.Entry) (history.Entry, error) {
	if f != Change || e.Address.Section != subjects.Manifests {
		return e, nil
	}
	data := change{Object: e.Data, OldObject: e.Before, Fields: []diff.Field{}}
	switch {
	case e.Type == record.Deleted:
		data.Object, data.OldObject = nil, e.Data
	case e.Before != nil && e.Omitted == "":
		fields, err := diff.Fields(e.Before, e.Data)
		if err != nil {
			return e, fmt.Errorf("record %d: %w", e.Sequence, err)
		}
		data.Fields = append(data.Fields, fields...)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(data); err != nil {
		return e, fmt.Errorf("the body of record %d is not JSON: %w", e.Sequence, err)
	}
	e.Data = bytes.TrimSpace(out.Bytes())
	return e, nil
}
