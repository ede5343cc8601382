package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/record"
)

// Entry is a record as readers want it. Data is the whole manifest, even one
// that is stored in pieces, unless Omitted says why not.
type Entry struct {
	record.Record
	// User made the change, or is empty if that is not known.
	User string
	// Attribution says how User is known.
	Attribution Attribution
	// Actor is the request that made the change, if User is known.
	Actor *record.Actor
	// Before is the object's previous manifest, if [Query.WithBefore] asked for
	// it and the log still holds it. It is nil for a new object.
	Before []byte
	// Left marks the change that took the object out of the selection; see [Query.WithLeaving].
	Left bool
}

// Impersonator returns who made the change in the name of [Entry.User], or "" if nobody is known to have.
func (e Entry) Impersonator() string {
	if e.Actor == nil {
		return ""
	}
	return e.Actor.Impersonator
}

// Attribution says how sure the log is of who made a change.
type Attribution string

var asWritten = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true)}

// MarshalJSON returns the entry as a structured CloudEvent, on one line and
// with every control character escaped.
func (e Entry) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	out.Grow(len(e.Data) + 1024)
	out.WriteByte('{')
	attribute := func(name, value string) {
		if value != "" {
			out.Write(append(appendString(append(appendString(out.AvailableBuffer(), name), ':'), value), ','))
		}
	}
	for name, value := range e.Attributes() {
		// The manifest is whole here, so there is nothing to refer to.
		if name != "manifestref" || e.Omitted != "" {
			attribute(name, value)
		}
	}
	attribute("sequence", fmt.Sprintf("%020d", e.Sequence))
	attribute("user", e.User)
	attribute("attribution", string(e.Attribution))
	if e.Left {
		attribute("left", "true")
	}
	attribute("impersonator", e.Impersonator())
	out.WriteString(`"data":`)
	// This is json.Compact at several times its speed, which is what limits forwarding.
	event, err := jsontext.AppendFormat(out.Bytes(), e.Data, asWritten...)
	if err != nil {
		return nil, fmt.Errorf("the body of record %d is not JSON: %w", e.Sequence, err)
	}
	return escape.JSON(append(event, '}')), nil
}

func appendString(out []byte, text string) []byte {
	for _, c := range []byte(text) {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			quoted, _ := json.Marshal(text) // A string always encodes.
			return append(out, quoted...)
		}
	}
	return append(append(append(out, '"'), text...), '"')
}
