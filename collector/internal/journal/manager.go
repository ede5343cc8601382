package journal

import (
	"hash/crc32"
	"time"

	"github.com/decklog/decklog/internal/core/manifest"
)

// sameWrite is the longest from a manager's time, which is in whole seconds, until the collector sees that write.
const sameWrite = 3 * time.Second

// writeMarks is what is remembered of an object to tell whether its next update is the work of its latest manager.
type writeMarks struct {
	// known is false if the head was read from the log, which does not have these.
	known bool
	// managedAt and managedSize are from [manifest.LastWrite].
	managedAt, managedSize uint32
	// unmanaged fingerprints what a delete and the scheduler set. Neither becomes a manager by it.
	unmanaged uint32
}

func marksOf(c *Change) writeMarks {
	marks := writeMarks{known: true, managedAt: uint32(max(0, c.LastWrite.Time.Unix())), managedSize: uint32(c.LastWrite.Size)}
	marks.unmanaged = crc32.ChecksumIEEE(manifest.Field(c.Body, "metadata", "deletionGracePeriodSeconds"))
	if c.Kind == "Pod" {
		marks.unmanaged = crc32.Update(marks.unmanaged, crc32.IEEETable, manifest.Field(c.Body, "spec", "nodeName"))
	}
	return marks
}

// writtenByManager reports whether an update is the work of the manager that wrote last.
// Removing a field, binding a Pod and a graceful delete move no manager's time.
func (h head) writtenByManager(c *Change) bool {
	before, now := h.writes, marksOf(c)
	switch {
	case !before.known:
		return c.LastWrite.Time.After(time.Unix(0, h.unixTime))
	case now.unmanaged != before.unmanaged:
		return false
	case now.managedAt != before.managedAt:
		return now.managedAt > before.managedAt
	}
	// A manager's second write within one second does not move its time either.
	return now.managedSize >= before.managedSize && c.Time.Sub(c.LastWrite.Time) < sameWrite
}
