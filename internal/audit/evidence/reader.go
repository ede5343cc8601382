package evidence

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var errNotExport = errors.New("it is not a decklog export: give a file that `decklog export -f FILE` wrote")

// maxKinds is far more than a cluster serves. Each message is compared with each of them.
const maxKinds = 4096

var kindName = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]{0,320}$`)

// lineReader reads an export in bounded memory. Its errors never quote the file.
type lineReader struct {
	header  header
	scanner *bufio.Scanner
	// number is that of the line last read.
	number uint64
}

// newLineReader reads the header. It also takes an export that someone has unzipped.
func newLineReader(file io.Reader) (*lineReader, error) {
	buffered := bufio.NewReaderSize(file, 64<<10)
	start, err := buffered.Peek(3)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var text io.Reader = buffered
	if bytes.HasPrefix(start, []byte("\x1f\x8b")) {
		if text, err = gzip.NewReader(buffered); err != nil {
			return nil, errNotExport
		}
	} else if bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")) {
		return nil, errors.New("it has been saved as UTF-16 text, so it is no longer an export: get the file as `decklog export` wrote it")
	}
	r := &lineReader{scanner: bufio.NewScanner(text), number: 1}
	r.scanner.Buffer(make([]byte, 64<<10), maxLine)
	if !r.scanner.Scan() {
		if err := r.scanner.Err(); err != nil && !errors.Is(err, bufio.ErrTooLong) {
			return nil, r.stopped()
		}
		return nil, errNotExport
	}
	first := bytes.TrimPrefix(r.scanner.Bytes(), []byte("\xef\xbb\xbf"))
	// A field of another type does not keep the format from being read.
	if err = json.Unmarshal(first, &r.header); r.header.Format > r.header.format() {
		return nil, fmt.Errorf("export format %d was %w", r.header.Format, record.ErrNewerFormat)
	}
	if r.header.Format < 1 {
		if r.scanner.Err() != nil {
			return nil, r.stopped()
		}
		return nil, errNotExport
	}
	h := r.header
	badNamespace := h.Namespace != "" && h.Namespace != subjects.ClusterScope && subjects.CheckCluster(h.Namespace) != nil
	badKinds := len(h.Kinds) > maxKinds ||
		slices.ContainsFunc(h.Kinds, func(k subjects.Kind) bool { return !kindName.MatchString(k.String()) })
	badCluster := subjects.CheckCluster(string(h.Cluster)) != nil
	if err != nil || h.First == 0 || h.Created.IsZero() || h.Ends.IsZero() || badCluster || badNamespace || badKinds {
		return nil, r.damaged("it is not a valid header")
	}
	return r, nil
}

// next returns io.EOF after a sound end.
func (r *lineReader) next() (line, error) {
	var l line
	if r.number++; !r.scanner.Scan() {
		return l, r.stopped()
	}
	if err := json.Unmarshal(r.scanner.Bytes(), &l); err != nil {
		if r.scanner.Err() != nil {
			return l, r.stopped()
		}
		return l, r.damaged("it is not JSON in the form of an export, or a field is too large")
	}
	switch l.Kind {
	case sealLine, messageLine, withheldLine:
		if l.Sequence == 0 || l.Body != nil && l.Base64 != nil || l.Kind == sealLine && len(l.body()) > maxSeal {
			return l, r.damaged("its fields do not go together")
		}
		return l, nil
	case endLine:
		return l, r.end(l)
	}
	return l, r.damaged("it is not a seal, a message or the end")
}

func (r *lineReader) end(l line) error {
	if l.Lines != r.number-1 {
		return r.damaged(fmt.Sprintf("the file was written with %d lines before its end and has %d, so lines were removed or inserted",
			l.Lines, r.number-1))
	}
	// Reading on also has gzip compare its checksum.
	const blankLines = 16
	for blank := 0; r.scanner.Scan(); blank++ {
		if r.number++; len(bytes.TrimSpace(r.scanner.Bytes())) > 0 || blank == blankLines {
			return r.damaged("there is more after the export's end")
		}
	}
	if r.scanner.Err() != nil {
		return r.stopped()
	}
	return io.EOF
}

func (r *lineReader) stopped() error {
	switch err := r.scanner.Err(); {
	case err == nil, errors.Is(err, io.ErrUnexpectedEOF):
		return r.damaged("the file is cut short")
	case errors.Is(err, bufio.ErrTooLong):
		return r.damaged(fmt.Sprintf("it is longer than %d MiB", maxLine>>20))
	default:
		return r.damaged(err.Error())
	}
}

func (r *lineReader) damaged(problem string) error {
	return fmt.Errorf("it is damaged at line %d: %s; get another copy, or export again", r.number, problem)
}
