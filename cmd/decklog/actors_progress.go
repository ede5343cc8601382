package main

import (
	"fmt"
	"io"
	"time"

	"github.com/decklog/decklog/internal/core/units"
)

// progressInterval is the least time between two lines. It is a variable so that a test need not wait.
var progressInterval = 2 * time.Second

// importProgress tells how far an import is: on a terminal in one line that it rewrites, and elsewhere in a line now and then.
type importProgress struct {
	out io.Writer
	// step is what is being done. While that is reading, read counts the bytes, and size is the file's or 0.
	step       string
	read, size int64
	last       time.Time
	shown      bool
}

func (p *importProgress) begin(step string, size int64) { p.step, p.read, p.size = step, 0, size }

// Write counts what has been read.
func (p *importProgress) Write(data []byte) (int, error) {
	p.read += int64(len(data))
	return len(data), nil
}

func (p *importProgress) show(events, added int) {
	if time.Since(p.last) < progressInterval {
		return
	}
	p.last = time.Now()
	line := p.step
	// An API server may still be writing to the file, so more can be read than its size was.
	if p.size > 0 && p.read <= p.size {
		line += fmt.Sprintf(", %d%% of %s", 100*p.read/p.size, units.Bytes(p.size))
	} else if p.read > 0 {
		line += ", " + units.Bytes(p.read)
	}
	p.clear()
	fmt.Fprintf(p.out, "%s: %d events read, %d actors added", line, events, added)
	if p.shown = isTerminal(p.out); !p.shown {
		fmt.Fprintln(p.out)
	}
}

// clear makes room for other output.
func (p *importProgress) clear() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.shown = false
	}
}
