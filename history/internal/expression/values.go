package expression

import (
	"bytes"
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/decklog/decklog/internal/core/manifest"
)

// field is a place in manifests, and remembers whether any had it. The items of a list share the list's.
type field struct {
	program  *Program
	parent   *field
	key      string
	children map[string]*field
	sought   bool
	// lastFound and lastMissed number the evaluations that last did so, from 1.
	lastFound, lastMissed int
}

// anyKey stands for the keys that the expression does not name, of which there is no end.
const anyKey = "*"

func (f *field) child(key string) *field {
	if child := f.children[key]; child != nil {
		return child
	}
	if _, named := f.program.words[key]; !named && key != anyKey {
		return f.child(anyKey)
	}
	if f.children == nil {
		f.children = map[string]*field{}
	}
	f.children[key] = &field{program: f.program, parent: f, key: key}
	return f.children[key]
}

func (f *field) noteLookUp(found bool) {
	f.sought = f.key != anyKey
	if found {
		f.lastFound = f.program.evaluations
	} else {
		f.lastMissed = f.program.evaluations
	}
	if f.lastFound == f.lastMissed {
		f.program.uneven = f
	}
}

// redacted notes that a value comes from a digest at this place, and returns what the expression gets for it.
func (f *field) redacted(value ref.Val) ref.Val {
	f.program.redacted = f
	if f.program.hideRedacted {
		return unknown()
	}
	return value
}

func (f *field) path() string {
	if f.parent == nil || f.parent.parent == nil {
		return f.key
	}
	return f.parent.path() + "." + f.key
}

func (f *field) walk(visit func(*field)) {
	visit(f)
	for _, child := range f.children {
		child.walk(visit)
	}
}

// value turns the raw JSON at this place into a CEL value. Objects are left undecoded.
func (f *field) value(raw []byte) ref.Val {
	if len(raw) == 0 {
		return types.NullValue
	}
	switch raw[0] {
	case '{':
		return &object{raw: raw, place: f}
	case '[':
		var items []ref.Val
		for item := range manifest.Elements(raw) {
			items = append(items, f.value(item))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case '"':
		return types.String(manifest.Text(raw))
	case 't', 'f':
		return types.Bool(raw[0] == 't')
	case 'n':
		return types.NullValue
	}
	if whole, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return types.Int(whole)
	}
	number, _ := strconv.ParseFloat(string(raw), 64) // A number out of range gives infinity.
	return types.Double(number)
}

// object is a JSON object as a CEL map. As in Kubernetes, a member that is null counts as absent.
type object struct {
	// raw starts with the object, and may go on after it.
	raw   []byte
	place *field
	// members is made when it is needed.
	members traits.Mapper
}

// scanLimit is the size up to which an object is searched anew for each member. That search is not part
// of CEL's cost, so a larger object is split once, or a loop could take minutes within the cost limit.
const scanLimit = 16 << 10

func (o *object) split() traits.Mapper {
	if o.members == nil {
		members := map[ref.Val]ref.Val{}
		for key, raw := range manifest.Members(o.raw) {
			if value := o.place.child(string(key)).value(raw); value != types.NullValue {
				members[types.String(key)] = value
			}
		}
		o.members = types.NewRefValMap(types.DefaultTypeAdapter, members)
	}
	return o.members
}

func (o *object) lookUp(key ref.Val) (ref.Val, *field) {
	name, _ := key.(types.String)
	place := o.place.child(string(name))
	var value ref.Val
	if o.members != nil || len(o.raw) > scanLimit {
		value, _ = o.split().Find(key)
	} else if value = place.value(manifest.Enter(o.raw, string(name))); value == types.NullValue {
		value = nil
	}
	place.noteLookUp(value != nil)
	return value, place
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	value, place := o.lookUp(key)
	program := place.program
	text, _ := value.(types.String)
	// has() finds a member too, but does not read it.
	read := place.key == anyKey || program.words[place.key]
	if read && manifest.IsDigest(string(text)) && program.misleads(manifest.HasKeylessDigest([]byte(`"`+text+`"`))) {
		return place.redacted(value), true
	}
	return value, value != nil
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr(noSuchKey+"%v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	value, _ := o.lookUp(key)
	return types.Bool(value != nil)
}

// exact returns the object's JSON alone. Malformed JSON has no end, so it gives all of that.
func (o *object) exact() []byte {
	if whole := manifest.Field(o.raw); whole != nil {
		return whole
	}
	return o.raw
}

func (o *object) Equal(other ref.Val) ref.Val {
	raw := o.exact()
	twin, isObject := other.(*object)
	equal := isObject && bytes.HasPrefix(twin.raw, raw) || o.split().Equal(other) == types.True
	if equal && manifest.HasKeylessDigest(raw) && o.place.program.misleads(true) {
		return o.place.redacted(types.True)
	}
	return types.Bool(equal)
}

func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Value() any                                  { return o.split().Value() }
func (o *object) Size() ref.Val                               { return o.split().Size() }
func (o *object) Iterator() traits.Iterator                   { return o.split().Iterator() }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.split().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.split().ConvertToNative(t) }
