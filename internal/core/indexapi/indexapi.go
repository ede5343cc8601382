// Package indexapi is what readers and the index say to each other over NATS.
//
// A question is one request with one reply, which holds a page of the answer.
// The index keeps nothing between pages, so any replica can give the next.
package indexapi

import (
	"cmp"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/subjects"
)

// Version changes whenever an index could misread a request. It declines any other.
const Version = 1

// Limits of a request.
const (
	MaxRequestBytes = 512 << 10
	// MaxPageBytes bounds a reply, unless its first message is larger.
	MaxPageBytes = 1 << 20
	// MaxOnly is the most subjects in [Request.Only].
	MaxOnly = 4096
	// Timeout is how long a reader waits for a page.
	Timeout = 5 * time.Second
)

// Subject returns where questions about a filter of the log are asked. The filter
// is in the subject so that NATS's permissions decide who may read what.
func Subject(log subjects.Log, filter string) (string, bool) {
	rest, ok := strings.CutPrefix(filter, LogPrefix(log))
	return Prefix(log) + rest, ok
}

// Prefix starts the subject of every question about a log.
func Prefix(log subjects.Log) string { return "decklog.index." + string(log) + "." }

// LogPrefix starts the subject of every message in a log.
func LogPrefix(log subjects.Log) string { return strings.TrimSuffix(log.All(), ">") }

// DomainOf returns the JetStream domain whose streams a client reads, or "" if that is not known.
// Questions cross leaf nodes, so they can reach the index of another domain's log of the same name.
func DomainOf(js jetstream.JetStream) string {
	return cmp.Or(js.Options().Domain, js.Conn().ConnectedDomain())
}

// Form is the sort of question.
type Form string

const (
	// Scan asks for messages in the order of their sequences.
	Scan Form = "scan"
	// Latest asks for the last message of each subject. Pages are not in the order of sequences.
	Latest Form = "latest"
	// State is [Latest] at a moment, without the objects that were deleted by then.
	// A stopped record comes with the one before it, which says whether its namespace was deleted.
	State Form = "state"
)

// Request is a question about the messages under the filter in its subject.
type Request struct {
	Version int  `json:"version"`
	Form    Form `json:"form"`
	// Domain is the reader's [DomainOf].
	Domain string `json:"domain,omitempty"`
	// From and To bound the sequences. A To of 0 is the end.
	From uint64 `json:"from,omitempty"`
	To   uint64 `json:"to,omitempty"`
	// PageBytes is roughly how much the reader wants at once.
	PageBytes   int  `json:"pageBytes"`
	HeadersOnly bool `json:"headersOnly,omitempty"`

	// StoredSince makes a [Scan] leave out most of what was stored earlier, and Only all other subjects.
	StoredSince time.Time `json:"storedSince,omitzero"`
	Only        []string  `json:"only,omitempty"`
	// After is the last message of a [Scan]'s previous page. The index declines if it has another in that place.
	After Place `json:"after,omitzero"`

	// At makes a [State] leave out records with a later time, and Deleted makes it keep deleted objects.
	At      time.Time `json:"at,omitzero"`
	Deleted bool      `json:"deleted,omitempty"`
	// Cursor is that of the previous page of [Latest] or [State].
	Cursor []byte `json:"cursor,omitempty"`
}

// Place identifies a message. After a restore, its sequence can pass to one that was stored at another time.
type Place struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"sequence"`
	Stored   time.Time `json:"stored"`
}

// Result says whether a request was answered. After any other result the reader goes to the stream.
type Result string

const (
	Answered Result = "answered"
	// Declined means that the index cannot vouch for an answer, or that the stream has it sooner.
	Declined Result = "declined"
	// Busy means that too many questions are being asked.
	Busy Result = "busy"
	// Invalid means that the request is malformed or too large.
	Invalid Result = "invalid"
)

// Reply is a page of an answer. On the wire it is a line of JSON, and then the messages.
type Reply struct {
	Result Result `json:"result"`
	Reason string `json:"reason,omitempty"`
	// Through is the sequence up to which the answer holds, and Last the one at which
	// the log or the question ends. What lies between them is only in the stream.
	Through uint64 `json:"through,omitempty"`
	Last    uint64 `json:"last,omitempty"`
	// More is true if there is another page.
	More   bool   `json:"more,omitempty"`
	Cursor []byte `json:"cursor,omitempty"`
}
