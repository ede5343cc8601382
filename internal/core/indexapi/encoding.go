package indexapi

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/streams"
)

var errMalformed = errors.New("the reply is not from a decklog index")

// AppendHead encodes when a message was stored, and its headers. The index stores
// this as it is sent. Headers are sorted so that neighbouring messages compress well.
func AppendHead(out []byte, m *streams.Message) []byte {
	names, count := make([]string, 0, 24), 0
	for name, values := range m.Header {
		names, count = append(names, name), count+len(values)
	}
	slices.Sort(names)
	out = binary.BigEndian.AppendUint64(out, uint64(m.Stored.UnixNano()))
	out = binary.AppendUvarint(out, uint64(count))
	for _, name := range names {
		for _, value := range m.Header[name] {
			out = appendField(appendField(out, name), value)
		}
	}
	return out
}

// StoredOf reads the time from the result of [AppendHead].
func StoredOf(head []byte) time.Time { return time.Unix(0, int64(binary.BigEndian.Uint64(head))) }

// AppendMessage adds a message to a page.
func AppendMessage(page []byte, sequence uint64, subject string, head, body []byte) []byte {
	return appendField(appendField(appendField(binary.AppendUvarint(page, sequence), subject), head), body)
}

func appendField[T string | []byte](out []byte, field T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(field))), field...)
}

// EncodeReply puts a reply in front of its messages, each the result of [AppendMessage].
func EncodeReply(reply Reply, messages [][]byte) []byte {
	line, _ := json.Marshal(reply) // Its fields always encode.
	return bytes.Join(slices.Insert(messages, 0, append(line, '\n')), nil)
}

// Packed is a message in a reply, whose memory it shares.
type Packed struct {
	Sequence            uint64
	subject, head, body []byte
}

// Size is roughly the memory that the message holds on to.
func (p Packed) Size() int { return len(p.subject) + len(p.head) + len(p.body) }

// Place identifies the message.
func (p Packed) Place() Place {
	return Place{Subject: string(p.subject), Sequence: p.Sequence, Stored: StoredOf(p.head)}
}

// DecodeReply reads the result of [EncodeReply].
func DecodeReply(data []byte) (reply Reply, messages []Packed, err error) {
	line, rest, found := bytes.Cut(data, []byte("\n"))
	if !found || json.Unmarshal(line, &reply) != nil || reply.Result == "" {
		return Reply{}, nil, errMalformed
	}
	const usualBytes = 512
	messages = make([]Packed, 0, len(rest)/usualBytes)
	for page := (decoder{data: rest}); len(page.data) > 0; {
		m := Packed{Sequence: page.number(), subject: page.field(), head: page.field(), body: page.field()}
		if page.failed || !validHead(m.head) {
			return Reply{}, nil, errMalformed
		}
		messages = append(messages, m)
	}
	return reply, messages, nil
}

const timeBytes = 8

func validHead(head []byte) bool {
	if len(head) < timeBytes {
		return false
	}
	d := decoder{data: head[timeBytes:]}
	for count := d.number(); count > 0 && !d.failed; count-- {
		d.field()
		d.field()
	}
	return !d.failed
}

// Headers is room for the headers of one message at a time. Making a map for each would be a third of a reader's garbage.
type Headers struct {
	byName map[string][]string
	values []string
}

// Unpack returns a message that shares no memory with the reply. Its Header is valid until room is used again.
func (p Packed) Unpack(room *Headers) streams.Message {
	// Every name and value is a part of this one string.
	text, d := string(p.head), decoder{data: p.head[timeBytes:]}
	next := func() string {
		length := len(d.field())
		end := len(text) - len(d.data)
		return text[end-length : end]
	}
	count := int(d.number())
	if room.byName == nil {
		room.byName = make(map[string][]string, count)
	}
	clear(room.byName)
	room.values = slices.Grow(room.values[:0], count)[:count]
	header, values := room.byName, room.values
	first, previous := 0, ""
	for i := range values {
		name := next()
		if name != previous {
			first, previous = i, name
		}
		values[i] = next()
		header[name] = values[first : i+1 : i+1]
	}
	return streams.Message{
		Subject: string(p.subject), Sequence: p.Sequence, Stored: StoredOf(p.head), Header: header, Data: bytes.Clone(p.body),
	}
}

// decoder gives zero values once it has failed.
type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	number, size := binary.Uvarint(d.data)
	if size <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.data = d.data[size:]
	return number
}

func (d *decoder) field() (field []byte) {
	length := d.number()
	if length > uint64(len(d.data)) {
		*d = decoder{failed: true}
		return nil
	}
	field, d.data = d.data[:length], d.data[length:]
	return field
}
