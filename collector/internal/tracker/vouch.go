package tracker

import (
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/progress"
)

// maxLag is older than the Seen of any kind that works. One that is behind by more is named in the note, and does not hold it back.
const maxLag = 100 * time.Second

// Vouch says how far the log is complete for the kind. It is later than the stored cursor, which an idle kind seldom writes.
type Vouch struct {
	Epoch uint64
	Seen  time.Time
	// Version is one up to which the kind has no further change.
	Version string
	// Troubled is true if the kind is known not to be keeping up.
	Troubled bool
}

func (c Cursor) vouch(troubled bool) Vouch {
	v := Vouch{Epoch: c.Epoch, Seen: c.Seen, Version: c.Version, Troubled: troubled}
	if versions.After(c.QuietUpTo, c.Version) {
		v.Version = c.QuietUpTo
	}
	if slices.ContainsFunc(c.Pending, Pending.isSearch) {
		v.Version = ""
	}
	return v
}

// Extend returns the cursor with what has been vouched for since it was written.
func (c Cursor) Extend(v Vouch) Cursor {
	if v.Epoch == c.Epoch && c.Version != "" {
		c.Seen = latest(c.Seen, v.Seen)
		if versions.After(v.Version, c.vouch(false).Version) {
			c.QuietUpTo = v.Version
		}
	}
	return c
}

// Vouched returns what a note says about its owner's cursor with a sequence, or the zero value.
func Vouched(note progress.Note, cursor Cursor, sequence uint64) Vouch {
	if !note.Covers(sequence) {
		return Vouch{}
	}
	v := Vouch{Epoch: cursor.Epoch, Seen: note.Seen, Version: note.Version}
	if slices.Contains(note.NotAtVersion, sequence) {
		v.Version = ""
	}
	return v
}

// Owned is a stored cursor that names this collector, with what its worker now vouches for. That is zero if there is no worker.
type Owned struct {
	Sequence, Epoch uint64
	Vouch           Vouch
}

// InTrouble reports whether nothing can be said for the cursor.
func (o Owned) InTrouble() bool {
	return o.Vouch.Troubled || o.Vouch.Seen.IsZero() || o.Vouch.Epoch != o.Epoch
}

// Summarize fills in a progress note. The kinds whose Seen is before wanted, or far behind, are left out by name.
func Summarize(previous progress.Note, owned []Owned, wanted, now time.Time) (note progress.Note) {
	oldest := latest(latest(previous.Seen, wanted), now.Add(-maxLag))
	var covered []Owned
	for _, o := range owned {
		if o.InTrouble() || o.Vouch.Seen.Before(oldest) {
			note.Behind = append(note.Behind, o.Sequence)
		} else {
			covered, note.Seen = append(covered, o), earliest(note.Seen, o.Vouch.Seen.UTC())
		}
	}
	// An aggregated API counts its own versions, so the lowest of all could be useless to the rest. A tenth may be left out.
	var ordered []string
	for _, o := range covered {
		if versions.Ordered(o.Vouch.Version) {
			ordered = append(ordered, o.Vouch.Version)
		}
	}
	if len(ordered) > 0 {
		slices.SortFunc(ordered, versions.Compare)
		note.Version = ordered[len(ordered)/10]
	}
	for _, o := range covered {
		if note.Version != "" && !versions.Reached(o.Vouch.Version, note.Version) {
			note.NotAtVersion = append(note.NotAtVersion, o.Sequence)
		}
	}
	return note
}
