package blame_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const benchRecords = 100_000

// BenchmarkBlameAndFind reads 100,000 records of 1,000 Pods, of which one has 5,000. Run it with -benchtime=1x.
func BenchmarkBlameAndFind(b *testing.B) {
	js := testenv.NewNATS(b).Connect(b)
	fill(b, js)
	log := &history.Log{Source: history.Stream{JetStream: js, Cluster: "default"}}
	pods := history.Query{Namespace: "shop", Kinds: []subjects.Kind{testlog.Kind("pods")}}
	replay := func() {
		for _, err := range log.Replay(b.Context(), pods) {
			testenv.Must(b, err)
		}
	}
	replay() // It warms the server's cache.

	for _, c := range []struct {
		name, where string
		matches     int
	}{
		{"a field", `object.status.podIP == "10.0.0.7"`, 1},
		{"a loop", `object.spec.containers.exists(c, c.securityContext.privileged)`, 0},
		{"5,000 intervals", `object.spec.containers.exists(c, c.image.endsWith(":3"))`, 4850},
	} {
		b.Run("find "+c.name, func(b *testing.B) {
			q := pods
			var err error
			q.Where, err = history.ParseExpression(c.where)
			testenv.Must(b, err)
			compare(b, "times-replay", 2, func() {
				if matches, err := log.Find(b.Context(), q); err != nil || len(matches) < c.matches {
					b.Fatalf("%d matches, %v", len(matches), err)
				}
			}, replay)
		})
	}
	for name, records := range map[string]int{"p7": 100, "p0": 5000} {
		b.Run(fmt.Sprintf("blame %d records", records), func(b *testing.B) {
			q := pods
			q.Name, q.WithBefore = name, true
			printer := render.Printer{Out: io.Discard, Format: render.Text}
			compare(b, "times-history", 5, func() {
				report, err := blame.Object(b.Context(), log, q, history.Moment{})
				if err != nil || len(report.Fields) < 50 {
					b.Fatalf("%d fields, %v", len(report.Fields), err)
				}
				testenv.Must(b, printer.Blame(report.Fields))
			}, func() {
				_, err := log.Check(b.Context(), q)
				testenv.Must(b, err)
				for entry, err := range log.Replay(b.Context(), q) {
					testenv.Must(b, err)
					testenv.Must(b, printer.Entry(&entry))
				}
			})
		})
	}
}

// compare lets the two take turns, so that a change in the machine's load favours neither.
func compare(b *testing.B, unit string, turns int, measured, baseline func()) {
	var took [2]time.Duration
	for b.Loop() {
		for range turns {
			for i, run := range []func(){measured, baseline} {
				start := time.Now()
				run()
				took[i] += time.Since(start)
			}
		}
	}
	b.ReportMetric(took[0].Seconds()/took[1].Seconds(), unit)
	b.ReportMetric(float64(took[0].Milliseconds())/float64(b.N*turns), "ms")
}

func fill(b *testing.B, js jetstream.JetStream) {
	w := testlog.New(b, js, "default")
	sequence := w.Namespace(record.Started, "shop").Sequence
	heads := map[int]uint64{}
	versions := map[int]int{}
	for i := range benchRecords {
		pod := i % 1000
		if pod%20 == 0 {
			pod = 0
		}
		change := record.Updated
		if versions[pod]++; versions[pod] == 1 {
			change = record.Created
		}
		r := w.Record(change, fmt.Sprint("shop/pods/p", pod), "")
		r.Data = fmt.Appendf(r.Data[:len(r.Data)-1], ",%s}", podMembers(pod, versions[pod]))
		sequence++
		r.UID, r.Previous, heads[pod] = fmt.Sprint("uid-", pod), heads[pod], sequence
		msg := &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}
		// One acknowledgement in 1,000 keeps the server from falling behind.
		if i%1000 != 999 {
			testenv.Must(b, js.Conn().PublishMsg(msg))
		} else if ack, err := js.PublishMsg(b.Context(), msg); err != nil || ack.Sequence != sequence {
			b.Fatalf("record %d: %+v, %v", sequence, ack, err)
		}
	}
	w.Alive("one")
}

// podMembers makes a Pod of about 2 KB, whose image and status change with each version.
func podMembers(pod, version int) string {
	var env, conditions []string
	for i := range 12 {
		env = append(env, fmt.Sprintf(`{"name":"SETTING_%d","value":"value-%d-%d"}`, i, pod, i))
	}
	for _, name := range []string{"Initialized", "Ready", "ContainersReady", "PodScheduled"} {
		const condition = `{"type":%q,"status":"True","lastTransitionTime":"2026-12-22T14:00:%02dZ"}`
		conditions = append(conditions, fmt.Sprintf(condition, name, version%60))
	}
	const container = `{"name":%q,"image":"registry.example.com/shop/%[1]s:%d","env":[%s],` +
		`"resources":{"limits":{"cpu":"1","memory":"512Mi"}},"securityContext":{"runAsNonRoot":true}}`
	return fmt.Sprintf(`"spec":{"containers":[%s,%s],"nodeName":"node-%d"},`+
		`"status":{"phase":"Running","conditions":[%s],"podIP":"10.0.%d.%d"}`,
		fmt.Sprintf(container, "web", version%20, strings.Join(env, ",")), fmt.Sprintf(container, "proxy", 1, strings.Join(env, ",")),
		pod%50, strings.Join(conditions, ","), pod/250, pod%250)
}
