package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestHugeAndDeepObjectsTakeLittleMemory(t *testing.T) {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Namespace(record.Started, "shop")
	var huge record.Record
	for i, change := range []record.Type{record.Created, record.Updated} {
		digit := "12"[i : i+1]
		huge = w.StoreInPieces(w.Record(change, "shop/widgets.example.com/huge", `"spec":[`+strings.Repeat(digit+",", 600_000)+"0]"), 500_000)
		w.Put(change, "shop/widgets.example.com/deep", `"spec":`+strings.Repeat("[", 9000)+digit+strings.Repeat("]", 9000))
		// Each field's path would repeat the key.
		w.Put(change, "shop/widgets.example.com/wide",
			`"spec":{"`+strings.Repeat("k", 200_000)+`":[`+strings.Repeat(`{"a":`+digit+`},`, 5000)+`{}]}`)
	}
	w.Alive("one")
	// The race detector multiplies memory.
	binary := testenv.PlainBinary(t)
	for command, want := range map[string]string{
		"history -p": "# shortened to 10,000", "get -o json": "[[[2]]]", "get -o yaml": "[[[2]]]", "get --clean": "[[[2]]]",
		"blame widgets/wide -o json": `{"a":2},{}],"time"`, "history widgets/huge --field spec[*]": "updated",
	} {
		process := testenv.Start(t, binary, append(strings.Fields(command), "-n", "shop", "--nats-url", server.URL), testenv.Home(t)...)
		peak := peakMemoryUntilEnd(process)
		if status := process.Wait(); status != 0 || !strings.Contains(process.Stdout(), want) {
			t.Errorf("%s: status %d, and no %q: %s", command, status, want, process.Stderr())
		}
		if t.Logf("%s: %d MiB", command, peak>>20); peak > 200<<20 {
			t.Errorf("%s took %d MiB", command, peak>>20)
		}
	}
	address := testenv.FreeAddress()
	page := testenv.Start(t, binary, []string{"ui", "--listen", address, "--nats-url", server.URL}, testenv.Home(t)...)
	page.AwaitReady(t, address)
	answer, err := testenv.Get(fmt.Sprintf("http://%s/api/record?namespace=shop&sequence=%d", address, huge.Sequence))
	testenv.Must(t, err)
	peak, err := page.PeakMemory()
	testenv.Must(t, err)
	if t.Logf("the page: %d MiB", peak>>20); peak > 200<<20 || !strings.Contains(answer, "# shortened") {
		t.Errorf("the page took %d MiB for an answer of %d bytes", peak>>20, len(answer))
	}
}

// peakMemoryUntilEnd keeps asking, because the figure that the kernel gives for an ended child includes its parent's memory.
func peakMemoryUntilEnd(process *testenv.Process) (peak int64) {
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); {
		bytes, _ := process.PeakMemory()
		peak = max(peak, bytes)
		select {
		case <-process.Done():
			return peak
		case <-time.After(5 * time.Millisecond):
		}
	}
	return peak
}
