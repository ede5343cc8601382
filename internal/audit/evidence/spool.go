package evidence

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"
	"strings"

	"github.com/decklog/decklog/history"
)

const (
	// frameHead is a sequence, and the lengths of the subject, the headers and the body that follow.
	frameHead = 8 + 3*4
	// markEvery is how many bytes a scan may have to pass over to reach its first message.
	markEvery = 128 << 10
)

// spool is a temporary file of messages in the order of their sequences.
type spool struct {
	file  *os.File
	out   *bufio.Writer
	size  int64
	marks []mark
}

type mark struct {
	sequence uint64
	offset   int64
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "decklog-export-")
	if err != nil {
		return nil, noRoom(err)
	}
	// Without a name it cannot outlive a killed process. Where that is not allowed, close removes it.
	_ = os.Remove(file.Name())
	return &spool{file: file, out: bufio.NewWriterSize(file, 64<<10)}, nil
}

func noRoom(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot unpack it: %w; set TMPDIR to a folder that has room", err)
}

func (s *spool) append(m history.Message) error {
	if len(s.marks) == 0 || s.size-s.marks[len(s.marks)-1].offset >= markEvery {
		s.marks = append(s.marks, mark{m.Sequence, s.size})
	}
	var header []byte
	for name, values := range m.Header {
		for _, value := range values {
			header = append(binary.BigEndian.AppendUint32(header, uint32(len(name))), name...)
			header = append(binary.BigEndian.AppendUint32(header, uint32(len(value))), value...)
		}
	}
	head := binary.BigEndian.AppendUint64(nil, m.Sequence)
	for _, length := range []int{len(m.Subject), len(header), len(m.Data)} {
		head = binary.BigEndian.AppendUint32(head, uint32(length))
	}
	for _, part := range [][]byte{head, []byte(m.Subject), header, m.Data} {
		if _, err := s.out.Write(part); err != nil {
			return noRoom(err)
		}
		s.size += int64(len(part))
	}
	return nil
}

func (s *spool) flush() error { return noRoom(s.out.Flush()) }

func (s *spool) close() error {
	err := s.file.Close()
	_ = os.Remove(s.file.Name())
	return err
}

// scan passes visit the wanted messages from one sequence to another, or to the end for 0, until it returns false.
func (s *spool) scan(
	ctx context.Context, from, to uint64, wanted func(subject []byte, sequence uint64) bool, visit func(history.Message) bool,
) error {
	var start int64
	if after := sort.Search(len(s.marks), func(i int) bool { return s.marks[i].sequence > from }); after > 0 {
		start = s.marks[after-1].offset
	}
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, start, s.size-start), 64<<10)
	var head [frameHead]byte
	var subject []byte
	for ctx.Err() == nil {
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		sequence := binary.BigEndian.Uint64(head[:])
		if to != 0 && sequence > to {
			return nil
		}
		length := func(field int) int { return int(binary.BigEndian.Uint32(head[8+4*field:])) }
		subject = append(subject[:0], make([]byte, length(0))...)
		if _, err := io.ReadFull(in, subject); err != nil {
			return err
		}
		if sequence < from || !wanted(subject, sequence) {
			if _, err := in.Discard(length(1) + length(2)); err != nil {
				return err
			}
			continue
		}
		rest := make([]byte, length(1)+length(2))
		if _, err := io.ReadFull(in, rest); err != nil {
			return err
		}
		if !visit(history.Message{Subject: string(subject), Sequence: sequence, Header: splitHeader(rest[:length(1)]), Data: rest[length(1):]}) {
			return nil
		}
	}
	return ctx.Err()
}

func splitHeader(fields []byte) map[string][]string {
	next := func() string {
		end := 4 + binary.BigEndian.Uint32(fields)
		field := string(fields[4:end])
		fields = fields[end:]
		return field
	}
	header := make(map[string][]string, 16)
	for len(fields) > 0 {
		name := next()
		header[name] = append(header[name], next())
	}
	return header
}

// matches applies a NATS subject filter.
func matches(filter string, subject []byte) bool {
	for {
		pattern, patterns, morePatterns := strings.Cut(filter, ".")
		token, tokens, moreTokens := bytes.Cut(subject, []byte("."))
		switch {
		case pattern == ">":
			return true
		case pattern != "*" && pattern != string(token), morePatterns != moreTokens:
			return false
		case !morePatterns:
			return true
		}
		filter, subject = patterns, tokens
	}
}
