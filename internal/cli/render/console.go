package render

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/decklog/decklog/history"
)

// mostWarnings keeps a log with thousands of bad messages from burying the answer.
const mostWarnings = 20

// Console keeps a command's answer, its warnings and its progress line out of
// each other's way. It is safe for concurrent use.
type Console struct {
	mu     sync.Mutex
	stdout *bufio.Writer
	stderr io.Writer
	// live means that someone is waiting for each line, and for ever.
	live   bool
	warned map[string]bool
	noted  sync.Map
	// progress is true while a progress line is on the screen.
	progress bool
	read     uint64
	quiet    time.Time
}

// NewConsole returns a console. With live it buffers nothing and shows every warning.
func NewConsole(stdout, stderr io.Writer, live bool) *Console {
	return &Console{
		stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr, live: live,
		warned: map[string]bool{}, quiet: time.Now().Add(time.Second),
	}
}

// Write adds to the answer.
func (c *Console) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The progress line is drawn only with an empty buffer, so this keeps it off the answer's lines.
	c.clear()
	n, err := c.stdout.Write(data)
	if c.live || c.stdout.Buffered() < len(data) {
		err = c.stdout.Flush()
	}
	return n, err
}

// Note writes a line to standard error.
func (c *Console) Note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(fmt.Sprintf(format, args...))
}

// NoteOnce is [Console.Note] for what may be found again and again.
func (c *Console) NoteOnce(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if _, repeated := c.noted.LoadOrStore(text, true); !repeated {
		c.Note("%s", text)
	}
}

func (c *Console) note(text string) {
	c.clear()
	_ = c.stdout.Flush() // The writer keeps its error for Close.
	fmt.Fprintln(c.stderr, Safe(text))
}

// Warn reports a warning once.
func (c *Console) Warn(w history.Warning) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warned[w.Text] {
		return
	}
	if c.warned[w.Text] = true; c.live || len(c.warned) <= mostWarnings {
		c.note("warning: " + w.Text)
	}
}

// Warned reports whether there has been a warning.
func (c *Console) Warned() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.warned) > 0
}

// Close writes what is still held back.
func (c *Console) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if more := len(c.warned) - mostWarnings; more > 0 && !c.live {
		c.note(fmt.Sprintf("warning: and %d more; ask for fewer namespaces or a shorter time to see them", more))
	}
	c.clear()
	return c.stdout.Flush()
}

func (c *Console) clear() {
	if c.progress {
		c.progress = false
		fmt.Fprint(c.stderr, "\r\x1b[K")
	}
}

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

// WithProgress returns a source whose long reads show progress. Standard error must be a terminal.
func (c *Console) WithProgress(source history.Source) history.Source {
	return progressSource{Source: source, console: c}
}

func (c *Console) advance(pending uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.read++; time.Now().Before(c.quiet) {
		return
	}
	c.quiet, c.progress = time.Now().Add(200*time.Millisecond), true
	_ = c.stdout.Flush() // The writer keeps its error for Close.
	fmt.Fprintf(c.stderr, "\r\x1b[Kread %d records", c.read)
	if pending > 0 {
		fmt.Fprintf(c.stderr, ", up to %d to go", pending)
	}
}

type progressSource struct {
	history.Source
	console *Console
}

// Unwrap lets a state come from the index, which is too quick to need progress.
func (p progressSource) Unwrap() history.Source { return p.Source }

// Confirm implements [history.Confirmer].
func (p progressSource) Confirm(ctx context.Context) error {
	if source, ok := p.Source.(history.Confirmer); ok {
		return source.Confirm(ctx)
	}
	return errors.ErrUnsupported
}

func (p progressSource) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		for message, err := range p.Source.Scan(ctx, scan) {
			p.console.advance(message.Pending)
			if !yield(message, err) {
				return
			}
		}
	}
}
