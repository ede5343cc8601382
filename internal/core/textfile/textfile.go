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

// Read returns a file's text. It forgives what editors do: byte order marks, UTF-16, any line end.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxSize {
		return "", errors.New("it is larger than 1 MiB")
	}
	if content, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), content); err != nil {
		return "", err
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), nil
}

// Lines returns the lines that [Read] finds, less stray spaces, blank lines and comments.
func Lines(path string) ([]string, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
		if line != "" && line != "#" && !strings.HasPrefix(line, "# ") {
			lines = append(lines, line)
		}
	}
	return lines, nil
}
