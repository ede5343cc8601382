// Package manifest reads and redacts the API server's JSON without decoding it,
// so that numbers and field order stay exactly as they were sent. It follows
// structure only, and its errors never quote their input, which may be a Secret.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
)

// ErrMalformed means that the input is not the JSON that was expected, or that it ends early.
var ErrMalformed = errors.New("malformed JSON")

const malformed = -1

func skipSpace(data []byte, i int) int {
	for i < len(data) && (data[i] == ' ' || data[i] == '\n' || data[i] == '\r' || data[i] == '\t') {
		i++
	}
	return i
}

// stringEnd returns the index after the string that opens at i.
func stringEnd(data []byte, i int) int {
	for i++; ; i++ {
		quote := bytes.IndexByte(data[i:], '"')
		if quote < 0 {
			return malformed
		}
		i += quote
		backslashes := 0
		for data[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// valueEnd returns the index after the value that starts at i. It does not
// recurse, so depth is no danger. A bare scalar must be followed by a delimiter.
func valueEnd(data []byte, i int) int {
	if i >= len(data) {
		return malformed
	}
	if data[i] == '"' {
		return stringEnd(data, i)
	}
	if data[i] != '{' && data[i] != '[' {
		if length := bytes.IndexAny(data[i:], ",]} \t\r\n"); length > 0 {
			return i + length
		}
		return malformed
	}
	for depth := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			if i = stringEnd(data, i) - 1; i < 0 {
				return malformed
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return malformed
}

// walker steps through the members of an object or the elements of an array.
// After each next, the caller moves past the value with take or resume.
type walker struct {
	data   []byte
	at     int
	closer byte
	begun  bool
	// quotedKey is the current member's key, with its quotes.
	quotedKey []byte
}

// enter starts on the container that opens at i with opener.
func enter(data []byte, i int, opener byte) walker {
	if i = skipSpace(data, i); i >= len(data) || data[i] != opener {
		return walker{at: malformed}
	}
	// In ASCII each closing bracket is two after its opener.
	return walker{data: data, at: i + 1, closer: opener + 2}
}

// next moves to the start of the next value. At the end it leaves at just after the container.
func (w *walker) next() bool {
	if w.at == malformed {
		return false
	}
	if w.accept(w.closer) {
		return false
	}
	ok := !w.begun || w.accept(',')
	w.begun = true
	if ok && w.closer == '}' {
		start := skipSpace(w.data, w.at)
		if ok = w.accept('"'); ok {
			if w.at = stringEnd(w.data, start); w.at == malformed {
				return false
			}
			w.quotedKey = w.data[start:w.at]
			ok = w.accept(':')
		}
	}
	if w.at = skipSpace(w.data, w.at); !ok || w.at >= len(w.data) {
		w.at = malformed
	}
	return w.at != malformed
}

func (w *walker) accept(c byte) bool {
	if w.at = skipSpace(w.data, w.at); w.at < len(w.data) && w.data[w.at] == c {
		w.at++
		return true
	}
	return false
}

func (w *walker) key() []byte { return unquote(w.quotedKey) }

// take returns the current value and moves past it.
func (w *walker) take() []byte {
	start := w.at
	if w.at = valueEnd(w.data, start); w.at == malformed {
		return nil
	}
	return w.data[start:w.at]
}

func (w *walker) err() error {
	if w.at == malformed {
		return ErrMalformed
	}
	return nil
}

// unquote returns the text of a JSON string, or nil for any other value.
func unquote(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return nil
	}
	return []byte(text)
}

// Field returns the raw value at a path of object keys, or nil if there is none.
func Field(object []byte, path ...string) []byte {
	w := seek(object, path)
	if w.at == malformed {
		return nil
	}
	return w.take()
}

// Text returns the string at a path of object keys, or "" if there is none.
func Text(object []byte, path ...string) string { return string(unquote(Field(object, path...))) }

// seek returns a walker that stands on the value at path, having read nothing that follows it.
func seek(data []byte, path []string) walker {
	w := walker{data: data}
	for _, name := range path {
		found := false
		for w = enter(data, w.at, '{'); !found && w.next(); {
			if found = string(w.key()) == name; !found {
				w.take()
			}
		}
		if !found {
			return walker{at: malformed}
		}
	}
	return w
}
