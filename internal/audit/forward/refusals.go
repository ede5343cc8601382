package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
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

// Resend makes one attempt at each of these records, oldest first, or with none
// at each that was set aside. It tells sent of those that the receiver takes,
// and strikes them from the list. The forwarder's position does not move.
func (f *Forwarder) Resend(ctx context.Context, sequences []uint64, sent func(history.Entry)) error {
	refused, err := f.listRefusals(ctx)
	if err != nil {
		return err
	}
	query, err := f.config.Select(ctx, f.history)
	if err != nil {
		return err
	}
	if len(sequences) == 0 {
		sequences = sequencesOf(refused)
	}
	var failures []error
	for _, sequence := range slices.Compact(slices.Sorted(slices.Values(sequences))) {
		entry, err := f.find(ctx, query, sequence)
		if err == nil {
			entry.Type = cmp.Or(refused[sequence], entry.Type)
			err = f.attempt(ctx, entry)
		}
		if _, listed := refused[sequence]; err == nil && listed {
			err = f.refusals.remove(context.WithoutCancel(ctx), sequence)
		}
		if err == nil {
			sent(entry)
			continue
		}
		failures = append(failures, fmt.Errorf("record %d: %w", sequence, err))
		// Any other failure would meet the next record too.
		if !isFinal(err) && !errors.Is(err, errNoRecord) {
			break
		}
	}
	return errors.Join(failures...)
}

// Dismiss strikes these records, or with none every one, from the list of those set aside. It returns which it struck.
func (f *Forwarder) Dismiss(ctx context.Context, sequences []uint64) ([]uint64, error) {
	refused, err := f.listRefusals(ctx)
	if err != nil {
		return nil, err
	}
	for _, sequence := range sequences {
		if _, listed := refused[sequence]; !listed {
			return nil, fmt.Errorf("record %d is not set aside, so nothing was dismissed; these are: %v", sequence, sequencesOf(refused))
		}
	}
	if len(sequences) == 0 {
		sequences = sequencesOf(refused)
	}
	if err := f.refusals.remove(ctx, sequences...); err != nil {
		return nil, err
	}
	return sequences, nil
}

func (f *Forwarder) listRefusals(ctx context.Context) (map[uint64]record.Type, error) {
	if _, err := f.config.Stream.Info(ctx); err != nil {
		return nil, err
	}
	refused, err := f.refusals.list(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, fmt.Errorf("no forwarder named %s has run on this log: check --name and --cluster-name", f.config.Name)
	}
	return refused, err
}

var errNoRecord = errors.New("the selected objects have no such record, or it has expired: check the sequence, -n and TYPE")

// find stays inside the query, so that a mistyped sequence cannot send another namespace's manifest.
func (f *Forwarder) find(ctx context.Context, query history.Query, sequence uint64) (history.Entry, error) {
	query.Since, query.Until = history.Moment{Sequence: sequence}, history.Moment{Sequence: sequence}
	for entry, err := range f.history.Replay(ctx, query) {
		return entry, err
	}
	for gap, err := range f.history.Records(ctx, history.Scan{Filter: f.config.Stream.Log().Section(subjects.Gaps), From: sequence, To: sequence}) {
		return history.Entry{Record: gap}, err
	}
	return history.Entry{}, errNoRecord
}
