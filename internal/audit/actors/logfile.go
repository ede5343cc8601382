package actors

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxValue bounds one line, or one JSON value that is spread over several.
	maxValue = 64 << 20
	// maxGzip allows for Firehose, which compresses what CloudWatch has already compressed.
	maxGzip = 2
	// maxPrefix has room for what CloudWatch puts before an event: a time, and perhaps a log group and stream.
	maxPrefix = 512
)

// visitor is given an audit event, or the reason why an entry is none. Its error ends the reading.
type visitor func(event *auditEvent, fault error) error

// envelope is an audit event or any of the wrappers that it comes in.
type envelope struct {
	auditEvent
	// Items is an EventList's.
	Items []json.RawMessage `json:"items"`
	// Events is from `aws logs filter-log-events` and `get-log-events`, and LogEvents from a subscription.
	Events      []json.RawMessage `json:"events"`
	LogEvents   []json.RawMessage `json:"logEvents"`
	MessageType string            `json:"messageType"`
	// Message is an event as CloudWatch stores it, and AtMessage the same from Logs Insights.
	Message   json.RawMessage `json:"message"`
	AtMessage json.RawMessage `json:"@message"`
}

// readLog visits the entries of an audit log in any of the forms that docs/actors.md lists.
func readLog(in io.Reader, visit func(line int, event *auditEvent, fault error) error) error {
	text, err := plainText(in)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxValue)
	for number := 1; lines.Scan(); number++ {
		value, first := trimPrefix(lines.Bytes()), number
		// A bare opening bracket starts an indented value, which ends with one at the margin.
		if len(value) == 1 && (value[0] == '{' || value[0] == '[') {
			value = bytes.Clone(value)
			for closed := false; !closed && lines.Scan(); number++ {
				line := lines.Bytes()
				if value = append(value, line...); len(value) > maxValue {
					return fmt.Errorf("the JSON value at line %d is longer than %d MiB: "+
						"give one audit event a line, as `jq -r '.events[].message'` does", first, maxValue>>20)
				}
				closed = len(line) > 0 && (line[0] == '}' || line[0] == ']')
			}
		}
		if err := unwrapAll(value, func(event *auditEvent, fault error) error { return visit(first, event, fault) }); err != nil {
			return err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("a line is longer than %d MiB: give one audit event a line", maxValue>>20)
	} else if err != nil {
		return fmt.Errorf("cannot read it to the end: %w", err)
	}
	return nil
}

// plainText undoes gzip, and the byte order marks and UTF-16 of Windows shells.
func plainText(in io.Reader) (io.Reader, error) {
	for range maxGzip {
		buffered := bufio.NewReaderSize(in, 64<<10)
		in = buffered
		if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
			break
		}
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("its gzip header is damaged: %w", err)
		}
		in = unzipped
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop)), nil
}

// trimPrefix drops the text that CloudWatch's exports put before the JSON.
func trimPrefix(line []byte) []byte {
	line = bytes.TrimSpace(line)
	if start := bytes.IndexByte(line, '{'); start > 0 && start <= maxPrefix && line[0] != '[' {
		return line[start:]
	}
	return line
}

// unwrapAll reads values that follow each other, as Firehose writes them.
func unwrapAll(text []byte, visit visitor) error {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return visit(nil, describeJSON(err))
		}
		if err := unwrap(value, 0, visit); err != nil {
			return err
		}
	}
}

func unwrap(value json.RawMessage, depth int, visit visitor) error {
	const deepest = 4
	var inner []json.RawMessage
	var err error
	switch {
	case depth > deepest || len(value) == 0:
		err = errNotAnEvent
	case value[0] == '[':
		err = json.Unmarshal(value, &inner)
	case value[0] == '"':
		var text string
		err = json.Unmarshal(value, &text)
		inner = append(inner, trimPrefix([]byte(text)))
	default:
		var e envelope
		switch err = json.Unmarshal(value, &e); {
		case err != nil, e.MessageType == "CONTROL_MESSAGE":
		case e.check() == nil:
			return visit(&e.auditEvent, nil)
		default:
			inner, err = e.contents()
		}
	}
	if err != nil {
		return visit(nil, describeJSON(err))
	}
	for _, value := range inner {
		if err := unwrap(value, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

func (e *envelope) contents() ([]json.RawMessage, error) {
	for _, list := range [][]json.RawMessage{e.Items, e.Events, e.LogEvents} {
		if list != nil {
			return list, nil
		}
	}
	for _, message := range []json.RawMessage{e.Message, e.AtMessage} {
		if message != nil {
			return []json.RawMessage{message}, nil
		}
	}
	return nil, errNotAnEvent
}
