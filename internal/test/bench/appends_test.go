package bench

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// BenchmarkAppendBesideRead reports the slowest append while nothing reads, and beside each sort of read of the
// stream. NATS is restarted before each, so it has unpacked nothing.
func BenchmarkAppendBesideRead(b *testing.B) {
	server, _ := startLongLog(b)
	server.Stop()
	for _, read := range sortsOfRead(uint64(*logRecords)) {
		b.Run(read.name, func(b *testing.B) {
			var alone, beside, took time.Duration
			measure := func() {
				server.Start(b)
				defer server.Stop()
				writer, js := openWriter(b, server), server.Connect(b)
				alone = max(alone, slowestAppend(b, writer, func() { time.Sleep(500 * time.Millisecond) }))
				beside = max(beside, slowestAppend(b, writer, func() {
					began := time.Now()
					testenv.Must(b, read.run(b.Context(), js))
					took = time.Since(began)
				}))
			}
			for b.Loop() {
				measure()
			}
			b.ReportMetric(0, "ns/op")
			for unit, took := range map[string]time.Duration{"alone": alone, "beside": beside, "read": took} {
				b.ReportMetric(float64(took.Milliseconds()), unit+"-ms")
			}
		})
	}
}

// openWriter also makes the first append, which loads the last block.
func openWriter(b *testing.B, server *testenv.NATS) *streams.Stream {
	writer, err := streams.OpenLog(b.Context(), server.Connect(b), longLog)
	testenv.Must(b, err)
	slowestAppend(b, writer, func() {})
	return writer
}

// slowestAppend makes a guarded write every 5 ms, as a collector would, until during returns.
func slowestAppend(b *testing.B, writer *streams.Stream, during func()) (slowest time.Duration) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var group errgroup.Group
	group.Go(func() error {
		subject, last := longLog.Blob("appends", strconv.FormatInt(time.Now().UnixNano(), 36), 0), uint64(0)
		for running := true; running; running = wake.Sleep(ctx, 5*time.Millisecond, nil) {
			start := time.Now()
			sequence, err := writer.AppendMsg(b.Context(), &nats.Msg{Subject: subject}, last)
			if slowest, last = max(slowest, time.Since(start)), sequence; err != nil {
				return err
			}
		}
		return nil
	})
	during()
	stop()
	if err := group.Wait(); err != nil {
		b.Errorf("an append failed after %s: %v", slowest, err)
	}
	return slowest
}

type sortOfRead struct {
	name string
	run  func(context.Context, jetstream.JetStream) error
}

func sortsOfRead(records uint64) []sortOfRead {
	pods := []subjects.Kind{{Resource: "pods"}}
	logOf := func(js jetstream.JetStream, consumer string) *history.Log {
		return &history.Log{Source: history.Stream{JetStream: js, Cluster: string(longLog), ConsumerName: consumer, NoIndex: true}}
	}
	replay := func(name string, q history.Query) sortOfRead {
		return sortOfRead{name, func(ctx context.Context, js jetstream.JetStream) error { return drain(logOf(js, "").Replay(ctx, q)) }}
	}
	state := func(name string, at uint64) sortOfRead {
		return sortOfRead{name, func(ctx context.Context, js jetstream.JetStream) error {
			_, err := logOf(js, "").State(ctx, history.Query{Namespace: "ns3"}, history.Moment{Sequence: at})
			return err
		}}
	}
	scan := func(name string, scan streams.Scan) sortOfRead {
		return sortOfRead{name, func(ctx context.Context, js jetstream.JetStream) error {
			stream, err := streams.InspectLog(ctx, js, longLog)
			if err != nil {
				return err
			}
			return stream.Read(ctx, scan, func(streams.Message) bool { return true })
		}}
	}
	allPods, rare := longLog.Filter(subjects.Object{Kind: pods[0]}), longLog.Filter(subjects.Object{Name: "rare"})
	return []sortOfRead{
		replay("history of 100", history.Query{Namespace: "ns0", Kinds: pods, Name: "rare"}),
		replay("history of a busy object", history.Query{Namespace: "ns1", Kinds: pods, Name: "web-500"}),
		replay("history of a quiet selection", history.Query{Name: "rare"}),
		replay("history of a busy namespace", history.Query{Namespace: "ns3"}),
		state("get now", 0),
		state("get at the middle", records*11/20),
		{"get now with a login for one namespace", func(ctx context.Context, js jetstream.JetStream) error {
			quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
			conn, err := nats.Connect(js.Conn().ConnectedUrl(), nats.UserInfo("limited", "limited"), quiet)
			if err != nil {
				return err
			}
			defer conn.Close()
			if js, err = jetstream.New(conn); err == nil {
				_, err = logOf(js, "limited").State(ctx, history.Query{Namespace: "ns3"}, history.Moment{})
			}
			return err
		}},
		scan("heads of a kind", streams.Scan{Filters: []string{allPods}, Latest: true, HeadersOnly: true}),
		scan("heads of a few", streams.Scan{Filters: []string{rare}, Latest: true}),
		scan("export of a namespace", streams.Scan{
			Filters: []string{longLog.Namespace("page"), longLog.Section(subjects.Gaps)}, From: records * 2 / 5, To: records,
		}),
		scan("verify and rebuild", streams.Scan{Filters: []string{longLog.All()}, To: records}),
		{"follow from the middle", func(ctx context.Context, js jetstream.JetStream) error {
			for _, err := range logOf(js, "").Source.Scan(ctx, history.Scan{Filter: longLog.All(), From: records / 2, Follow: true}) {
				return err
			}
			return nil
		}},
		{"last of a kind", func(ctx context.Context, js jetstream.JetStream) error {
			stream, err := streams.InspectLog(ctx, js, longLog)
			if err == nil {
				_, err = stream.Last(ctx, allPods)
			}
			return err
		}},
	}
}

func drain[T any](all iter.Seq2[T, error]) error {
	count := 0
	for _, err := range all {
		if count++; err != nil {
			return err
		}
	}
	if count == 0 {
		return fmt.Errorf("the log in %q has no such records: give -log-dir an empty folder", *logDir)
	}
	return nil
}
