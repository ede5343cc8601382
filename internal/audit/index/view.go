package index

import (
	"bytes"
	"cmp"
	"iter"

	"github.com/cockroachdb/pebble/v2"
)

// view reads ranges of keys. It keeps the first error, and a range that fails just ends, so check err before using what was read.
type view struct {
	reader pebble.Reader
	err    error
}

// each yields the keys from lower up to, but not including, upper. A key and its value are valid until the next.
func (v *view) each(lower, upper []byte) iter.Seq2[[]byte, []byte] {
	return v.walk(lower, upper, (*pebble.Iterator).First, (*pebble.Iterator).Next)
}

// backward is [view.each] from the end.
func (v *view) backward(lower, upper []byte) iter.Seq2[[]byte, []byte] {
	return v.walk(lower, upper, (*pebble.Iterator).Last, (*pebble.Iterator).Prev)
}

func (v *view) walk(lower, upper []byte, start, step func(*pebble.Iterator) bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		if v.err != nil || upper != nil && bytes.Compare(lower, upper) >= 0 {
			return
		}
		v.use(lower, upper, func(keys *pebble.Iterator) {
			for valid := start(keys); valid && yield(keys.Key(), keys.Value()); valid = step(keys) {
			}
		})
	}
}

// use lends out an iterator.
func (v *view) use(lower, upper []byte, read func(*pebble.Iterator)) {
	keys, err := v.reader.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err == nil {
		read(keys)
		err = keys.Close()
	}
	v.err = cmp.Or(v.err, err)
}

// has reports whether a range has any key.
func (v *view) has(lower, upper []byte) bool {
	for range v.each(lower, upper) {
		return true
	}
	return false
}
