package progress

import (
	"time"

	"github.com/decklog/decklog/record"
)

// KindNote is a [record.Coverage] as it is stored.
type KindNote struct {
	record.Coverage
	// Since is set in the note that introduces a kind which no collector watches. That is written only
	// once the kind is discovered, so this estimates from when its objects may have existed unrecorded.
	Since time.Time `json:"since,omitzero"`
}

// From returns from when the state holds, given the note's own time. Since can come from a clock that runs ahead.
func (n KindNote) From(written time.Time) time.Time {
	if n.Since.IsZero() || n.Since.After(written) {
		return written
	}
	return n.Since
}
