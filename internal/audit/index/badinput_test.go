package index_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/status"
	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func (f *fixture) store() string { return filepath.Join(f.Folder, "decklog-index") }

// rewrite changes the store's files that match a pattern.
func (f *fixture) rewrite(pattern string, change func([]byte) []byte) {
	paths, err := filepath.Glob(filepath.Join(f.store(), pattern))
	if len(paths) == 0 {
		f.t.Fatalf("the store has no %s: %v", pattern, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testenv.Must(f.t, err)
		testenv.Must(f.t, os.WriteFile(path, change(data), 0o600))
	}
}

// open lends out the store of an index that has stopped.
func (f *fixture) open(use func(*pebble.DB) error) {
	db, err := pebble.Open(f.store(), &pebble.Options{})
	testenv.Must(f.t, err)
	testenv.Must(f.t, use(db))
	testenv.Must(f.t, db.Close())
}

func TestAFolderThatCannotBeUsedIsRebuiltWithOneLine(t *testing.T) {
	t.Parallel()
	position := func(text string) func(*fixture) {
		return func(f *fixture) { f.open(func(db *pebble.DB) error { return db.Set([]byte("p"), []byte(text), nil) }) }
	}
	for name, spoil := range map[string]func(*fixture){
		"cut table":        func(f *fixture) { f.rewrite("*.sst", func(data []byte) []byte { return data[:len(data)/2] }) },
		"flipped bit":      func(f *fixture) { f.rewrite("*.sst", func(data []byte) []byte { data[100] ^= 1; return data }) },
		"garbled manifest": func(f *fixture) { f.rewrite("MANIFEST-*", bytes.ToUpper) },
		"newer layout":     position(`{"layout":99,"log":"default"}`),
		"another cluster":  position(`{"layout":1,"log":"staging"}`),
		"another program's database": func(f *fixture) {
			f.open(func(db *pebble.DB) error { return db.Delete([]byte("p"), nil) })
		},
		"newer engine": func(f *fixture) {
			testenv.Must(f.t, os.WriteFile(filepath.Join(f.store(), "marker.format-version.000099.099"), nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			want, neighbour := f.fill(30), filepath.Join(f.Folder, "notes.txt")
			testenv.Must(t, os.WriteFile(neighbour, []byte("mine"), 0o600))
			f.start()
			f.await()
			f.index.Stop()
			spoil(f)
			f.start()
			// Some damage shows only when it is read.
			f.await()
			f.wantShop(f.source("admin"), want)
			f.index.AwaitOutput(t, "building the index again")
			f.await()
			f.wantShop(f.source("indexed"), want)
			if lines := f.index.Stderr(); strings.Count(lines, "\n") != 1 {
				t.Errorf("the index logged %s", lines)
			}
			if data, err := os.ReadFile(neighbour); string(data) != "mine" {
				t.Errorf("a file beside the store is now %q, %v", data, err)
			}
		})
	}
}

func TestARestartReadsOnAndAFolderHasOneIndex(t *testing.T) {
	f := newFixture(t)
	want := f.fill(5)
	f.start()
	f.await()
	first := f.index
	if f.start(); f.index.Wait() != 1 || !strings.Contains(f.index.Stderr(), "another index is using") {
		t.Errorf("the second index said %q", f.index.Stderr())
	}
	first.Stop()
	want = append(want, f.fill(5)...)
	f.start()
	f.await()
	f.wantShop(f.source("indexed"), want)
	if lines := first.Stderr() + f.index.Stderr(); lines != "" {
		t.Errorf("the index logged %s", lines)
	}

	// The default folder is in the user's cache, which may be cleared at any time.
	testenv.Must(t, os.RemoveAll(f.Folder))
	f.index.AwaitOutput(t, "its folder was removed")
	want = append(want, f.fill(5)...)
	f.await()
	f.wantShop(f.source("indexed"), want)
}

func TestWhatExpiresLeavesTheStore(t *testing.T) {
	f := newFixture(t)
	for _, change := range []record.Type{record.Created, record.Deleted} {
		f.Put(change, "bank/pods/forgotten", "")
	}
	f.Put(record.Created, "bank/pods/forgotten-alive", "")
	want := f.fill(10)
	f.start()
	f.await()
	f.expire(10)
	testenv.Eventually(t, func() (err error) {
		f.index.Stop()
		f.open(func(db *pebble.DB) error {
			keys, _ := db.NewIter(nil)
			for keys.First(); keys.Valid(); keys.Next() {
				if bytes.Contains(keys.Key(), []byte("bank")) {
					err = fmt.Errorf("the store still has %q", keys.Key())
				}
			}
			return keys.Close()
		})
		f.start()
		f.await()
		return err
	})
	f.wantShop(f.source("indexed"), want)
}

// wantProblems waits until `decklog status` finds exactly these problems with the index.
func (f *fixture) wantProblems(want string) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		report := status.Report{Hidden: []string{"collectors"}}
		err := report.AddIndex(f.t.Context(), history.Stream{JetStream: f.js, Cluster: "default"})
		if got := strings.Join(report.Problems(), ";"); err == nil && got != want {
			return fmt.Errorf("the problems are %q, want %q: %+v", got, want, report.Index)
		}
		return err
	})
}

func TestStatusFailsOnlyForAnIndexThatIsThereAndNotWorking(t *testing.T) {
	f := newFixture(t)
	f.fill(3)
	f.wantProblems("")
	f.start()
	f.await()
	f.wantProblems("")
	f.index.Signal(syscall.SIGSTOP)
	f.wantProblems("the index does not answer")
	f.index.Kill()
	f.wantProblems("")
	f.KeepFree = math.MaxUint64
	f.start()
	f.wantProblems("the index has stopped")

	for seconds, problems := range map[float64]int{59: 0, 61: 1} {
		report := status.Report{Hidden: []string{"collectors"}, Index: &status.Index{Replicas: []indexapi.Status{{}, {LagSeconds: seconds}}}}
		if len(report.Problems()) != problems {
			t.Errorf("a lag of %v s gives %q", seconds, report.Problems())
		}
	}
}

func TestAFullDiskStopsTheIndexAndNotTheLog(t *testing.T) {
	f := newFixture(t)
	// Only root could fill a disk. A limit on the size of files fails the same writes.
	f.start("ulimit -f 200")
	f.await()
	var want []uint64
	for range 20 {
		noise := make([]byte, 12<<10)
		rand.Read(noise)
		want = append(want, f.Put(record.Updated, "shop/configmaps/large", fmt.Sprintf(`"data":"%x"`, noise)).Sequence)
	}
	// Removing what has expired makes the index write out what it holds in memory.
	f.await()
	f.expire(19)
	want = want[1:]
	f.index.AwaitOutput(t, "file too large")
	want = append(want, f.fill(3)...)
	f.wantShop(f.source("admin"), want)
	if status := f.index.Stop(); status != 0 {
		t.Errorf("the index ended with status %d", status)
	}
	f.start()
	f.await()
	f.wantShop(f.source("indexed"), want)
}

func TestARequestPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testenv.NewNATS(t))
	js := f.js
	f.fill(3)
	f.start()
	f.await()
	scan := indexapi.Request{Version: indexapi.Version, Form: indexapi.Scan}
	large, many := scan, scan
	large.Cursor, many.Only = make([]byte, indexapi.MaxRequestBytes), make([]string, indexapi.MaxOnly+1)
	for reason, request := range map[string]any{
		"larger than":    large,
		"more than 4096": many,
		"not JSON":       "text",
		"version 1":      indexapi.Request{Version: 2},
		"unknown":        indexapi.Request{Version: indexapi.Version, Form: "sum"},
	} {
		if reply, err := testlog.AskIndex(js, f.Log, f.Log.All(), request); !strings.Contains(reply.Reason, reason) {
			t.Errorf("want a refusal with %q, got %+v, %v", reason, reply, err)
		}
	}

	// While the index is paused, more questions pile up than it takes at once.
	const questions = 1000
	inbox, err := js.Conn().SubscribeSync(nats.NewInbox())
	testenv.Must(t, err)
	subject, _ := indexapi.Subject(f.Log, f.Log.Namespace("shop"))
	f.index.Signal(syscall.SIGSTOP)
	for range questions {
		testenv.Must(t, js.Conn().PublishRequest(subject, inbox.Subject, []byte(`{"version":1,"form":"scan"}`)))
	}
	testenv.Must(t, js.Conn().FlushTimeout(testenv.Patience))
	f.index.Signal(syscall.SIGCONT)
	results := map[indexapi.Result]int{}
	for range questions {
		answer, err := inbox.NextMsg(testenv.Patience)
		testenv.Must(t, err)
		reply, _, err := indexapi.DecodeReply(answer.Data)
		testenv.Must(t, err)
		results[reply.Result]++
	}
	if results[indexapi.Busy] == 0 || results[indexapi.Answered] == 0 {
		t.Errorf("the results are %v", results)
	}
}
