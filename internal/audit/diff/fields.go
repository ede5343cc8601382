// Package diff compares manifests, and writes them as YAML. Numbers keep their
// exact digits throughout.
package diff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Field is one difference between two manifests.
type Field struct {
	// Path is such as spec.containers[web].image. A list's items go by their name or type if they can.
	Path string `json:"path"`
	// Before and After are JSON, or empty where the field is absent.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Redacted is true if a side is a digest, not the value.
	Redacted bool `json:"redacted,omitempty"`
	// Unknown is true if the digests cannot be compared, so the value may be unchanged.
	Unknown bool `json:"unknown,omitempty"`
}

// absent stands for a missing field, which is not the same as null.
type absent struct{}

// Fields returns what differs between two manifests, by path, less the fields
// that change with every write. Either manifest may be nil.
func Fields(before, after []byte) ([]Field, error) {
	old, current, err := decodeBoth(before, after)
	if err != nil {
		return nil, err
	}
	var fields []Field
	compare("", old, current, &fields)
	return fields, nil
}

// StatusOnly reports whether an update that changed these fields changed nothing but the status.
func StatusOnly(fields []Field) bool {
	return !slices.ContainsFunc(fields, func(f Field) bool { return !f.InStatus() })
}

// InStatus reports whether the field is part of the object's status.
func (f Field) InStatus() bool {
	return f.Path == "status" || strings.HasPrefix(f.Path, "status.") || strings.HasPrefix(f.Path, "status[")
}

// JSON objects have no schema here, so this package works on generic values.
type object = map[string]any

func decode(manifest []byte) (object, error) {
	if manifest == nil {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(manifest))
	decoder.UseNumber()
	var value object
	if err := decoder.Decode(&value); err != nil {
		return nil, fmt.Errorf("the manifest is not a JSON object: %w", err)
	}
	return value, nil
}

func decodeBoth(before, after []byte) (old, current object, err error) {
	if old, err = decode(before); err != nil {
		return nil, nil, err
	}
	if current, err = decode(after); err != nil {
		return nil, nil, err
	}
	for _, side := range []object{old, current} {
		remove(child(side, "metadata"), "resourceVersion", "generation", "managedFields")
	}
	return old, current, nil
}

func child(parent object, path ...string) object {
	for _, key := range path {
		parent, _ = parent[key].(object)
	}
	return parent
}

func remove(parent object, keys ...string) {
	for _, key := range keys {
		delete(parent, key)
	}
}

func compare(path string, before, after any, fields *[]Field) {
	oldObject, wasObject := before.(object)
	newObject, isObject := after.(object)
	// Going into an object that came or went names its keys.
	if wasObject && isObject || len(oldObject) > 0 && after == (absent{}) || len(newObject) > 0 && before == (absent{}) {
		for _, key := range keysOf(oldObject, newObject) {
			compare(join(path, key), lookUp(oldObject, key), lookUp(newObject, key), fields)
		}
		return
	}
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	if wasList && isList && compareLists(path, oldList, newList, fields) {
		return
	}
	field := Field{Path: path, Before: encode(before), After: encode(after), Redacted: isRedacted(before) || isRedacted(after), Unknown: incomparable(before, after)}
	if field.Unknown || !bytes.Equal(field.Before, field.After) {
		*fields = append(*fields, field)
	}
}

// compareLists reports false if the items cannot be paired.
func compareLists(path string, before, after []any, fields *[]Field) bool {
	for _, key := range []string{"name", "type"} {
		oldNames, oldItems := named(before, key)
		newNames, newItems := named(after, key)
		if oldItems == nil || newItems == nil || !slices.Equal(kept(oldNames, newItems), kept(newNames, oldItems)) {
			continue
		}
		for _, name := range keysOf(oldItems, newItems) {
			oldItem, newItem := lookUp(oldItems, name), lookUp(newItems, name)
			if oldItems[name] == nil || newItems[name] == nil {
				*fields = append(*fields, Field{Path: path + "[" + name + "]", Before: encode(oldItem), After: encode(newItem)})
			} else {
				compare(path+"["+name+"]", oldItem, newItem, fields)
			}
		}
		return true
	}
	if len(before) != len(after) {
		return false
	}
	for i := range before {
		compare(path+"["+strconv.Itoa(i)+"]", before[i], after[i], fields)
	}
	return true
}

// named indexes a list by a key of its items, or returns nil if that does not tell them apart.
func named(list []any, key string) (names []string, items object) {
	items = object{}
	for _, item := range list {
		fields, _ := item.(object)
		name, _ := fields[key].(string)
		if name == "" || items[name] != nil || isRedacted(name) {
			return nil, nil
		}
		names, items[name] = append(names, name), item
	}
	return names, items
}

func kept(names []string, other object) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return other[name] == nil })
}

func keysOf(a, b object) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func lookUp(parent object, key string) any {
	if value, ok := parent[key]; ok {
		return value
	}
	return absent{}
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

func encode(value any) json.RawMessage {
	if value == (absent{}) {
		return nil
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// digest matches what the collector writes in place of a value, and captures its key's id.
var digest = regexp.MustCompile(`^(?:redacted:|hmac-sha256:([0-9a-f]+):[0-9a-f]+)$`)

func digestKey(value any) (id string, redacted bool) {
	text, _ := value.(string)
	if match := digest.FindStringSubmatch(text); match != nil {
		return match[1], true
	}
	return "", false
}

func isRedacted(value any) bool {
	_, redacted := digestKey(value)
	return redacted
}

func incomparable(before, after any) bool {
	oldKey, wasRedacted := digestKey(before)
	newKey, redacted := digestKey(after)
	return wasRedacted && redacted && (oldKey != newKey || oldKey == "")
}
