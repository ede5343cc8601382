package streams_test

import (
	"context"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

func TestAReplacedEntryOfTheFeedIsNoRollback(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	feed := subjects.Sync("test")
	stream, err := streams.OpenSync(ctx, testenv.NewNATS(t).Connect(t), feed)
	testenv.Must(t, err)
	put := func(name string) {
		object := subjects.Object{Kind: subjects.Kind{Resource: "secrets"}, Namespace: "shop", Name: name}
		_, err := stream.Publish(ctx, &nats.Msg{Subject: feed.Object(object)})
		testenv.Must(t, err)
	}
	put("a")
	put("b")
	var read []uint64
	err = stream.Read(ctx, streams.Scan{Filters: []string{feed.Objects()}, Follow: true}, func(m streams.Message) bool {
		read = append(read, m.Sequence)
		if m.Sequence == 2 {
			// The next consumer cannot start with the last message that was read.
			for name := range stream.ConsumerNames(ctx).Name() {
				testenv.Must(t, stream.DeleteConsumer(ctx, name))
			}
			put("b")
		}
		return m.Sequence < 3
	})
	if err != nil || !slices.Equal(read, []uint64{1, 2, 3}) {
		t.Errorf("read %v, then %v", read, err)
	}
}
