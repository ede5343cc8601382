package main

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestHugeAndDeepObjectsTakeLittleMemory(t *testing.T) {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Namespace(record.Started, "shop")
	for i, change := range []record.Type{record.Created, record.Updated} {
		digit := "12"[i : i+1]
		w.StoreInPieces(w.Record(change, "shop/widgets.example.com/huge", `"spec":[`+strings.Repeat(digit+",", 600_000)+"0]"), 500_000)
		w.Put(change, "shop/widgets.example.com/deep", `"spec":`+strings.Repeat("[", 9000)+digit+strings.Repeat("]", 9000))
	}
	w.Alive("one")
	// The race detector multiplies memory.
	binary := testenv.PlainBinary(t)
	for command, want := range map[string]string{
		"history -p": "# shortened to 10,000", "get -o json": "[[[2]]]", "get -o yaml": "[[[2]]]", "get --clean": "[[[2]]]",
	} {
		process := testenv.Start(t, binary, append(strings.Fields(command), "-n", "shop", "--nats-url", server.URL), testenv.Home(t)...)
		if status := process.Wait(); status != 0 || !strings.Contains(process.Stdout(), want) {
			t.Errorf("%s: status %d, and no %q: %s", command, status, want, process.Stderr())
		}
		peak, processor := process.Usage()
		if t.Logf("%s: %d MiB, %s", command, peak>>20, processor); peak > 200<<20 {
			t.Errorf("%s took %d MiB", command, peak>>20)
		}
	}
}
