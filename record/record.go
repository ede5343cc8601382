// Package record defines what decklog publishes: CloudEvents 1.0 in NATS's
// binary mode, whose body is a Kubernetes manifest or a bookkeeping note.
package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/decklog/decklog/subjects"
)

// Type says what a record is. On the wire it follows "io.decklog.v1.".
type Type string

// Records whose body is a manifest.
const (
	// Snapshot is state that was found, not a change.
	Snapshot Type = "snapshot"
	Created  Type = "created"
	Updated  Type = "updated"
	Deleted  Type = "deleted"
	// Started and Stopped mark, on a Namespace object, where its recording
	// begins and ends. A deleted namespace gets Deleted and then Stopped.
	Started Type = "started"
	Stopped Type = "stopped"
)

// Bookkeeping records.
const (
	// Gap says that changes in an [Interval] may be missing.
	Gap Type = "gap"
	// Delayed says that no change in an [Interval] is missing, but that they were seen late.
	Delayed Type = "delayed"
	// Blob is a piece of an oversized manifest; see [ManifestRef].
	Blob Type = "blob"
	// CoverageNote holds a [Coverage].
	CoverageNote Type = "coverage"
	// CursorNote holds a [Cursor].
	CursorNote Type = "cursor"
	// RecordingNote holds a [Recording].
	RecordingNote Type = "recording"
	// SealNote holds a signed seal, which `decklog verify` checks.
	SealNote Type = "seal"
	// HeartbeatNote holds a [Heartbeat].
	HeartbeatNote Type = "heartbeat"
	// IdentityNote ties a stream to one Kubernetes cluster.
	IdentityNote Type = "identity"
)

// Record is one message of the log.
type Record struct {
	// Subject is the NATS subject, and Address is what it says. For a manifest,
	// Address.Object has the whole name even if the subject's token was cut,
	// unless the name is longer than 8 KiB: then only Data has it.
	Subject string
	Address subjects.Address
	// Sequence is the stream sequence, or 0 for a record that is not stored yet.
	Sequence uint64

	Type Type
	ID   string
	// Time is when the collector saw the change.
	Time time.Time

	APIVersion      string
	Kind            string
	UID             string
	ResourceVersion string
	// Manager is the field manager that wrote last: a tool, not a person. An update has one only if it was that tool's work.
	Manager  string
	Position Position
	// Previous is the stream sequence of this subject's previous record, or 0.
	Previous uint64
	// Inferred marks what was found by comparing: states in between may be missing.
	Inferred bool
	// ManifestRef is set when the manifest is stored in pieces. The stored body then holds only the object's identity.
	ManifestRef *ManifestRef
	// Omitted says why the manifest could not be stored at all. Data then holds only the object's identity.
	Omitted string

	// Data is the body. It is JSON, except in a [Blob].
	Data []byte
}

// NewID returns the ce-id of a record from its subject and whatever sets it
// apart within that subject: for a manifest, its [Position].
func NewID(subject, distinction string) string {
	sum := sha256.Sum256([]byte(subject + "\n" + distinction))
	return hex.EncodeToString(sum[:16])
}

// NewNote returns a bookkeeping record whose body is note as JSON.
func NewNote(subject string, t Type, at time.Time, note any) (Record, error) {
	address, err := subjects.Parse(subject)
	if err != nil {
		return Record{}, err
	}
	data, err := json.Marshal(note)
	if err != nil {
		return Record{}, fmt.Errorf("encode %s record: %w", t, err)
	}
	id := NewID(subject, at.UTC().Format(time.RFC3339Nano)+string(data))
	return Record{Subject: subject, Address: address, Type: t, ID: id, Time: at, Data: data}, nil
}

// Note decodes the body of a bookkeeping record.
func Note[T any](r Record) (T, error) {
	var note T
	if err := json.Unmarshal(r.Data, &note); err != nil {
		return note, fmt.Errorf("%s record at sequence %d is damaged: %w", r.Type, r.Sequence, err)
	}
	return note, nil
}
