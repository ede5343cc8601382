// Package textfile reads the small files that people save by hand, such as keys and tokens.
package textfile

import (
	"errors"
	"io"
	"os"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

// Lines returns a file's lines, less blank ones and comments. It forgives what editors
// and copying do: byte order marks, UTF-16, any line end, stray spaces.
func Lines(path string) ([]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	if content, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
		if line != "" && line != "#" && !strings.HasPrefix(line, "# ") {
			lines = append(lines, line)
		}
	}
	return lines, nil
}
