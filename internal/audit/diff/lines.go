package diff

import (
	"bufio"
	"io"
)

// Lines are the first and the last line of a field in a manifest's YAML, counted from 1.
type Lines struct{ First, Last int }

// FieldLines says, by path, where [YAML] puts each of the fields that [Origins] knows of a manifest.
func FieldLines(object []byte) (map[string]Lines, error) {
	var origins Origins[struct{}]
	if err := origins.Update(object, struct{}{}); err != nil {
		return nil, err
	}
	paths, lines := map[*byte]string{}, map[string]Lines{}
	for _, field := range origins.Fields() {
		paths[&field.stored[0]] = field.Path
	}
	w := yamlWriter{out: bufio.NewWriter(io.Discard), written: func(value []byte, at Lines) {
		if path, isField := paths[&value[0]]; isField {
			lines[path] = at
		}
	}}
	return lines, w.document(origins.object)
}
