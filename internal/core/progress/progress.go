// Package progress defines the note with which a collector vouches for many
// kinds at once. Writing each idle kind's cursor every minute would say the
// same, at many times the size.
package progress

import (
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// Type is the record type of a [Note].
	Type record.Type = "progress"
	// Section holds the notes, on one subject for each [record.Cursor.Owner].
	Section subjects.Section = "_progress"
	// Nobody is the owner in a cursor that was given up. No owner at all would mean a release that wrote no notes.
	Nobody = "nobody"
	// Interval is the longest that a working collector waits between two notes.
	Interval = time.Minute
)

// Subject returns the subject of one owner's notes.
func Subject(log subjects.Log, owner string) string {
	all := log.Section(Section)
	return all[:len(all)-len(">")] + subjects.Escape(owner)
}

// RequestSubject is where a reader asks the collectors for fresh notes. It is
// outside the stream. Each collector replies, with an empty message, once it has stored its note.
func RequestSubject(log subjects.Log) string { return "decklog.progress." + string(log) }

// Note extends the cursors that name its owner, without writing them again.
type Note struct {
	// Collector is the name that heartbeats show for the same collector.
	Collector string `json:"collector"`
	// Seen replaces an earlier [record.Cursor.Seen] in the cursors that the note covers.
	Seen time.Time `json:"seen,omitzero"`
	// UpTo is a stream sequence. The note says nothing about later cursors.
	UpTo uint64 `json:"upTo"`
	// Behind has the sequences of the cursors whose kinds the collector does not
	// vouch for: it cannot read or store their changes, or has stopped watching them.
	Behind []uint64 `json:"behind,omitempty"`
	// Version is a resourceVersion up to which the covered kinds had no further changes,
	// apart from those whose cursors' sequences are in NotAtVersion. A successor can start there.
	Version      string   `json:"version,omitempty"`
	NotAtVersion []uint64 `json:"notAtVersion,omitempty"`
	// Next is when another note is due. It is zero if the collector was stopping.
	Next time.Time `json:"next,omitzero"`
}

// Covers reports whether the note vouches for its owner's cursor with this stream sequence.
func (n Note) Covers(cursorSequence uint64) bool {
	return cursorSequence <= n.UpTo && !slices.Contains(n.Behind, cursorSequence)
}
