package history_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestASubscriptionResumesAtItsOldestUnfinishedEntry(t *testing.T) {
	t.Parallel()
	for name, since := range map[string]history.Moment{"state": {}, "changes": {Sequence: 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			var want []record.Record
			for i := range 12 {
				want = append(want, f.Put(record.Created, fmt.Sprint("shop/configmaps/c", i), ""))
			}
			s, refusal := history.Subscription{Name: "team", Query: history.Query{Since: since}}, errors.New("not now")
			var held []func(error)
			// The window is full after the first two, which are done at once, and five more.
			err := f.log.SubscribeAsync(t.Context(), s, 5, func(_ context.Context, _ history.Entry, done func(error)) {
				if held = append(held, done); len(held) <= 2 {
					done(nil)
				} else if len(held) == 7 {
					for _, later := range held[3:] {
						later(nil)
					}
					held[2](refusal)
				}
			})
			if !errors.Is(err, refusal) || len(held) != 7 {
				t.Fatalf("%d entries, then %v", len(held), err)
			}
			wantRecords(t, "resumed", take(t, f.log, s, 10, nil), want[2:]...)
		})
	}
}

func TestAnEntryInHandDoesNotAcknowledgeTheRecordThatReusesItsSequence(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Put(record.Created, "shop/configmaps/kept", "")
	rollBack := f.checkpoint(t)
	want := []record.Record{f.Put(record.Created, "shop/configmaps/lost", "")}
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	var got []history.Entry
	s := history.Subscription{Name: "team", Query: history.Query{Since: seq(want[0])}}
	err := f.log.SubscribeAsync(ctx, s, 5, func(_ context.Context, entry history.Entry, done func(error)) {
		if got = append(got, entry); len(got) > 1 {
			done(errEnough)
			return
		}
		consumer, err := f.Stream.Consumer(ctx, "team")
		testenv.Must(t, err)
		rollBack()
		_, err = f.Stream.CreateConsumer(ctx, consumer.CachedInfo().Config)
		testenv.Must(t, err)
		want = append(want, f.Put(record.Created, "shop/configmaps/new", ""))
		done(nil)
	})
	if !errors.Is(err, errEnough) {
		t.Fatal(err)
	}
	wantRecords(t, "entries", got, want...)
}

func TestASubscriberHearsOfLeavingAndOfAChangedSelection(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	where := func(text string) history.Subscription {
		expression, err := history.ParseExpression(text)
		testenv.Must(t, err)
		return history.Subscription{Name: "team", Query: history.Query{Where: expression, Kinds: kinds("configmaps", "pods")}}
	}
	want := []record.Record{f.Put(record.Created, "shop/configmaps/a", `"size":2`)}
	got := take(t, f.log, where("object.size > 1"), 1, nil)
	want = append(want, f.Put(record.Updated, "shop/configmaps/a", `"size":1`))
	f.Put(record.Updated, "shop/configmaps/a", `"size":0`)
	want = append(want, f.Put(record.Updated, "shop/configmaps/a", `"size":3`))
	reordered := where("object.size > 1")
	reordered.Query.Kinds = kinds("pods", "configmaps")
	got = append(got, take(t, f.log, reordered, 2, nil)...)
	wantRecords(t, "entries", got, want...)
	if got[0].Left || !got[1].Left || got[2].Left {
		t.Errorf("only the second entry left: %+v", got)
	}

	otherKinds := where("object.size > 1")
	otherKinds.Query.Kinds = kinds("configmaps", "secrets")
	for _, s := range []history.Subscription{where("object.size > 2"), otherKinds} {
		if err := f.log.Subscribe(t.Context(), s, nil); !errors.Is(err, history.ErrSelectionChanged) {
			t.Errorf("got %v", err)
		}
	}
}
