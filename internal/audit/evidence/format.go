package evidence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/subjects"
)

// An export is gzipped JSON, one value to a line: a header, each seal followed
// by the messages of its range, any unsealed messages, and an end.
//
// format is 1 if the export has every kind. It is 2 otherwise, because a reader of format 1 would take the kinds left out for empty.
func (s Scope) format() int {
	if len(s.Kinds) == 0 && s.Namespace != subjects.ClusterScope {
		return 1
	}
	return 2
}

// Limits on what a reader takes in. JetStream's own are lower, but for the line:
// that has room for a body of 8 MiB, the most that NATS advises.
const (
	maxLine    = 16 << 20
	maxHeaders = 512 << 10
	maxSeal    = 1 << 20
)

// header is the first line. Nothing signs it: verifying shows that the rest of the file is all that it calls for.
type header struct {
	Format  int          `json:"decklogExport"`
	Cluster subjects.Log `json:"cluster"`
	Scope
	Created time.Time `json:"created"`
	// Ends is the time up to which the file knows the log: Created, unless the
	// collectors had stopped then or records were left out for want of a seal.
	Ends time.Time `json:"ends"`
	// ExactFrom is as in the stream's metadata.
	ExactFrom time.Time `json:"exactFrom,omitzero"`
	// First is the first sequence that the stream still held.
	First uint64 `json:"first"`
	// Progress has the cursors and notes that say how far each kind had been recorded. Seals digest
	// those together with the cursors of every namespace, so an export cannot prove them.
	Progress []line `json:"progress,omitempty"`
}

type lineKind string

const (
	sealLine     lineKind = "seal"
	messageLine  lineKind = "message"
	withheldLine lineKind = "withheld"
	endLine      lineKind = "end"
)

// line is any line but the first.
type line struct {
	Kind     lineKind `json:"line"`
	Sequence uint64   `json:"sequence,omitempty"`
	Subject  rawText  `json:"subject,omitempty"`
	// A message has headers and, like a seal, a body: as JSON where that keeps every byte, and else in base64.
	Headers headers         `json:"headers,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
	Base64  []byte          `json:"bodyBase64,omitempty"`
	// A withheld message has the rest of its leaf.
	Type    rawText      `json:"type,omitempty"`
	Time    rawText      `json:"time,omitempty"`
	Content proof.Digest `json:"content,omitzero"`
	// The end says how many lines come before it.
	Lines uint64 `json:"lines,omitempty"`
}

func (l *line) setBody(data []byte) {
	// encoding/json refuses nesting beyond this, and the line adds a level.
	const maxDepth = 9000
	var compact bytes.Buffer
	if bytes.HasPrefix(data, []byte("{")) && utf8.Valid(data) && json.Compact(&compact, data) == nil && compact.Len() == len(data) &&
		bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) < maxDepth {
		l.Body = data
	} else {
		l.Base64 = data
	}
}

func (l *line) body() []byte {
	if l.Body != nil {
		return l.Body
	}
	return l.Base64
}

func (l *line) message() history.Message {
	return history.Message{Subject: string(l.Subject), Sequence: l.Sequence, Header: l.Headers, Data: l.body()}
}

func (l *line) leaf() proof.Leaf {
	if l.Kind == messageLine {
		return proof.NewLeaf(string(l.Subject), l.Sequence, l.Headers, l.body())
	}
	return proof.Leaf{Sequence: l.Sequence, Subject: string(l.Subject), Type: string(l.Type), Time: string(l.Time), Content: l.Content}
}

// rawText survives JSON even if it is not UTF-8. It is escaped like a Go string, which leaves all that decklog writes as it is.
type rawText string

func (t rawText) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuoteToASCII(nil, string(t))
	return quoted[1 : len(quoted)-1], nil
}

func (t *rawText) UnmarshalText(text []byte) error {
	if len(text) > maxHeaders {
		return errors.New("a subject or header is too long")
	}
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	if err != nil {
		return errors.New("a subject or header is wrongly escaped")
	}
	*t = rawText(plain)
	return nil
}

// headers are a message's, less those that seals do not cover.
type headers map[string][]string

func (h headers) MarshalJSON() ([]byte, error) {
	escaped := make(map[string][]rawText, len(h))
	for name, values := range h {
		if !strings.HasPrefix(name, "Nats-") {
			key, _ := rawText(name).MarshalText()
			for _, value := range values {
				escaped[string(key)] = append(escaped[string(key)], rawText(value))
			}
		}
	}
	return json.Marshal(escaped)
}

func (h *headers) UnmarshalJSON(data []byte) error {
	if len(data) > maxHeaders {
		return fmt.Errorf("its headers are larger than %d KiB", maxHeaders>>10)
	}
	if bytes.IndexByte(data, '\\') < 0 {
		return json.Unmarshal(data, (*map[string][]string)(h))
	}
	var escaped map[rawText][]rawText
	err := json.Unmarshal(data, &escaped)
	*h = make(headers, len(escaped))
	for name, values := range escaped {
		for _, value := range values {
			(*h)[string(name)] = append((*h)[string(name)], string(value))
		}
	}
	return err
}
