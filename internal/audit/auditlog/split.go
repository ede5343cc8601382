package auditlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
)

// This file cuts text into JSON values. encoding/json's decoder cannot do that here: it has no way
// to go on after a value that was cut off, and it would hold a whole list to find the wrapper's end.

const (
	// maxPrefix has room for what CloudWatch puts before an event: a time, or an id and a stream's name.
	maxPrefix = 512
	// maxNesting is more lists inside lists than any wrapper has.
	maxNesting = 8
)

// longLists are the keys of the wrappers' lists that can be of any length.
var longLists = []string{`"items"`, `"events"`, `"results"`, `"records"`, `"tables"`, `"rows"`, `"entries"`, `"receivedMessages"`}

var (
	// awsText matches the lines of the aws CLI's text output that hold no audit event.
	awsText = regexp.MustCompile(`^(EVENTS|RESULTS|SEARCHEDLOGSTREAMS|STATISTICS|NEXTTOKEN)\t|^(Complete|None)\s*$|^b/\d\S*\tf/\d`)
	// awsStream finds the stream's name in a line of `aws logs filter-log-events --output text` or `aws logs tail`.
	awsStream = regexp.MustCompile(`^(?:EVENTS\t\d+\t\d+\t|\d{4}-\S+ )(\S+)\s`)
	// awsTruncated ends a message that EKS cut off. With --query and --output text, the next one follows on the same line.
	awsTruncated = []byte("[Truncated...]\t")
)

type splitter struct {
	*reader
	in *bufio.Reader
	// line is the present line's number, and indent the width of the space at its start.
	line, indent int
	// ended is set when the input has ended, and err if it failed.
	ended bool
	err   error
	value []byte
}

// list is an open JSON array. The whole input is read as one that has no brackets.
type list struct {
	line, nesting int
	// columns names the cells, if this is a table's rows.
	columns []string
}

func (r *reader) readJSON(in *bufio.Reader) error {
	s := &splitter{reader: r, in: in, line: 1}
	s.readList(list{})
	return s.err
}

// peek returns what is buffered, which is nothing only at the end.
func (s *splitter) peek() []byte {
	if s.ended || s.stopped != nil {
		return nil
	}
	if _, err := s.in.Peek(1); err != nil {
		if s.ended = true; !errors.Is(err, io.EOF) {
			s.err = err
		}
		return nil
	}
	buffered, _ := s.in.Peek(s.in.Buffered())
	return buffered
}

func (s *splitter) discard(count int) { _, _ = s.in.Discard(count) } // They are buffered.

// skipSpace returns the first byte after any space and commas, without taking it.
func (s *splitter) skipSpace(commas bool) (next byte, more bool) {
	atMargin := false
	for text := s.peek(); len(text) > 0; text = s.peek() {
		for i, c := range text {
			switch {
			case c == '\n':
				s.line, s.indent, atMargin = s.line+1, 0, true
			case c == ' ' || c == '\t' || c == '\r' || c == ',' && commas:
				if atMargin {
					s.indent++
				}
			default:
				s.discard(i)
				return c, true
			}
		}
		s.discard(len(text))
	}
	return 0, false
}

// readList visits the elements up to the list's end. It returns false if the list was cut off, which it has reported.
func (s *splitter) readList(l list) (whole bool) {
	for count := 1; ; count++ {
		before := s.line
		next, more := s.skipSpace(true)
		if s.at = (Place{Line: s.line}); l.nesting > 0 && s.line == l.line {
			s.at.Entry = count
		}
		switch {
		case !more && l.nesting > 0:
			s.fail(errCutOff)
			return false
		case !more:
			return true
		case next == ']' && l.nesting > 0:
			s.discard(1)
			return true
		case next == '[' && l.nesting == 0 && s.startsList():
			s.discard(1)
			s.readList(list{line: s.line, nesting: 1})
		case next == '{' || l.nesting > 0 && (next == '[' || next == '"') || next == '"' && s.quotesJSON():
			// A list on one line ends with the element that is cut off. One with a line for each goes on.
			if onFirstLine := s.line == l.line; !s.readValue(l) && l.nesting > 0 && (onFirstLine || s.ended) {
				return false
			}
		default:
			s.skipText(count > 1 && s.line == before && l.nesting == 0)
		}
	}
}

// startsList tells a JSON array from a log line such as "[INFO] starting".
func (s *splitter) startsList() bool {
	start, _ := s.in.Peek(64)
	start = bytes.TrimSpace(start[1:])
	return len(start) == 0 || bytes.IndexByte([]byte(`{["]`), start[0]) >= 0
}

// quotesJSON tells an event in a string, as jq prints it without -r, from what is left of a damaged value.
func (s *splitter) quotesJSON() bool {
	start, _ := s.in.Peek(3)
	return string(start) == `"{\`
}

// skipText takes what comes before a line's JSON, or the rest of a line that has none. After a value, that is no fault.
func (s *splitter) skipText(afterValue bool) {
	start, _ := s.in.Peek(maxPrefix)
	start, _, _ = bytes.Cut(start, []byte("\n"))
	stream := awsStream.FindSubmatch(start)
	otherLog := stream != nil && isOtherStream(string(stream[1]))
	if opening := bytes.Index(start, []byte(`{"`)); opening > 0 && !otherLog && !bytes.Contains(start, csvQuotes) {
		s.discard(opening)
		return
	}
	switch {
	case afterValue:
	case otherLog, awsText.Match(start):
		s.other()
	default:
		s.fail(describeText(start))
	}
	for text := s.peek(); len(text) > 0; text = s.peek() {
		if end := bytes.IndexByte(text, '\n'); end >= 0 {
			s.discard(end)
			return
		}
		s.discard(len(text))
	}
}

// readValue visits the object, array or string that comes next, and returns false if it was cut off.
func (s *splitter) readValue(in list) (whole bool) {
	indent := s.indent
	s.value = s.value[:0]
	var state scanState
	var wrapper, tooLong, spread bool
	for text := s.peek(); len(text) > 0; text = s.peek() {
		count, stop := state.scan(text)
		if tooLong = tooLong || len(s.value)+count > maxValue; !tooLong {
			s.value = append(s.value, text[:count]...)
		}
		s.discard(count)
		switch {
		case stop == atEnd && tooLong:
			s.fail(errTooLong)
			return true
		case stop == atEnd && wrapper:
			return true
		case stop == atEnd:
			s.unwrap(s.value, wrapping{columns: in.columns})
			return true
		case stop == atList && in.nesting < maxNesting && endsInLongList(s.value):
			inner := list{line: s.line, nesting: in.nesting + 1, columns: columnsOf(s.value)}
			if !s.readList(inner) {
				return false
			}
			s.value, wrapper = append(s.value[:0], '{'), true
			state.depth--
		case stop == atTab && bytes.HasSuffix(s.value, awsTruncated):
			s.fail(cutOff(s.value))
			return false
		case stop == atLineEnd:
			spread = spread || len(bytes.TrimSpace(s.value)) == 1
			if !s.continues(state, indent, spread) {
				s.fail(cutOff(s.value))
				return false
			}
		}
	}
	s.fail(cutOff(s.value))
	return false
}

// continues reports whether a value goes on after the end of a line. It does not if a new value starts there.
func (s *splitter) continues(state scanState, indent int, spread bool) bool {
	if state.inString {
		return false
	}
	sofar := bytes.TrimRight(s.value, " \t\r")
	next, _ := s.skipSpace(false)
	switch {
	case s.indent > indent, next == '"', next == '}', next == ']', next == ',':
		return true
	case next == '{':
		// JSON that has its opening bracket on a line of its own, and no indentation.
		return spread && state.depth > 1 && (bytes.HasSuffix(sofar, []byte("[")) || bytes.HasSuffix(sofar, []byte("},")))
	}
	return false
}

func endsInLongList(value []byte) bool {
	key := bytes.TrimRight(value[:len(value)-1], " \t\r:")
	return slices.ContainsFunc(longLists, func(name string) bool { return bytes.HasSuffix(key, []byte(name)) })
}

// scanState follows the strings and brackets of one value.
type scanState struct {
	depth             int
	inString, escaped bool
}

type scanStop int

const (
	atBufferEnd scanStop = iota
	// atEnd is after the value's last byte.
	atEnd
	// atList is after the opening bracket of a list that the value holds directly.
	atList
	// atLineEnd is before a line feed.
	atLineEnd
	// atTab is after a tab.
	atTab
)

func (s *scanState) scan(text []byte) (count int, stop scanStop) {
	for i, c := range text {
		switch {
		case c == '\n':
			return i, atLineEnd
		case s.escaped:
			s.escaped = false
			continue
		case c == '\t':
			return i + 1, atTab
		case c == '"':
			s.inString = !s.inString
		case s.inString:
			s.escaped = c == '\\'
			continue
		case c == '{' || c == '[':
			if s.depth++; c == '[' && s.depth == 2 {
				return i + 1, atList
			}
		case c == '}' || c == ']':
			s.depth--
		}
		if s.depth == 0 && !s.inString {
			return i + 1, atEnd
		}
	}
	return len(text), atBufferEnd
}
