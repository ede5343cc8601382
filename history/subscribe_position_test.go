package history_test

import (
	"context"
	"errors"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestOnlyASubscriberThatMissedRecordsIsWarnedOfExpiry(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// open subscribes until ready, if set, has returned, and returns the causes of the warnings.
	open := func(namespace string, ready func()) string {
		var warnings []history.Warning
		log := &history.Log{Source: f.log.Source, Warn: func(w history.Warning) { warnings = append(warnings, w) }}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		opened, ended := make(chan struct{}), make(chan error, 1)
		go func() {
			s := history.Subscription{Name: namespace, Query: history.Query{Namespace: namespace}, Ready: func() { close(opened) }}
			ended <- log.Subscribe(ctx, s, func(context.Context, history.Entry) error { return nil })
		}()
		select {
		case <-opened:
		case err := <-ended:
			t.Fatal(err)
		}
		if ready != nil {
			ready()
		}
		cancel()
		<-ended
		return causes(warnings, nil)
	}
	open("shop", nil)
	var missed record.Record
	open("quiet", func() {
		missed = f.Put(record.Deleted, "shop/configmaps/a", "")
		testenv.Eventually(t, func() error {
			consumer, err := f.Stream.Consumer(t.Context(), "quiet")
			if err == nil && consumer.CachedInfo().Config.Metadata["decklog.caught-up"] == "" {
				err = errors.New("the idle subscriber has not noted its position")
			}
			return err
		})
	})
	f.expire(t, missed)
	for namespace, want := range map[string]string{"shop": "expired", "quiet": "", "new": ""} {
		if got := open(namespace, nil); got != want {
			t.Errorf("%s: got %q, want %q", namespace, got, want)
		}
	}
}

func TestARecordThatReusesASequenceIsNotTakenForARepeat(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var warnings []history.Warning
	f.log.Warn = func(w history.Warning) { warnings = append(warnings, w) }
	f.Put(record.Created, "shop/configmaps/kept", "")
	rollBack := f.checkpoint(t)
	want := []record.Record{f.Put(record.Created, "shop/configmaps/lost", "")}
	got := take(t, f.log, history.Subscription{Name: "team", Query: history.Query{Since: seq(want[0])}}, 2, func(handled int) {
		if handled > 1 {
			return
		}
		// After a power cut, the server moves a consumer back to the log's end.
		consumer, err := f.Stream.Consumer(t.Context(), "team")
		testenv.Must(t, err)
		rollBack()
		_, err = f.Stream.CreateConsumer(t.Context(), consumer.CachedInfo().Config)
		testenv.Must(t, err)
		want = append(want, f.Put(record.Created, "shop/configmaps/new", ""))
	})
	wantRecords(t, "entries", got, want...)
	if got := causes(warnings, nil); got != "rolled-back" {
		t.Errorf("warnings: %q", got)
	}
}
