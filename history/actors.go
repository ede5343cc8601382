package history

import (
	"context"
	"iter"
)

// attribute fills in User and Attribution. Every read passes its entries
// through here, in the order of their sequences. With live, they are arriving
// as they happen, so who made them may not be stored yet.
func (l *Log) attribute(_ context.Context, _ Query, _ bool, entries iter.Seq2[Entry, error]) iter.Seq2[Entry, error] {
	return entries
}
