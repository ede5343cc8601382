package manifest

import (
	"cmp"
	"errors"
	"io"
	"slices"
)

// MaxSize is the largest object that is read. The API server stores at most a few MiB.
const MaxSize = 64 << 20

// ErrTooLarge means that one object is larger than [MaxSize].
var ErrTooLarge = errors.New("an object is larger than 64 MiB")

// ListMeta is what a page of a list says about itself.
type ListMeta struct {
	ResourceVersion, Continue string
}

// ReadList calls visit with each item of a list, holding one item in memory at
// a time. An item is valid only during its call. A list that ends early is an error.
func ReadList(body io.Reader, visit func(item []byte) error) (ListMeta, error) {
	var meta ListMeta
	in := &stream{source: body}
	err := in.container('{', func() error {
		key, err := in.value()
		name := string(unquote(key))
		if err != nil || !in.accept(':') {
			return cmp.Or(err, in.failure())
		}
		if name == "items" && in.peek() == '[' {
			return in.container('[', func() error {
				item, err := in.value()
				if err != nil {
					return err
				}
				return visit(item)
			})
		}
		value, err := in.value()
		if name == "metadata" {
			meta = ListMeta{ResourceVersion: Text(value, "resourceVersion"), Continue: Text(value, "continue")}
		}
		return err
	})
	return meta, err
}

type stream struct {
	source io.Reader
	buffer []byte
	at     int
	err    error
}

func (s *stream) container(opener byte, each func() error) error {
	if !s.accept(opener) {
		return s.failure()
	}
	for first := true; !s.accept(opener + 2); first = false {
		if !first && !s.accept(',') {
			return s.failure()
		}
		if err := each(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) value() ([]byte, error) {
	for s.peek(); ; {
		if end := valueEnd(s.buffer, s.at); end != malformed {
			value := s.buffer[s.at:end]
			s.at = end
			return value, nil
		}
		if !s.fill() {
			return nil, s.failure()
		}
	}
}

func (s *stream) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// peek returns the next byte that is not white space, or 0 at the end.
func (s *stream) peek() byte {
	for {
		if s.at = skipSpace(s.buffer, s.at); s.at < len(s.buffer) {
			return s.buffer[s.at]
		}
		if !s.fill() {
			return 0
		}
	}
}

// fill at least doubles what is unread, so that scanning a value again stays linear.
func (s *stream) fill() bool {
	unread := len(s.buffer) - s.at
	if unread > MaxSize {
		s.err = ErrTooLarge
	}
	if s.err != nil {
		return false
	}
	s.buffer = slices.Grow(append(s.buffer[:0], s.buffer[s.at:]...), max(4<<10, unread, min(cap(s.buffer), 64<<10)))
	var read int
	read, s.err = io.ReadFull(s.source, s.buffer[unread:cap(s.buffer)])
	s.buffer, s.at = s.buffer[:unread+read], 0
	return read > 0
}

func (s *stream) failure() error {
	if s.err == nil || errors.Is(s.err, io.EOF) || errors.Is(s.err, io.ErrUnexpectedEOF) {
		return ErrMalformed
	}
	return s.err
}
