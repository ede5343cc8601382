// Package diff compares manifests, and writes them as YAML. It works on the JSON as it is
// stored, so numbers keep their exact digits, and its work grows only with a manifest's size.
package diff

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/decklog/decklog/internal/core/manifest"
)

// Past these limits, a field stands for all that lies below it.
const (
	maxFields = 10_000
	maxDepth  = 64
	maxPath   = 1024
)

// Field is one difference between two manifests.
type Field struct {
	// Path is such as spec.containers[web].image. A list's items go by their name or type if
	// they can, and otherwise by their index in the newer list.
	Path string `json:"path"`
	// Before and After are JSON, or empty where the field is absent.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Redacted is true if a side is a digest, not the value.
	Redacted bool `json:"redacted,omitempty"`
	// Unknown is true if the digests cannot be compared, so the value may be unchanged.
	Unknown bool `json:"unknown,omitempty"`
	// Reordered is true for a list whose items changed places. What changed in them has fields of its own.
	Reordered bool `json:"reordered,omitempty"`
	// Shortened is true if the differences below this field are too many or too deep to list.
	Shortened bool `json:"shortened,omitempty"`
}

// Fields returns what differs between two manifests, the most telling first, less
// the fields that change with every write. Either manifest may be nil.
func Fields(before, after []byte) ([]Field, error) {
	fields, err := compareManifests(before, after)
	sortByImportance(fields)
	return fields, err
}

// Leaves returns a manifest's fields in the order of their paths, as [Fields] spells them. A list of plain values is one field.
func Leaves(object []byte) ([]Field, error) {
	object, err := checked(object)
	c := comparison{leaves: true}
	c.objects("", nil, object, 0)
	return c.fields, err
}

// Leaves returns the fields inside one that was added, the most telling first.
func (f Field) Leaves() []Field {
	c := comparison{leaves: true}
	c.values(f.Path, nil, f.After, 1)
	sortByImportance(c.fields)
	return c.fields
}

// InStatus reports whether the field is part of the object's status.
func (f Field) InStatus() bool {
	return f.Path == "status" || strings.HasPrefix(f.Path, "status.") || strings.HasPrefix(f.Path, "status[")
}

var errNotObject = errors.New("the manifest is not a JSON object")

// checked returns a manifest without the space around it. The rest of the package trusts its form.
func checked(object []byte) ([]byte, error) {
	if object == nil {
		return nil, nil
	}
	if object = bytes.TrimSpace(object); !isObject(object) || !json.Valid(object) {
		return nil, errNotObject
	}
	return object, nil
}

func compareManifests(before, after []byte) (fields []Field, err error) {
	if before, err = checked(before); err != nil {
		return nil, err
	}
	if after, err = checked(after); err != nil {
		return nil, err
	}
	var c comparison
	c.objects("", before, after, 0)
	return c.fields, nil
}

// comparison collects differences. In its methods, a nil value is an absent one.
type comparison struct {
	fields []Field
	// leaves also goes into the items that a list gained.
	leaves bool
}

func (c *comparison) full() bool { return len(c.fields) > maxFields }

func (c *comparison) values(path string, before, after []byte, depth int) {
	if manifest.KnownEqual(before, after) {
		return
	}
	// Going into an object or a list that came or went names what it holds.
	both := func(is func([]byte) bool) bool {
		return is(before) && is(after) || before == nil && is(after) && !isEmpty(after) || after == nil && is(before) && !isEmpty(before)
	}
	objects, lists := both(isObject), both(isList)
	start, tooDeep := len(c.fields), depth >= maxDepth || len(path) > maxPath
	switch {
	case !objects && !lists:
		c.whole(path, before, after)
		return
	case tooDeep:
	case objects:
		c.objects(path, before, after, depth)
	default:
		c.lists(path, before, after, depth)
	}
	if tooDeep || c.full() && len(c.fields) > start {
		all := Field{Path: path, Before: before, After: after, Shortened: true, Unknown: bytes.Equal(before, after)}
		c.fields = append(c.fields[:start], all)
	}
}

func (c *comparison) objects(path string, before, after []byte, depth int) {
	old, current := membersOf(before, path == "metadata"), membersOf(after, path == "metadata")
	// The manifest itself has no path, so it is never shortened.
	for len(old)+len(current) > 0 && (depth == 0 || !c.full()) {
		var was, is member
		switch {
		case len(current) == 0 || len(old) > 0 && old[0].key < current[0].key:
			was, old = old[0], old[1:]
			is.key = was.key
		case len(old) == 0 || old[0].key > current[0].key:
			is, current = current[0], current[1:]
		default:
			was, is, old, current = old[0], current[0], old[1:], current[1:]
		}
		c.values(join(path, is.key), was.value, is.value, depth+1)
	}
}

// whole compares two values without going into them.
func (c *comparison) whole(path string, before, after []byte) {
	oldKey, wasRedacted := digestKey(before)
	newKey, redacted := digestKey(after)
	field := Field{
		Path: path, Before: unescaped(before), After: unescaped(after),
		Redacted: wasRedacted || redacted, Unknown: wasRedacted && redacted && (oldKey != newKey || oldKey == ""),
	}
	if field.Unknown || !bytes.Equal(field.Before, field.After) {
		c.fields = append(c.fields, field)
	}
}

type member struct {
	key   string
	value []byte
}

// membersOf returns an object's members in the order of their keys. With steady it leaves out the metadata that every write changes.
func membersOf(object []byte, steady bool) (members []member) {
	for raw, value := range manifest.Members(object) {
		if key := string(raw); !steady || !manifest.ChangesWithEveryWrite(key) {
			members = append(members, member{key, value})
		}
	}
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.key, b.key) })
	return members
}

func isObject(value []byte) bool { return len(value) > 0 && value[0] == '{' }
func isList(value []byte) bool   { return len(value) > 0 && value[0] == '[' }
func isString(value []byte) bool { return len(value) > 0 && value[0] == '"' }

// isEmpty takes an object or a list.
func isEmpty(container []byte) bool { return len(bytes.TrimSpace(container[1:])) == 1 }

// unescaped spells a string as people would. The API server escapes <, > and &.
func unescaped(value []byte) []byte {
	if !isString(value) || !bytes.Contains(value, []byte(`\u`)) {
		return value
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(manifest.Text(value)) // A string always encodes.
	return bytes.TrimSpace(out.Bytes())
}

func join(path, key string) string {
	switch {
	case key == "" || strings.ContainsAny(key, `.[]" `):
		return path + "[" + strconv.Quote(key) + "]"
	case path == "":
		return key
	}
	return path + "." + key
}
