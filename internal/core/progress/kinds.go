package progress

import (
	"time"

	"github.com/decklog/decklog/record"
)

// KindNote is a [record.Coverage] as it is stored.
type KindNote struct {
	record.Coverage
	// Since is set in the first note on a kind that no collector watches. That note is written only
	// once the kind is discovered, so this says from when its objects may have existed unrecorded.
	Since time.Time `json:"since,omitzero"`
}
