package bench

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/subjects"
)

// indexed is a long log and its index, each served by a process of its own.
type indexed struct {
	server *testenv.NATS
	index  *testenv.Process
	folder string
}

func (x *indexed) startIndex(b *testing.B) {
	args := []string{"index", "--index-dir", filepath.Join(x.folder, "index"), "--nats-url", x.server.URL}
	x.index = testenv.Start(b, testenv.PlainBinary(b), args, testenv.Home(b)...)
}

// awaitIndex waits until the index has a share of the log, however long that takes.
func (x *indexed) awaitIndex(b *testing.B, share float64) {
	js := x.server.Connect(b)
	for ; ; time.Sleep(200 * time.Millisecond) {
		if float64(through(js)) >= share*float64(*logRecords) {
			return
		}
		select {
		case <-x.index.Done():
			b.Fatal(x.index.Stderr())
		default:
		}
	}
}

// through returns how far the index has read, or 0 if it does not say.
func through(js jetstream.JetStream) uint64 {
	reply, _ := testlog.AskIndex(js, longLog, longLog.Identity(), indexapi.Request{Version: indexapi.Version, Form: indexapi.Scan})
	return reply.Through
}

// BenchmarkIndexing builds the index of the log from nothing.
func BenchmarkIndexing(b *testing.B) {
	var x indexed
	x.server, x.folder = startLongLog(b)
	testenv.PlainBinary(b)
	for b.Loop() {
		testenv.Must(b, os.RemoveAll(filepath.Join(x.folder, "index")))
		began, serverBefore := time.Now(), threadTime(x.server.PID())
		x.startIndex(b)
		for _, percent := range []int{25, 50, 100} {
			x.awaitIndex(b, float64(percent)/100)
			peak, err := x.index.PeakMemory()
			testenv.Must(b, err)
			b.ReportMetric(float64(peak>>20), fmt.Sprintf("MiB-at-%d%%", percent))
		}
		records := float64(*logRecords)
		b.ReportMetric(records/time.Since(began).Seconds(), "records/s")
		b.ReportMetric(float64(threadTime(x.index.PID()).Microseconds())/records, "index-cpu-µs/record")
		b.ReportMetric(float64((threadTime(x.server.PID())-serverBefore).Microseconds())/records, "nats-cpu-µs/record")
		x.index.Stop()
		b.ReportMetric(float64(walk(b, filepath.Join(x.folder, "index"), nil))/records, "index-B/record")
		b.ReportMetric(float64(walk(b, filepath.Join(x.folder, "nats"), nil))/records, "log-B/record")
	}
}

// BenchmarkQuestions asks each question of the index and of the stream. Before each, both
// servers are restarted and their files are dropped from the kernel's cache.
func BenchmarkQuestions(b *testing.B) {
	var x indexed
	x.server, x.folder = startLongLog(b)
	x.startIndex(b)
	x.awaitIndex(b, 1)
	source := history.Stream{JetStream: x.server.Connect(b), Cluster: string(longLog)}
	timeAt := func(percent int) history.Moment {
		scan := history.Scan{Filter: longLog.All(), From: uint64(*logRecords * percent / 100)}
		for r, err := range (&history.Log{Source: source}).Records(b.Context(), scan) {
			testenv.Must(b, err)
			return history.Moment{Time: r.Time}
		}
		panic("the log is too short")
	}
	moments := map[int]history.Moment{10: timeAt(10), 50: timeAt(50), 90: timeAt(90), 100: {}}
	x.index.Stop()
	x.server.Stop()

	pods := []subjects.Kind{{Resource: "pods"}}
	for _, way := range []string{"index", "stream"} {
		x.measure(b, way+"/one object", 100, func(b *testing.B, log *history.Log) int {
			entries, err := history.Collect(log.Replay(b.Context(), history.Query{Namespace: "ns0", Kinds: pods, Name: "rare"}))
			testenv.Must(b, err)
			return len(entries)
		})
		for _, namespace := range []string{"ns1", "jobs"} {
			for _, percent := range []int{10, 50, 90, 100} {
				// The middle is the stream's worst moment.
				if way == "stream" && percent != 50 {
					continue
				}
				x.measure(b, fmt.Sprintf("%s/%s at %d%%", way, namespace, percent), 1000, func(b *testing.B, log *history.Log) int {
					entries, err := log.State(b.Context(), history.Query{Namespace: namespace, Kinds: pods}, moments[percent])
					testenv.Must(b, err)
					return len(entries)
				})
			}
		}
	}
	x.measure(b, "index/page", min(100_000, *logRecords/10), nil)
}

// measure times a question, or else the page's first opening, on cold files and beside appends.
// A moment can fall between a deletion and a creation, so one record may be missing.
func (x *indexed) measure(b *testing.B, name string, want int, ask func(*testing.B, *history.Log) int) {
	b.Run(name, func(b *testing.B) {
		var took, used, slowest time.Duration
		for b.Loop() {
			x.server.Start(b)
			x.startIndex(b)
			x.awaitIndex(b, 1)
			pids, question := []int{os.Getpid(), x.server.PID(), x.index.PID()}, ask
			if ask == nil {
				address := testenv.FreeAddress()
				args := []string{"ui", "--listen", address, "--nats-url", x.server.URL}
				page := testenv.Start(b, testenv.PlainBinary(b), args, testenv.Home(b)...)
				page.AwaitReady(b, address)
				pids, question = append(pids, page.PID()), func(b *testing.B, _ *history.Log) int { return openPage(b, address) }
			}
			source := history.Stream{JetStream: x.server.Connect(b), Cluster: string(longLog), NoIndex: strings.HasPrefix(name, "stream")}
			writer, err := streams.OpenLog(b.Context(), x.server.Connect(b), longLog)
			testenv.Must(b, err)
			slowestAppend(b, writer, func() {}) // The first append loads the last block.
			walk(b, x.folder, func(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) })
			slowest = max(slowest, slowestAppend(b, writer, func() {
				began, before := time.Now(), threadTime(pids...)
				if got := question(b, &history.Log{Source: source}); got != want && got != want-1 {
					b.Errorf("got %d records, want %d", got, want)
				}
				took, used = took+time.Since(began), used+threadTime(pids...)-before
			}))
			peak, err := x.index.PeakMemory()
			testenv.Must(b, err)
			b.ReportMetric(float64(peak>>20), "index-MiB")
			x.index.Stop()
			x.server.Stop()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(slowest.Milliseconds()), "append-ms")
		b.ReportMetric(float64(took.Milliseconds())/float64(b.N), "ms")
		b.ReportMetric(float64(used.Milliseconds())/float64(b.N), "cpu-ms")
	})
}

// openPage reads the timeline of the namespace "page" as a browser does, and counts the records that have a user.
func openPage(b *testing.B, address string) (records int) {
	response, err := http.Get("http://" + address + "/api/timeline?namespace=page")
	testenv.Must(b, err)
	defer response.Body.Close()
	var users []bool
	for lines := json.NewDecoder(response.Body); ; {
		var batch struct {
			Authors []struct{ User string }
			Changes []int64
			Current bool
		}
		testenv.Must(b, lines.Decode(&batch))
		for _, author := range batch.Authors {
			users = append(users, author.User != "")
		}
		for i := 4; i < len(batch.Changes); i += 6 {
			if users[batch.Changes[i]] {
				records++
			}
		}
		if batch.Current {
			return records
		}
	}
}

// walk returns the size of the files in a folder, and calls visit, if set, with each once it is on the disk.
func walk(b *testing.B, folder string, visit func(*os.File) error) (size int64) {
	testenv.Must(b, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		file, openErr := os.Open(path)
		if err != nil || openErr != nil {
			return nil // A compaction has removed it.
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || entry.IsDir() {
			return err
		}
		if size += info.Size(); visit == nil {
			return nil
		}
		if err := file.Sync(); err != nil {
			return err
		}
		return visit(file)
	}))
	return size
}

// threadTime is [processorTime] to the nanosecond, for several processes.
func threadTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			stats, _ := os.ReadFile(thread)
			first, _, _ := strings.Cut(string(stats), " ")
			nanoseconds, _ := strconv.ParseInt(first, 10, 64)
			total += time.Duration(nanoseconds)
		}
	}
	return total
}
