package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/internal/core/manifest"
)

// ErrHung means that a watch stayed open and silent for too long.
var ErrHung = errors.New("the watch fell silent")

// DefaultSilence is a little over the minute between bookmarks.
const DefaultSilence = 75 * time.Second

// Event is one frame of a watch.
type Event struct {
	// Type is Added, Modified, Deleted or Bookmark.
	Type     watch.EventType
	Identity manifest.Identity
	// Object is valid only until the handler returns.
	Object []byte
}

// WatchOptions say where a watch starts and when it ends.
type WatchOptions struct {
	// After is the resourceVersion to resume from.
	After string
	// Lifetime, in whole seconds, is when the server ends the watch.
	Lifetime time.Duration
	// Silence is how long to wait for a frame before giving up with [ErrHung].
	Silence time.Duration
}

// Watch calls handle with each event until the server ends the watch, which
// gives nil. [IsExpired] tells whether an error means that it cannot be resumed.
func (c *Client) Watch(ctx context.Context, t Target, options WatchOptions, handle func(Event) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var frames atomic.Uint64
	defer whenStill(&frames, options.Silence, func() { cancel(ErrHung) })()

	body, err := c.request(t, acceptMetadata).
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", options.After).
		Param("timeoutSeconds", strconv.Itoa(int(options.Lifetime.Seconds()))).Stream(ctx)
	if err == nil {
		defer body.Close()
		err = readFrames(body, func(frame []byte) error {
			frames.Add(1)
			event, err := parseEvent(frame)
			if err != nil {
				return err
			}
			return handle(event)
		})
	}
	if cause := context.Cause(ctx); cause != nil && (err == nil || errors.Is(err, context.Canceled) || errors.Is(err, cause)) {
		return cause
	}
	return c.explain(err)
}

// whenStill calls alarm once counter has stood still for patience. Sampling it
// spares the busy path a timer reset for every frame.
func whenStill(counter *atomic.Uint64, patience time.Duration, alarm func()) (stop func()) {
	const samples = 8
	done := make(chan struct{})
	go func() {
		ticker := time.NewTicker(patience / samples)
		defer ticker.Stop()
		for last, still := uint64(0), 0; still < samples; still++ {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			if now := counter.Load(); now != last {
				last, still = now, -1
			}
		}
		alarm()
	}()
	return func() { close(done) }
}

// readFrames drops a last line that has no end, since the server was cut off in it.
func readFrames(body io.Reader, visit func(frame []byte) error) error {
	// Each read costs an HTTP/2 window update, so a watch with a backlog reads more at once.
	const quietRead, busyRead = 2 << 10, 64 << 10
	buffer := make([]byte, 0, quietRead)
	for {
		searched := len(buffer)
		read, err := body.Read(buffer[searched:cap(buffer)])
		buffer = buffer[:searched+read]
		filled, start := len(buffer) == cap(buffer), 0
		for end := bytes.IndexByte(buffer[searched:], '\n'); end >= 0; end = bytes.IndexByte(buffer[searched:], '\n') {
			if frame := buffer[start : searched+end]; len(bytes.TrimSpace(frame)) > 0 {
				if err := visit(frame); err != nil {
					return err
				}
			}
			searched += end + 1
			start = searched
		}
		if start > 0 {
			buffer = append(buffer[:0], buffer[start:]...)
		}
		switch {
		case len(buffer) > manifest.MaxSize:
			return manifest.ErrTooLarge
		case err == io.EOF && len(bytes.TrimSpace(buffer)) > 0:
			return io.ErrUnexpectedEOF
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case filled && (cap(buffer) < busyRead || start == 0):
			buffer = append(make([]byte, 0, 2*cap(buffer)), buffer...)
		}
	}
}

func parseEvent(frame []byte) (Event, error) {
	name, object, err := manifest.SplitEvent(frame)
	if err != nil {
		return Event{}, fmt.Errorf("watch frame: %w", err)
	}
	for _, eventType := range [...]watch.EventType{watch.Modified, watch.Added, watch.Deleted, watch.Bookmark} {
		if string(name) == string(eventType) {
			identity, err := manifest.Identify(object)
			return Event{Type: eventType, Identity: identity, Object: object}, err
		}
	}
	var failure apierrors.StatusError
	if string(name) != string(watch.Error) || json.Unmarshal(object, &failure.ErrStatus) != nil {
		return Event{}, fmt.Errorf("watch frame: %w", manifest.ErrMalformed)
	}
	return Event{}, &failure
}
