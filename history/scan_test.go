package history_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// watchedJetStream counts consumers. If behind is set, the stream seems
// replicated, and the next consumer is placed on that server.
type watchedJetStream struct {
	jetstream.JetStream
	behind    jetstream.JetStream
	consumers int
}

func (w *watchedJetStream) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := w.JetStream.Stream(ctx, name)
	if err == nil && w.behind != nil {
		stream.CachedInfo().Config.Replicas = 3
	}
	return stream, err
}

func (w *watchedJetStream) CreateConsumer(ctx context.Context, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	server := w.JetStream
	if w.consumers++; w.behind != nil {
		server, w.behind = w.behind, nil
	}
	return server.CreateConsumer(ctx, stream, config)
}

func TestFewRecordsAreReadWithoutAConsumerButNoneIsPassedOver(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	js := &watchedJetStream{JetStream: f.server.Connect(t)}
	f.log.Source = history.Stream{JetStream: js, Cluster: "default"}
	scan := func(subject string) (entries []history.Entry) {
		for r, err := range f.log.Records(t.Context(), history.Scan{Filter: subject}) {
			testenv.Must(t, err)
			entries = append(entries, history.Entry{Record: r})
		}
		return entries
	}
	var want []record.Record
	for range 8 {
		want = append(want, f.Put(record.Updated, "shop/configmaps/a", ""))
		f.Put(record.Updated, "shop/configmaps/other", "")
		wantRecords(t, "chain", scan(want[0].Subject), want...)
	}
	if js.consumers != 0 {
		t.Errorf("%d consumers were made", js.consumers)
	}

	// The third record names a wrong one as the one before it.
	for name, previous := range map[string]func(first, second record.Record) uint64{
		"skips":     func(first, _ record.Record) uint64 { return first.Sequence },
		"itself":    func(_, second record.Record) uint64 { return second.Sequence + 2 },
		"elsewhere": func(_, second record.Record) uint64 { return second.Sequence + 1 },
	} {
		path := "shop/configmaps/" + name
		first, second := f.Put(record.Created, path, ""), f.Put(record.Updated, path, "")
		f.Put(record.Updated, "shop/configmaps/other", "")
		third := f.Record(record.Updated, path, "")
		third.Previous = previous(first, second)
		want := []record.Record{first, second, f.Store(third), f.Put(record.Updated, path, "")}
		wantRecords(t, name, scan(first.Subject), want...)
	}
}

func TestAReplicaThatIsBehindDoesNotCutAnAnswerShort(t *testing.T) {
	t.Parallel()
	f, replica := newFixture(t), testenv.NewNATS(t).Connect(t)
	first := f.Put(record.Created, "shop/configmaps/a", "")
	testenv.Restore(t, replica, f.Log.Stream(), testenv.BackUp(t, f.server.Connect(t), f.Log.Stream()))
	second := f.Put(record.Created, "shop/configmaps/b", "")
	js := &watchedJetStream{JetStream: f.server.Connect(t), behind: replica}
	f.log.Source = history.Stream{JetStream: js, Cluster: "default"}
	wantRecords(t, "state", f.state(t, history.Query{}, history.Moment{}), first, second)
	js.behind = replica
	wantRecords(t, "history", f.replay(t, history.Query{}), first, second)
}

// checkpoint returns a function that takes the log back to what it holds now.
func (f *fixture) checkpoint(t *testing.T) (rollBack func()) {
	js := f.server.Connect(t)
	backup := testenv.BackUp(t, js, f.Log.Stream())
	return func() {
		testenv.Must(t, js.DeleteStream(t.Context(), f.Log.Stream()))
		testenv.Restore(t, js, f.Log.Stream(), backup)
	}
}

func TestFollowNoticesARollback(t *testing.T) {
	t.Parallel()
	// By the time that the reader is back, the log is shorter, or has another record in that place.
	for _, written := range [][]string{nil, {"shop"}, {"bank", "shop"}} {
		t.Run(fmt.Sprint(written), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			f := newFixture(t)
			f.Put(record.Created, "shop/configmaps/kept", "")
			rollBack := f.checkpoint(t)
			lost := f.Put(record.Created, "shop/configmaps/lost", "")
			for entry, err := range f.log.Follow(ctx, history.Query{Namespace: "shop", Since: seq(lost)}) {
				if errors.Is(err, history.ErrRolledBack) {
					return
				}
				if err != nil || entry.ID != lost.ID {
					t.Fatalf("got %+v, %v", entry, err)
				}
				rollBack()
				for _, namespace := range written {
					f.Put(record.Created, namespace+"/configmaps/new", "")
				}
			}
			t.Error("the read ended without an error")
		})
	}
}
