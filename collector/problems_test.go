package collector_test

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

// awaitGauge waits until a series of the last collector launched is within a tolerance of want.
func (r *rig) awaitGauge(t *testing.T, series string, want, tolerance float64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		metrics, err := testenv.Get("http://" + r.listen + "/metrics")
		if err != nil {
			return err
		}
		_, rest, _ := strings.Cut(metrics, "\n"+series+" ")
		text, _, _ := strings.Cut(rest, "\n")
		got, err := strconv.ParseFloat(text, 64)
		if err != nil || math.Abs(got-want) > tolerance {
			return fmt.Errorf("%s is %q, want %v", series, text, want)
		}
		return nil
	})
}

func (r *rig) awaitProblem(t *testing.T, cause string, want float64) {
	t.Helper()
	r.awaitGauge(t, fmt.Sprintf("decklog_collector_problem{cause=%q}", cause), want, 0)
}

func TestAFullDiskIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	r.nats.Stop()
	r.nats.StartOnSmallDisk(t, 256<<10)
	namespace := r.namespace(t)
	r.start(t)
	testenv.Must(t, r.command(t, "status --strict", 0))

	r.put(t, namespace, "large", strings.Repeat("x", 700<<10))
	r.awaitProblem(t, "disk", 1)
	r.collector.AwaitOutput(t, "disk is full")
	testenv.Must(t, r.command(t, "status --strict", 1, "Faults:", "restart NATS", "the disk under NATS is full"))

	r.nats.Kill()
	r.nats.Start(t)
	r.awaitProblem(t, "disk", 0)
	r.put(t, namespace, "small", "1")
	r.expect(t, mapSubject(namespace, "small"), "created:1", "created?:1")
}

func TestSealingThatKeepsFailingIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	r.nats = testenv.NewNATS(t, fmt.Sprintf(`authorization {users: [{user: all}, {user: no-seals, permissions: {publish: {deny: [%q]}}}]}
		no_auth_user: all`, rigLog.Seal()))
	r.start(t, "--nats-url", r.nats.URL, "--nats-user=no-seals")
	r.awaitProblem(t, "sealing", 1)
	testenv.Must(t, r.command(t, "status --strict", 1, "Faults:", "sealing keeps failing", "Permissions Violation", rigLog.Seal()))
	r.awaitProblem(t, "disk", 0)
}

func TestDifferingSelectorsAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	first := r.start(t)
	firstListen := r.listen
	r.launch(t, "--namespace-selector=rig=none")
	r.awaitProblem(t, "flags", 1)
	first.AwaitOutput(t, "--namespace-selector is")
	testenv.Must(t, r.command(t, "status --strict", 1, "rig=none", "different flags"))
	r.stop(t)
	r.listen = firstListen
	r.awaitProblem(t, "flags", 0)

	// With no second collector to differ from, only the log's seals show that a key is missing.
	first.Stop()
	r.start(t, "--key-file=")
	testenv.Must(t, r.command(t, "status --strict", 1, "sealing has stopped, because no collector has a key"))
}

// shiftClock relays to NATS, and moves the server's clock, as its answers show it, by shift.
func shiftClock(t *testing.T, target string, shift *atomic.Int64) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	const prefix, layout = `"ts":"`, "2006-01-02T15:04:05"
	stamp := regexp.MustCompile(prefix + `[-0-9]{10}T[:0-9]{8}`)
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		for lines := bufio.NewReader(server); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			_, _ = io.WriteString(client, stamp.ReplaceAllStringFunc(line, func(found string) string {
				at, _ := time.Parse(layout, found[len(prefix):])
				return prefix + at.Add(time.Duration(shift.Load())).Format(layout)
			}))
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func TestAClockThatIsOffIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	var shift atomic.Int64
	shift.Store(int64(10 * time.Minute))
	r.start(t, "--nats-url", shiftClock(t, r.nats.Address, &shift))
	r.awaitGauge(t, "decklog_collector_clock_offset_seconds", -600, 5)
	r.collector.AwaitOutput(t, "behind NATS's")
	shift.Store(0)
	r.awaitGauge(t, "decklog_collector_clock_offset_seconds", 0, 0)
	r.collector.AwaitOutput(t, "agrees with NATS's again")
}
