package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Members yields the keys and raw values of a JSON object. It ends where the JSON is malformed.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for w := enter(object, 0, '{'); w.next(); {
			if value := w.take(); value == nil || !yield(w.key(), value) {
				return
			}
		}
	}
}

// Elements yields the raw values of a JSON array. It ends where the JSON is malformed.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for w := enter(array, 0, '['); w.next(); {
			if value := w.take(); value == nil || !yield(value) {
				return
			}
		}
	}
}

// Enter is [Field] for a value that will only be searched in turn. It saves
// finding the end of an object or an array, which is returned with all that follows it.
func Enter(object []byte, key string) []byte {
	w := seek(object, []string{key})
	switch {
	case w.at == malformed:
		return nil
	case object[w.at] == '{' || object[w.at] == '[':
		return object[w.at:]
	}
	return w.take()
}

// keylessDigest replaces a value if the collector has no key, so two of them may hide different values.
const keylessDigest = "redacted:"

// IsDigest reports whether a string stands in for a redacted value.
func IsDigest(text string) bool {
	return strings.HasPrefix(text, "hmac-sha256:") || text == keylessDigest
}

// HasKeylessDigest reports whether JSON is, or holds, a digest that stays the same when its value changes.
func HasKeylessDigest(value []byte) bool { return bytes.Contains(value, []byte(`"`+keylessDigest+`"`)) }

// KnownEqual reports whether two JSON values have the same bytes, and no digest in them can hide a change.
func KnownEqual(a, b []byte) bool { return bytes.Equal(a, b) && !HasKeylessDigest(a) }

// ChangesWithEveryWrite reports whether a key of an object's metadata says nothing about what was changed.
func ChangesWithEveryWrite(key string) bool {
	return key == "resourceVersion" || key == "generation" || key == "managedFields"
}

// HasController reports whether one of an object's owners is its controller.
func HasController(object []byte) bool {
	for owner := range Elements(Field(object, "metadata", "ownerReferences")) {
		if string(Field(owner, "controller")) == "true" {
			return true
		}
	}
	return false
}

// Values are the raw values that a path leads to in one manifest, by their place in it.
type Values map[string][]byte

// Values returns what the path leads to, less the metadata that changes with every write. As in
// redaction, a path that leaves out [*] still reaches into every item of a list. An item can also go by its key.
func (p Path) Values(object []byte) Values {
	found := Values{}
	found.collect(object, p, "")
	return found
}

// MayDiffer is false if the values are known to be the same.
func (v Values) MayDiffer(other Values) bool { return !maps.EqualFunc(v, other, KnownEqual) }

// StatusOnly reports whether two manifests are known to differ in nothing but their status.
func StatusOnly(before, after []byte) bool {
	current := withoutStatus(after)
	return len(current) > 0 && !withoutStatus(before).MayDiffer(current)
}

// DigestWithoutStatus is the same for two manifests of which [StatusOnly] is true. It is 0 if that cannot be known of this one.
func DigestWithoutStatus(object []byte) uint64 {
	values := withoutStatus(object)
	if len(values) == 0 || values.MayDiffer(values) {
		return 0
	}
	hash := sha256.New()
	for _, place := range slices.Sorted(maps.Keys(values)) {
		hash.Write([]byte(place + "\n"))
		hash.Write(values[place])
	}
	return binary.BigEndian.Uint64(hash.Sum(nil))
}

func withoutStatus(object []byte) Values {
	values := Path{anyStep}.Values(object)
	delete(values, ".status")
	return values
}

func (v Values) collect(value []byte, path Path, place string) {
	if len(path) == 0 && place != ".metadata" {
		// Two items of a list can have the same key.
		v[place] = append(v[place], value...)
		return
	}
	if len(path) == 0 {
		for key, member := range Members(value) {
			if !ChangesWithEveryWrite(string(key)) {
				v.collect(member, nil, place+"."+string(key))
			}
		}
		return
	}
	for key, member := range Members(value) {
		// A key with dots in it also matches as several steps.
		steps := min(len(path), 1+bytes.Count(key, []byte(".")))
		if path[0] == anyStep || path[0] == string(key) {
			v.collect(member, path[1:], place+"."+string(key))
		} else if strings.Join(path[:steps], ".") == string(key) {
			v.collect(member, path[steps:], place+"."+string(key))
		}
	}
	index := 0
	for item := range Elements(value) {
		// Plain values have no key, so the list says as much as its items, and in far less memory.
		if index == 0 && item[0] != '{' && len(path) == 1 && path[0] == anyStep {
			v.collect(value, nil, place)
			return
		}
		position := strconv.Itoa(index)
		index++
		key := itemKey(item, position)
		if path[0] == anyStep || path[0] == position || path[0] == key {
			v.collect(item, path[1:], place+"["+key+"]")
		} else if item[0] == '{' {
			v.collect(item, path, place+"["+key+"]")
		}
	}
}

// itemKey tells a list's item from the others, so that moving it changes none of its fields.
func itemKey(item []byte, position string) string {
	for _, name := range []string{"name", "type"} {
		if key := Text(item, name); key != "" {
			return key
		}
	}
	return position
}
