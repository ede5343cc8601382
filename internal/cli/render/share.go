package render

import (
	"fmt"
	"time"
)

// ShowShare shows how much of a long job is done. Standard error must be a terminal.
func (c *Console) ShowShare(done, total uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if total == 0 || time.Now().Before(c.quiet) {
		return
	}
	c.quiet, c.progress = time.Now().Add(200*time.Millisecond), true
	fmt.Fprintf(c.stderr, "\r\x1b[K%d%% done", 100*done/total)
}
