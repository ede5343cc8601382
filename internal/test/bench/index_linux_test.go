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

func (x *indexed) reportMemory(b *testing.B, unit string) {
	peak, err := x.index.PeakMemory()
	testenv.Must(b, err)
	b.ReportMetric(float64(peak>>20), unit)
}

// BenchmarkIndexing builds the index of the log from nothing, on cold files and beside appends.
func BenchmarkIndexing(b *testing.B) {
	var x indexed
	x.server, x.folder = startLongLog(b)
	testenv.PlainBinary(b)
	for b.Loop() {
		testenv.Must(b, os.RemoveAll(filepath.Join(x.folder, "index")))
		writer := openWriter(b, x.server)
		dropFromCache(b, x.folder)
		began, serverBefore := time.Now(), threadTime(x.server.PID())
		slowest := slowestAppend(b, writer, func() {
			x.startIndex(b)
			for _, percent := range []int{25, 50, 100} {
				x.awaitIndex(b, float64(percent)/100)
				x.reportMemory(b, fmt.Sprintf("MiB-at-%d%%", percent))
			}
		})
		records := float64(*logRecords)
		b.ReportMetric(float64(slowest.Milliseconds()), "append-ms")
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
	replay := func(b *testing.B, log *history.Log) int {
		entries, err := history.Collect(log.Replay(b.Context(), history.Query{Namespace: "ns0", Kinds: pods, Name: "rare"}))
		testenv.Must(b, err)
		return len(entries)
	}
	onStream := x.measure(b, question{name: "stream/one object", want: 100, ask: replay})
	x.measure(b, question{name: "index/one object", want: 100, ask: replay, onStream: onStream})
	for _, namespace := range []string{"ns1", "jobs"} {
		stateAt := func(way string, percent int, onStream time.Duration) time.Duration {
			state := func(b *testing.B, log *history.Log) int {
				entries, err := log.State(b.Context(), history.Query{Namespace: namespace, Kinds: pods}, moments[percent])
				testenv.Must(b, err)
				return len(entries)
			}
			return x.measure(b, question{name: fmt.Sprintf("%s/%s at %d%%", way, namespace, percent), want: 1000, ask: state, onStream: onStream})
		}
		// An earlier time costs the stream still more, so the comparison does not flatter the index.
		onStream := stateAt("stream", 50, 0)
		for _, percent := range []int{10, 50, 90, 100} {
			stateAt("index", percent, onStream)
		}
	}
	x.measure(b, question{name: "index/page", want: min(100_000, *logRecords/10)})
}

// question is one line of [BenchmarkQuestions].
type question struct {
	name string
	// ask returns how many records it got. If it is nil, the question is the page's first opening.
	ask  func(*testing.B, *history.Log) int
	want int
	// onStream is how long the stream took, if that is known.
	onStream time.Duration
}

// measure returns the mean time of a question, on cold files and beside appends.
func (x *indexed) measure(b *testing.B, q question) (mean time.Duration) {
	b.Run(q.name, func(b *testing.B) {
		var took, used, slowest time.Duration
		for b.Loop() {
			run := x.askCold(b, q)
			took, used, slowest = took+run.took, used+run.used, max(slowest, run.slowestAppend)
		}
		mean = took / time.Duration(b.N)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(slowest.Milliseconds()), "append-ms")
		b.ReportMetric(mean.Seconds()*1000, "ms")
		b.ReportMetric(used.Seconds()*1000/float64(b.N), "cpu-ms")
		if q.onStream > 0 {
			b.ReportMetric(q.onStream.Seconds()/mean.Seconds(), "times-faster")
		}
	})
	return mean
}

type timing struct{ took, used, slowestAppend time.Duration }

func (x *indexed) askCold(b *testing.B, q question) (run timing) {
	x.server.Start(b)
	// After a kill, the next start would read the whole log.
	defer x.server.Stop()
	source := history.Stream{JetStream: x.server.Connect(b), Cluster: string(longLog), NoIndex: strings.HasPrefix(q.name, "stream")}
	pids := []int{os.Getpid(), x.server.PID()}
	if !source.NoIndex {
		x.startIndex(b)
		defer x.index.Stop()
		x.awaitIndex(b, 1)
		testlog.AwaitIndex(b, source.JetStream, longLog)
		pids = append(pids, x.index.PID())
	}
	if q.ask == nil {
		address := testenv.FreeAddress()
		page := testenv.Start(b, testenv.PlainBinary(b), []string{"ui", "--listen", address, "--nats-url", x.server.URL}, testenv.Home(b)...)
		defer page.Stop()
		page.AwaitReady(b, address)
		pids, q.ask = append(pids, page.PID()), func(b *testing.B, _ *history.Log) int { return openPage(b, address) }
	}
	writer := openWriter(b, x.server)
	dropFromCache(b, x.folder)
	run.slowestAppend = slowestAppend(b, writer, func() {
		began, before := time.Now(), threadTime(pids...)
		// A moment can fall between a deletion and a creation, so one record may be missing.
		if got := q.ask(b, &history.Log{Source: source}); got != q.want && got != q.want-1 {
			b.Errorf("got %d records, want %d", got, q.want)
		}
		run.took, run.used = time.Since(began), threadTime(pids...)-before
	})
	if !source.NoIndex {
		x.reportMemory(b, "index-MiB")
	}
	return run
}

func dropFromCache(b *testing.B, folder string) {
	walk(b, folder, func(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) })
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
