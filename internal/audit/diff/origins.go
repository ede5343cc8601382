package diff

import (
	"bytes"
	"strconv"

	"github.com/decklog/decklog/internal/core/manifest"
)

// Origins follows one object through its manifests, and knows which change last set each field.
// A list's item keeps its past when it moves. The zero value has seen nothing.
type Origins[Change any] struct {
	object []byte
	root   *origin[Change]
}

// Origin is a field of the newest manifest, as [Leaves] gives it, and the change that last set it.
// Before is its value before that change. Unknown is true if it has since held digests that cannot be compared.
type Origin[Change any] struct {
	Field
	Change Change
	// stored is the value where it lies in the manifest.
	stored []byte
}

// origin is the past of one value. Whatever the value holds has the same change, unless it is among the children.
type origin[Change any] struct {
	change  Change
	before  []byte
	unknown bool
	// children go by an object's keys, or by a list's indexes.
	children map[string]*origin[Change]
}

func (o *origin[Change]) child(key string) *origin[Change] {
	if child := o.children[key]; child != nil {
		return child
	}
	return &origin[Change]{change: o.change, unknown: o.unknown}
}

// Update takes the object's next manifest, and the change that led to it.
func (o *Origins[Change]) Update(object []byte, change Change) error {
	object, err := checked(object)
	if err != nil {
		return err
	}
	if o.root == nil {
		o.root = &origin[Change]{change: change}
	} else {
		o.root.update(o.object, object, change, 0)
	}
	o.object = object
	return nil
}

// hasFields reports whether a value is shown as the fields in it, and not as one.
func hasFields(value []byte, depth int) bool {
	if depth >= maxDepth || !isObject(value) && !isList(value) || isEmpty(value) {
		return false
	}
	for item := range manifest.Elements(value) {
		if !isObject(item) {
			return false
		}
	}
	return true
}

func (o *origin[Change]) update(before, after []byte, change Change, depth int) {
	if manifest.KnownEqual(before, after) {
		return
	}
	if !hasFields(before, depth) || !hasFields(after, depth) || before[0] != after[0] {
		o.replace(before, after, change)
		return
	}
	children := map[string]*origin[Change]{}
	follow := func(oldKey, key string, before, after []byte) {
		if before == nil {
			children[key] = &origin[Change]{change: change}
			return
		}
		children[key] = o.child(oldKey)
		children[key].update(before, after, change, depth+1)
	}
	if isObject(after) {
		old := map[string][]byte{}
		for key, value := range manifest.Members(before) {
			old[string(key)] = value
		}
		for key, value := range manifest.Members(after) {
			follow(string(key), string(key), old[string(key)], value)
		}
	} else {
		old, current := itemsOf(before), itemsOf(after)
		for i, partner := range pairItems(old, current, namingKey(old, current)).partner {
			var was []byte
			if partner != none {
				was = old[partner]
			}
			follow(strconv.Itoa(partner), strconv.Itoa(i), was, current[i])
		}
	}
	o.children = children
	// This is for a value whose path is too long to show the fields in it.
	if !bytes.Equal(before, after) {
		o.change, o.before = change, nil
	}
}

// replace takes a value as a whole.
func (o *origin[Change]) replace(before, after []byte, change Change) {
	var c comparison
	c.whole("", before, after)
	switch {
	case len(c.fields) == 0:
		o.unknown = o.unknown || manifest.HasKeylessDigest(after)
	// A new key or a new redaction rule changes what is stored, whether or not anyone changed the value.
	case c.fields[0].Unknown, digest.Match(before) != digest.Match(after):
		o.unknown, o.children = true, nil
	default:
		// The copy lets go of the rest of that manifest.
		*o = origin[Change]{change: change, before: bytes.Clone(before)}
	}
}

// Fields returns the fields of the newest manifest, in the order of their paths.
func (o *Origins[Change]) Fields() (fields []Origin[Change]) {
	if o.root != nil && hasFields(o.object, 0) {
		o.root.collect("", o.object, 0, &fields)
	}
	return fields
}

func (o *origin[Change]) collect(path string, value []byte, depth int, fields *[]Origin[Change]) {
	switch {
	case !hasFields(value, depth), len(path) > maxPath:
		field := Field{Path: path, Before: unescaped(o.before), After: unescaped(value), Redacted: HasRedacted(value), Unknown: o.unknown}
		*fields = append(*fields, Origin[Change]{Field: field, Change: o.change, stored: value})
	case isObject(value):
		for _, m := range membersOf(value, path == "metadata") {
			o.child(m.key).collect(join(path, m.key), m.value, depth+1, fields)
		}
	default:
		items := itemsOf(value)
		key := namingKey(nil, items)
		for i, item := range items {
			name := strconv.Itoa(i)
			if key != "" {
				name = manifest.Text(item, key)
			}
			o.child(strconv.Itoa(i)).collect(path+"["+name+"]", item, depth+1, fields)
		}
	}
}
