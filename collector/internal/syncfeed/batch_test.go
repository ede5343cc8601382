package syncfeed

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
)

func TestBatchesKeepEachObjectsOrder(t *testing.T) {
	t.Parallel()
	stream, dice := openStream(t), rand.New(rand.NewPCG(5, 6))
	batches := newBatcher(loadTable(t, stream))
	go func() { _ = batches.run(t.Context()) }() // It ends with the test.
	last := map[string]*feed.Entry{}
	for version := 1; version <= 500; version++ {
		name := fmt.Sprint("s", dice.IntN(40))
		if before := last[name]; before != nil && !before.Gone && dice.IntN(2) == 0 {
			last[name] = goneAt(name, version)
		} else {
			last[name] = copyAt(name, version, "home/db")
		}
		testenv.Must(t, batches.add(t.Context(), last[name]))
	}
	testenv.Must(t, batches.flush(t.Context()))
	for name, want := range last {
		got := stored(t, stream, name)
		if got.ResourceVersion != want.ResourceVersion || got.Gone != want.Gone || got.Annotations[feed.SourceAnnotation] != "home/db" {
			t.Errorf("%s is %+v, want %+v", name, got, want)
		}
	}
}
