package actors

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const writesInFlight = 64

// store writes records in any order, since the join goes by their content.
func store(ctx context.Context, stream *streams.Stream, records []record.Record) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writesInFlight)
	for i := range records {
		group.Go(func() error { return publish(ctx, stream, &records[i]) })
	}
	return group.Wait()
}

// publish lets JetStream drop a prompt repeat. A later one is stored, and changes no answer.
func publish(ctx context.Context, stream *streams.Stream, r *record.Record) error {
	msg := &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}
	msg.Header.Set(jetstream.MsgIDHeader, r.ID)
	_, err := stream.Publish(ctx, msg)
	return err
}

func announce(ctx context.Context, stream *streams.Stream, log subjects.Log, state record.SourceState) error {
	note, err := record.NewNote(log.Source(string(state.Source)), record.SourceNote, time.Now(), state)
	if err != nil {
		return err
	}
	return publish(ctx, stream, &note)
}
