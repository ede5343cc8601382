package manifest

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"sync"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/subjects"
)

// Policy says what to take out of one kind's manifests, beyond what always goes.
type Policy struct {
	Kind subjects.Kind
	// APIVersion and KindName are added to list items that lack them.
	APIVersion, KindName string
	// Key makes the digests. Without one, values become "redacted:".
	Key               *keys.Key
	KeepManagedFields bool
	// Redact lists more fields to digest. A kind that has any has its annotations digested too.
	Redact []Path
	// Harmless adds to the annotation keys whose values are never digested.
	Harmless []string
}

// Cleaner turns what the API server sent into what may be stored. It is safe for concurrent use.
type Cleaner struct {
	policy     Policy
	root       rule
	typeFields []byte
}

// NewCleaner returns the cleaner for one kind.
func NewCleaner(policy Policy) *Cleaner {
	c := &Cleaner{policy: policy}
	c.policy.Harmless = slices.Concat(harmlessAnnotations(), policy.Harmless)
	redacted := slices.Concat(alwaysRedacted(policy.Kind), policy.Redact)
	if len(redacted) > 0 {
		// This comes first, so that a path to the annotations replaces it and spares no harmless key.
		c.root.add(digestAnnotations, "metadata", "annotations")
	}
	for _, path := range redacted {
		c.root.add(digest, path...)
	}
	c.root.add(drop, "metadata", "annotations", lastApplied)
	c.root.add(readManagers, "metadata", "managedFields")
	c.typeFields, _, _ = bytes.Cut(Stub(policy.APIVersion, policy.KindName, Identity{}), []byte(`"metadata":{}`))
	return c
}

// Clean returns a new manifest and what its managedFields said of the last write.
// The identity is the object's own, and digests are bound to it.
func (c *Cleaner) Clean(object []byte, id Identity) (body []byte, last LastWrite, err error) {
	// Much of an object is often dropped, so the result is sized once it is known.
	scratch := scratches.Get().(*[scratchSize]byte)
	defer scratches.Put(scratch)
	pass := cleaning{Cleaner: c, id: id, in: object, out: scratch[:0], path: make([][]byte, 0, 4)}
	start := skipSpace(object, 0)
	if end := pass.container(start, '{', []*rule{&c.root}, descend); end == malformed || skipSpace(object, end) != len(object) {
		return nil, LastWrite{}, ErrMalformed
	}
	if !pass.typed && len(pass.out) > len("{}") {
		pass.out = slices.Replace(pass.out, 0, 1, c.typeFields...)
	}
	if cap(pass.out) == scratchSize {
		pass.out = bytes.Clone(pass.out)
	}
	return pass.out, pass.last, nil
}

const scratchSize = 32 << 10

var scratches = sync.Pool{New: func() any { return new([scratchSize]byte) }}

// cleaning is one pass over one object. It recurses no deeper than the rules do, or than lists nest on their paths.
type cleaning struct {
	*Cleaner
	id      Identity
	in, out []byte
	path    [][]byte
	last    LastWrite
	typed   bool
}

const maxDepth = 200

// container copies the object or array at start, and returns the index after it.
func (p *cleaning) container(start int, opener byte, rules []*rule, inherited action) int {
	if len(p.path) > maxDepth {
		return malformed
	}
	w := enter(p.in, start, opener)
	p.out = append(p.out, opener)
	empty := len(p.out)
	for index := 0; w.next(); index++ {
		before := len(p.out)
		if before > empty {
			p.out = append(p.out, ',')
		}
		var key []byte
		var room [4]*rule
		below := room[:0]
		if opener == '{' {
			key = w.key()
			p.out = append(append(p.out, w.quotedKey...), ':')
			p.typed = p.typed || len(p.path) == 0 && string(key) == "apiVersion"
		} else {
			// A path that leaves out [*] still reaches into every element.
			key = strconv.AppendInt(nil, int64(index), 10)
			below = append(below, rules...)
		}
		for _, r := range rules {
			below = r.match(below, key)
		}
		p.path = append(p.path, key)
		if !p.member(&w, below, inherited) {
			p.out = p.out[:before]
		}
		p.path = p.path[:len(p.path)-1]
	}
	p.out = append(p.out, opener+2)
	return w.at
}

// member copies the walker's current value, and reports whether it is kept.
func (p *cleaning) member(w *walker, rules []*rule, inherited action) bool {
	has := func(a action) bool { return slices.ContainsFunc(rules, func(r *rule) bool { return r.action == a }) }
	first := p.in[w.at]
	switch {
	case has(drop):
		w.take()
		return false
	case has(readManagers):
		value := w.take()
		if p.last = readLastWrite(value); p.policy.KeepManagedFields {
			p.out = append(p.out, value...)
		}
		return p.policy.KeepManagedFields
	case inherited == digest, has(digest) && first != '{',
		inherited == digestAnnotations && !slices.Contains(p.policy.Harmless, string(p.path[len(p.path)-1])):
		p.appendDigest(w.take())
	case first == '{' && len(rules) > 0:
		own := descend
		if has(digest) {
			own = digest
		} else if has(digestAnnotations) {
			own = digestAnnotations
		}
		w.at = p.container(w.at, first, rules, own)
	case first == '[' && len(rules) > 0:
		w.at = p.container(w.at, first, rules, descend)
	default:
		p.out = append(p.out, w.take()...)
	}
	return true
}

func (p *cleaning) appendDigest(value []byte) {
	place := []string{p.policy.Kind.String(), cmp.Or(p.id.Namespace, p.id.Name), p.id.Name}
	for _, step := range p.path {
		place = append(place, string(step))
	}
	// Escapes are the encoder's choice, so a string is digested as its text.
	if text := unquote(value); text != nil {
		value = text
	}
	p.out = append(append(append(p.out, '"'), p.policy.Key.Digest(value, place...)...), '"')
}
