package redaction

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	noteType record.Type      = "redaction"
	section  subjects.Section = "_redaction"
)

// ErrDamaged means that the last message on the rules' subject does not say what the rules are.
var ErrDamaged = errors.New("the log's redaction rules cannot be read")

// Subject returns the subject of the rules.
func Subject(log subjects.Log) string { return strings.TrimSuffix(log.Section(section), ">") + "rules" }

// Note is the rules as the log holds them.
type Note struct {
	Rules
	// Changed is when the rules last changed. It stays when the note is only
	// written again, and so tells whether NATS has lost a later change.
	Changed time.Time `json:"changed"`

	// Sequence is that of the last message on the subject, or 0 if the log has no rules yet.
	Sequence uint64 `json:"-"`
	// Written is the time of the record.
	Written time.Time `json:"-"`
}

// Read returns the rules from the stream's leader. With [ErrDamaged] it still returns the Sequence.
func Read(ctx context.Context, stream *streams.Stream, log subjects.Log) (Note, error) {
	msg, err := stream.Last(ctx, Subject(log))
	if err != nil || msg == nil {
		return Note{}, err
	}
	r, err := record.Decode(msg.Subject, msg.Sequence, msg.Header, msg.Data)
	if errors.Is(err, record.ErrNewerFormat) {
		return Note{}, err
	}
	var note Note
	if err == nil {
		note, err = record.Note[Note](r)
	}
	if err != nil || r.Type != noteType {
		return Note{Sequence: msg.Sequence}, fmt.Errorf("%w from message %d, so nothing is recorded: "+
			"check the collectors' flags, and run `decklog redactions --reset`", ErrDamaged, msg.Sequence)
	}
	note.Sequence, note.Written = msg.Sequence, r.Time
	return note, nil
}

// With returns the note that follows n if the rules become these.
func (n Note) With(rules Rules) Note {
	if n.Changed.IsZero() || !rules.Equal(n.Rules) {
		// It must rise even if the last writer's clock was ahead.
		n.Changed = n.Changed.Add(time.Nanosecond)
		if now := time.Now().UTC(); now.After(n.Changed) {
			n.Changed = now
		}
	}
	n.Rules = rules
	return n
}

// Record returns the note as a record, to be appended with n.Sequence as the expected one.
func (n Note) Record(log subjects.Log) (record.Record, error) {
	return record.NewNote(Subject(log), noteType, time.Now(), n)
}
