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
		if size += sizeOf(&entries[i]); size > maxBatchBytes && i > 0 {
			return i
		}
	}
	return count
}

// sizeOf estimates an entry's share of a body. Attributes take about 600 bytes, and a template may escape every quote.
func sizeOf(e *history.Entry) int { return (len(e.Data)+len(e.Before))*5/4 + 600 }

// encode returns a message without a body if the template has nothing to say about these records.
func (f Format) encode(batch []history.Entry) (m message, err error) {
	size, ids := 0, make([]byte, 0, 32*len(batch))
	for i := range batch {
		size, ids = size+sizeOf(&batch[i]), append(ids, batch[i].ID...)
	}
	if m.id = string(ids); len(batch) > 1 {
		m.id = record.NewID("batch", m.id)
	}
	switch {
	case f.Template != nil:
		m.contentType, m.templated = f.Template.ContentType, true
		m.body, err = f.templated(batch, size)
	case f.Batch > 0:
		m.contentType = "application/cloudevents-batch+json; charset=utf-8"
		m.body, err = f.list(batch, size)
	default:
		m.contentType = "application/cloudevents+json; charset=utf-8"
		m.body, err = f.event(batch[0])
	}
	if err != nil {
		return message{}, fmt.Errorf("%w: %w", errNoBody, err)
	}
	m.contentType = cmp.Or(f.ContentType, m.contentType)
	return m, nil
}

func (f Format) event(entry history.Entry) ([]byte, error) {
	entry, err := f.Payload.Apply(entry)
	if err != nil {
		return nil, err
	}
	return entry.MarshalJSON()
}

func (f Format) list(batch []history.Entry, sizeHint int) ([]byte, error) {
	body := append(make([]byte, 0, sizeHint), '[')
	for _, entry := range batch {
		text, err := f.event(entry)
		if err != nil {
			return nil, err
		}
		body = append(append(body, text...), ',')
	}
	body[len(body)-1] = ']'
	return body, nil
}

func (f Format) templated(batch []history.Entry, sizeHint int) ([]byte, error) {
	events := make([]event, len(batch))
	for i, entry := range batch {
		text, err := f.event(entry)
		if err == nil {
			err = f.Template.decode(text, &events[i])
		}
		if err != nil {
			return nil, err
		}
	}
	body, err := f.Template.render(events, f.Batch > 0, sizeHint)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return nil, err
	}
	return body, nil
}
