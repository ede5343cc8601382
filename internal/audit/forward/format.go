package forward

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/record"
)

// maxBatchBytes keeps a batch under the 4 MB at which Loki and many gateways refuse a request.
const maxBatchBytes = 3 << 20

// Format says what the body of a request holds.
type Format struct {
	// Template is nil for plain CloudEvents.
	Template *Template
	// Payload is the form of each event's data.
	Payload payload.Form
	// ContentType replaces the usual one.
	ContentType string
	// Batch is the most records in a list. At 0, each is sent by itself and not as a list.
	Batch int
}

// message is a request before it has an address and credentials.
type message struct {
	// id is the same for the same records.
	id, contentType string
	body            []byte
	// templated messages go to services that can report a failure inside a 2xx.
	templated bool
}

// errNoBody marks a record that no attempt can deliver.
var errNoBody = errors.New("it cannot be made into a request")

func (f Format) batchSize() int {
	if f.Template != nil && f.Template.maxBatch > 0 {
		return min(max(f.Batch, 1), f.Template.maxBatch)
	}
	return max(f.Batch, 1)
}

// fitting returns how many of the leading entries go into one request.
func (f Format) fitting(entries []history.Entry) int {
	count, size := min(len(entries), f.batchSize()), 0
	for i := range count {
		// Attributes take about 600 bytes, and a template may escape every quote.
		if size += (len(entries[i].Data)+len(entries[i].Before))*5/4 + 600; size > maxBatchBytes && i > 0 {
			return i
		}
	}
	return count
}

// encode returns a message without a body if the template has nothing to say about these records.
func (f Format) encode(batch []history.Entry) (m message, err error) {
	events, ids := make([][]byte, len(batch)), make([]byte, 0, 32*len(batch))
	for i, entry := range batch {
		if entry, err = f.Payload.Apply(entry); err == nil {
			events[i], err = entry.MarshalJSON()
		}
		if err != nil {
			return m, fmt.Errorf("%w: %w", errNoBody, err)
		}
		ids = append(ids, entry.ID...)
	}
	if m.id = string(ids); len(batch) > 1 {
		m.id = record.NewID("batch", m.id)
	}
	switch {
	case f.Template != nil:
		m.contentType, m.templated = f.Template.ContentType, true
		if m.body, err = f.Template.render(events, f.Batch > 0); err != nil {
			return m, fmt.Errorf("%w: %w", errNoBody, err)
		}
		if len(bytes.TrimSpace(m.body)) == 0 {
			m.body = nil
		}
	case f.Batch > 0:
		m.contentType, m.body = "application/cloudevents-batch+json; charset=utf-8", jsonList(events)
	default:
		m.contentType, m.body = "application/cloudevents+json; charset=utf-8", events[0]
	}
	m.contentType = cmp.Or(f.ContentType, m.contentType)
	return m, nil
}

func jsonList(items [][]byte) []byte {
	items[0] = append([]byte("["), items[0]...)
	items[len(items)-1] = append(items[len(items)-1], ']')
	return bytes.Join(items, []byte(","))
}
