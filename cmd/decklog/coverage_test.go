package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// currentLog returns a log whose collector vouches for shop up to a few seconds ago, and a way to check commands on it.
func currentLog(t *testing.T) (*testlog.Writer, *testenv.NATS, func(args string, status int, texts ...string)) {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Now = time.Now().Add(-25 * time.Second)
	w.Start("shop")
	w.Put(record.Created, "shop/configmaps/a", "")
	w.Watch("configmaps", "pods")
	w.Alive("one")
	w.Progress()
	return w, server, func(args string, status int, texts ...string) {
		t.Helper()
		var output strings.Builder
		all := append(strings.Fields("decklog "+args), "--nats-url", server.URL, "--kubeconfig", os.DevNull)
		if got := execute(t.Context(), all, nil, &output, &output); got != status || !holds(output.String(), texts) {
			t.Errorf("%s: status %d, want %d with %q\n%s", args, got, status, texts, &output)
		}
	}
}

func TestEveryReaderHearsOfAKindThatDoesNotFit(t *testing.T) {
	w, server, want := currentLog(t)
	want("status --strict", 0, "every covered kind is up to date")
	want("history -n shop --user bob --strict", 1, "have no known user")
	_, err := streams.Setup(t.Context(), server.Connect(t), "default", streams.Changes{MaxBytes: new(int64(1 << 20))})
	testenv.Must(t, err)
	w.Put(record.Created, "shop/configmaps/big", `"data":{"v":"`+strings.Repeat("x", 600_000)+`"}`)
	want("status", 0, "is free, so a larger record is refused")
	w.Cover(record.Coverage{Kind: testlog.Kind("configmaps"), State: record.Failing, Reason: "the log is full"})
	w.Progress("configmaps")
	for _, command := range []string{"get cm", "history", "diff --since seq:3", "tail", "status"} {
		want(command+" -n shop --strict", 1, "configmaps not covered since", "the log is full")
	}
	want("get pods -n shop --strict", 0, "!warning")
}

func TestStatusNamesAWrongClock(t *testing.T) {
	w, _, want := currentLog(t)
	w.Now = time.Now().Add(10 * time.Minute)
	w.Progress()
	want("status --strict", 1, "10m0s ahead of the NATS server's", "a collector's clock is wrong")
}

func TestAnExportIsJudgedAsItsLogWas(t *testing.T) {
	w, _, want := currentLog(t)
	export := func(flags string) string {
		file := filepath.Join(t.TempDir(), "shop.jsonl.gz")
		want("export -n shop --seal-wait 0s -f "+file+flags, 0, "Wrote")
		return " -n shop -f " + file
	}
	unvouched := time.Now().Add(-2 * time.Second).Format(time.RFC3339)
	// These files have no seals, which is the only warning that is not about coverage.
	running := export("")
	want("get"+running, 0, "configmap/a", "!collector has")
	want("get pods -A"+strings.TrimPrefix(running, " -n shop"), 0, "No objects found in this export of namespace shop")
	want("get --at "+unvouched+running, 0, "no collector has confirmed")
	want("history"+export(" --until "+unvouched), 0, "no collector has confirmed")

	w.Stop("pods")
	stopped := export("")
	want("get cm"+stopped, 0, "configmap/a", "!collector has")
	want("get pods"+stopped, 0, "the collector has stopped")
}
