package history_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// fixture is a server with one log, and a reader of it.
type fixture struct {
	*testlog.Writer
	server *testenv.NATS
	log    *history.Log
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	server := testenv.NewNATS(t)
	writer := testlog.New(t, server.Connect(t), "default")
	log, err := history.Open(t.Context(), server.Connect(t), "default")
	testenv.Must(t, err)
	return &fixture{Writer: writer, server: server, log: log}
}

func (f *fixture) replay(t testing.TB, q history.Query) []history.Entry {
	t.Helper()
	entries, err := history.Collect(f.log.Replay(t.Context(), q))
	testenv.Must(t, err)
	return entries
}

func (f *fixture) state(t testing.TB, q history.Query, at history.Moment) []history.Entry {
	t.Helper()
	entries, err := f.log.State(t.Context(), q, at)
	testenv.Must(t, err)
	return entries
}

// restart stops the server one way or another, and waits until the writer is back.
func (f *fixture) restart(t testing.TB, stop func()) {
	t.Helper()
	stop()
	f.server.Start(t)
	testenv.Eventually(t, func() error {
		_, err := f.Stream.Last(t.Context(), f.Log.All())
		return err
	})
}

// expire sets a short retention, and waits until it has taken a record.
func (f *fixture) expire(t testing.TB, r record.Record) {
	t.Helper()
	_, err := streams.Setup(t.Context(), f.server.Connect(t), "default", streams.Changes{Retention: new(time.Second), Shorten: true})
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		if info, err := f.log.Source.Info(t.Context()); err != nil || info.First <= r.Sequence {
			return fmt.Errorf("not expired yet: %+v, %w", info, err)
		}
		return nil
	})
}

func (f *fixture) wantNoConsumers(t testing.TB) {
	t.Helper()
	info, err := f.Stream.Info(t.Context())
	testenv.Must(t, err)
	if info.State.Consumers != 0 {
		t.Errorf("%d consumers were left behind", info.State.Consumers)
	}
}

func kinds(names ...string) (kinds []subjects.Kind) {
	for _, name := range names {
		kinds = append(kinds, testlog.Kind(name))
	}
	return kinds
}

func seq(r record.Record) history.Moment { return history.Moment{Sequence: r.Sequence} }

func wantRecords(t testing.TB, what string, got []history.Entry, want ...record.Record) {
	t.Helper()
	describe := func(r record.Record) string { return fmt.Sprintf("%d %s %s", r.Sequence, r.Address.Object, r.Data) }
	var gotLines, wantLines []string
	for _, entry := range got {
		gotLines = append(gotLines, describe(entry.Record))
	}
	for _, r := range want {
		wantLines = append(wantLines, describe(r))
	}
	if !slices.Equal(gotLines, wantLines) {
		t.Errorf("%s: got %d records, want %d\n got %.2000s\nwant %.2000s", what, len(got), len(want), fmt.Sprint(gotLines), fmt.Sprint(wantLines))
	}
}
