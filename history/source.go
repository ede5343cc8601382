package history

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// ErrDenied means that the reader may not see what it asked for. A reader of
// one namespace gets it for other namespaces and for most bookkeeping.
var ErrDenied = streams.ErrDenied

// Source gives the stored messages of one log, undecoded. [Stream] is the
// source for JetStream. A source must allow one scan inside another.
//
// A wrapper that changes and keeps no message should have the method Unwrap() Source, so that [Log.State] can ask the index.
type Source interface {
	// Log names the cluster whose log this is.
	Log() subjects.Log
	// Info describes the log as it is now.
	Info(ctx context.Context) (Info, error)
	// Scan yields messages in the order of their sequences. An error is the last thing yielded.
	Scan(ctx context.Context, scan Scan) iter.Seq2[Message, error]
}

// Info describes a log. Fields that the reader may not see are zero.
type Info struct {
	// First and Last are the sequences of the oldest and newest messages.
	First, Last uint64
	// FirstStored and LastStored are when those were stored.
	FirstStored, LastStored time.Time
	// Retention is how far back state can be rebuilt; 0 means for ever.
	Retention time.Duration
	// ExactFrom, if set, is when the retention last changed in a way that leaves earlier states incomplete.
	ExactFrom time.Time
	// Messages and Bytes are what is stored, and MaxBytes is the limit or 0.
	Messages, Bytes, MaxBytes uint64
	// Since and Until are set by a source that holds only a window of the log, such as an export.
	Since, Until time.Time
	// Past is true if Until was chosen, and is not the present at which the copy was made.
	// A question that runs up to it then gets no margin for the collectors' next notes.
	Past bool
	// OnlyKinds is set by a source that holds only some kinds, besides Namespaces. It has their names, with commas between.
	OnlyKinds string
	// ServerTime is what the NATS server's clock read when it answered.
	ServerTime time.Time
	// Partial is true if the reader may not see the stream's settings.
	Partial bool
}

// Scan selects messages from a [Source].
type Scan struct {
	// Filter is one NATS subject, which may have wildcards.
	Filter string
	// From and To are the first and last sequence wanted. A To of 0 reads up to the end.
	From, To uint64
	// Follow waits for new messages at the end.
	Follow bool

	// The rest are hints: a source may ignore them and yield more.

	// StoredSince leaves out what was stored earlier.
	StoredSince time.Time
	// Latest leaves out all but the last message of each subject.
	Latest bool
	// HeadersOnly leaves out the bodies.
	HeadersOnly bool
	// only has sorted subjects, and leaves out all others. As a pointer it keeps scans comparable.
	only *[]string
	// decodedAtOnce lets a [Stream] use a message's Header again for the next one.
	decodedAtOnce bool
}

func (scan Scan) wants(subject string) bool {
	if scan.only == nil {
		return true
	}
	_, found := slices.BinarySearch(*scan.only, subject)
	return found
}

// Message is a message exactly as it is stored: its Subject, Sequence, Header and Data. Stored is when the
// NATS server took it, and Pending estimates how many more messages the scan has, or is 0. The receiver may keep it.
type Message = streams.Message
