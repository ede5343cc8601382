package forward

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

const (
	refusalPrefix = "decklog.refused."
	// maxRefusals fits a consumer's metadata, and keeps a receiver that refuses
	// everything from being walked through the whole log.
	maxRefusals = 1000
)

var errTooManyRefusals = fmt.Errorf("%d records are set aside already: mend the receiver and run --resend refused, or give them up with --dismiss refused", maxRefusals)

// refusals is the list of records that were set aside. It lives in the metadata
// of the gaps consumer: a forwarder's login may write to nothing but its
// consumers, and the other one's metadata belongs to its subscription.
type refusals struct {
	js               jetstream.JetStream
	stream, consumer string
}

// list returns, by sequence, the type that each record was sent with.
func (r refusals) list(ctx context.Context) (map[uint64]record.Type, error) {
	info, err := consumerInfo(ctx, r.js, r.stream, r.consumer)
	if err != nil {
		return nil, err
	}
	return refusalsIn(info.Config.Metadata), nil
}

func refusalsIn(metadata map[string]string) map[uint64]record.Type {
	refused := map[uint64]record.Type{}
	for key, sentAs := range metadata {
		digits, ours := strings.CutPrefix(key, refusalPrefix)
		if sequence, err := strconv.ParseUint(digits, 10, 64); ours && err == nil {
			refused[sequence] = record.Type(sentAs)
		}
	}
	return refused
}

func sequencesOf(refused map[uint64]record.Type) []uint64 { return slices.Sorted(maps.Keys(refused)) }

func refusalKey(sequence uint64) string { return refusalPrefix + strconv.FormatUint(sequence, 10) }

// add returns how long the list now is.
func (r refusals) add(ctx context.Context, sequence uint64, sentAs record.Type) (length int, err error) {
	err = r.change(ctx, func(metadata map[string]string) error {
		metadata[refusalKey(sequence)] = string(sentAs)
		if length = len(refusalsIn(metadata)); length > maxRefusals {
			return errTooManyRefusals
		}
		return nil
	})
	return length, err
}

func (r refusals) remove(ctx context.Context, sequences ...uint64) error {
	return r.change(ctx, func(metadata map[string]string) error {
		for _, sequence := range sequences {
			delete(metadata, refusalKey(sequence))
		}
		return nil
	})
}

// change reads the list afresh each time, since --resend shortens it from another process.
func (r refusals) change(ctx context.Context, edit func(metadata map[string]string) error) error {
	info, err := consumerInfo(ctx, r.js, r.stream, r.consumer)
	if err != nil {
		return err
	}
	if info.Config.Metadata == nil {
		info.Config.Metadata = map[string]string{}
	}
	if err := edit(info.Config.Metadata); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, streams.RequestTimeout)
	defer cancel()
	if _, err := r.js.UpdateConsumer(ctx, r.stream, info.Config); err != nil {
		return fmt.Errorf("update consumer %s: %w", r.consumer, err)
	}
	return nil
}
