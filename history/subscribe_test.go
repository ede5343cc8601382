package history_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// take subscribes until it has handled count entries, and calls each, if set, after each.
func take(t *testing.T, log *history.Log, s history.Subscription, count int, each func(handled int)) (entries []history.Entry) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	err := log.Subscribe(ctx, s, func(_ context.Context, entry history.Entry) error {
		if entries = append(entries, entry); each != nil {
			each(len(entries))
		}
		if len(entries) == count {
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("after %d of %d entries: %v", len(entries), count, err)
	}
	return entries
}

func TestSubscriptionGivesStateThenChangesAcrossStops(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Put(record.Created, "shop/configmaps/a", "")
	f.Put(record.Created, "shop/configmaps/gone", "")
	f.Put(record.Deleted, "shop/configmaps/gone", "")
	f.Put(record.Created, "bank/configmaps/other", "")
	want := []record.Record{f.Put(record.Updated, "shop/configmaps/a", ""), f.Put(record.Created, "shop/configmaps/b", ""), f.Put(record.Created, "shop/configmaps/c", "")}
	s := history.Subscription{Name: "team", Query: history.Query{Namespace: "shop"}}

	got := take(t, f.log, s, 1, nil)
	// These overtake the part of the state that has not been sent yet.
	want = append(want, f.Put(record.Updated, "shop/configmaps/b", ""), f.Put(record.Updated, "shop/configmaps/b", ""), f.Put(record.Deleted, "shop/configmaps/c", ""))
	f.Foreign(want[0].Subject, nil)
	f.restart(t, func() { f.server.Stop() })
	got = append(got, take(t, f.log, s, 3, nil)...)

	refusal := errors.New("not now")
	if err := f.log.Subscribe(t.Context(), s, func(context.Context, history.Entry) error { return refusal }); !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	got = append(got, take(t, f.log, s, 3, func(handled int) {
		if handled == 2 {
			f.restart(t, func() { f.server.Stop() })
			want = append(want, f.Put(record.Created, "shop/configmaps/d", ""))
		}
	})...)
	wantRecords(t, "entries", got, want...)
	for i, entry := range got {
		if (entry.Type == record.Snapshot) != (i < 3) {
			t.Errorf("entry %d is %s", i, entry.Type)
		}
	}

	s.Query.Namespace = "bank"
	if err := f.log.Subscribe(t.Context(), s, nil); err == nil || !strings.Contains(err.Error(), "another name") {
		t.Errorf("a name that reads something else must be refused, got %v", err)
	}
}

func TestSubscriptionHasNoHoleWhileTheLogIsWritten(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	model := map[string]uint64{}
	random := rand.New(rand.NewPCG(4, 2))
	write := func(count int) {
		for range count {
			path, change := fmt.Sprint("shop/configmaps/c", random.IntN(30)), record.Created
			if model[path] != 0 {
				change = []record.Type{record.Updated, record.Deleted}[random.IntN(2)]
			}
			if model[path] = f.Put(change, path, "").Sequence; change == record.Deleted {
				delete(model, path)
			}
		}
	}
	write(100)
	subscribed, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		write(400)
		<-subscribed
		f.Put(record.Created, "shop/configmaps/end", "")
	}()

	seen, end := map[string]uint64{}, errors.New("end")
	err := f.log.Subscribe(t.Context(), history.Subscription{Name: "team", Ready: func() { close(subscribed) }}, func(_ context.Context, e history.Entry) error {
		path := e.Address.Object.String()
		if e.Address.Object.Name == "end" {
			return end
		}
		want := e.Previous
		if e.Type == record.Snapshot || e.Type == record.Created {
			want = 0
		}
		if seen[path] != want {
			t.Errorf("%s %s at %d follows %d, want %d", e.Type, path, e.Sequence, seen[path], want)
		}
		if seen[path] = e.Sequence; e.Type == record.Deleted {
			delete(seen, path)
		}
		return nil
	})
	<-written
	if !errors.Is(err, end) || !maps.Equal(seen, model) {
		t.Errorf("ended with %v and %v, want %v", err, seen, model)
	}
}

func TestSubscriptionSinceAndGaps(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Put(record.Created, "shop/configmaps/a", "")
	second := f.Put(record.Updated, "shop/configmaps/a", "")
	f.Outage(record.Gap, time.Minute, "secrets", "configmaps")
	third := f.Put(record.Deleted, "shop/configmaps/a", "")
	for name, since := range map[string]history.Moment{"time": {Time: second.Time}, "sequence": seq(second)} {
		wantRecords(t, name, take(t, f.log, history.Subscription{Name: name, Query: history.Query{Since: since}}, 2, nil), second, third)
	}
	gaps := take(t, f.log, history.Subscription{Name: "gaps", Gaps: true, Query: history.Query{Since: seq(second), Kinds: kinds("configmaps", "pods")}}, 1, nil)
	if gaps[0].Type != record.Gap || gaps[0].Address.Object.Kind.Resource != "configmaps" {
		t.Errorf("got %+v", gaps[0])
	}
}

func TestLiveReadsWaitForPiecesThroughAnOutage(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(context.Context, *history.Log, func(history.Entry) bool) error{
		"follow": func(ctx context.Context, log *history.Log, handle func(history.Entry) bool) error {
			for entry, err := range log.Follow(ctx, history.Query{Since: history.Moment{Sequence: 1}}) {
				if err != nil || !handle(entry) {
					return cmp.Or(err, errEnough)
				}
			}
			return nil
		},
		"subscribe": func(ctx context.Context, log *history.Log, handle func(history.Entry) bool) error {
			return log.Subscribe(ctx, history.Subscription{Name: "team"}, func(_ context.Context, entry history.Entry) error {
				if !handle(entry) {
					return errEnough
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			small := f.Put(record.Created, "shop/configmaps/small", "")
			big := f.StoreInPieces(f.Record(record.Created, "shop/configmaps/big", ""), 50)
			// Without a buffer, each request fails at once while the server is away.
			js := f.server.Connect(t, nats.ReconnectBufSize(-1))
			var got []history.Entry
			down, ended := make(chan struct{}), make(chan error, 2)
			go func() {
				ended <- read(t.Context(), &history.Log{Source: history.Stream{JetStream: js, Cluster: "default"}}, func(entry history.Entry) bool {
					if got = append(got, entry); len(got) == 1 {
						f.server.Stop()
						close(down)
					}
					return len(got) < 2
				})
			}()
			select {
			case <-down:
				f.server.Start(t)
			case err := <-ended:
				t.Fatal(err)
			}
			if err := <-ended; !errors.Is(err, errEnough) {
				t.Fatal(err)
			}
			wantRecords(t, name, got, small, big)
		})
	}
}

var errEnough = errors.New("enough")
