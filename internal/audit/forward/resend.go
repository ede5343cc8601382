package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// leftSuffix follows the type of a refused record that took its object out of the selection.
const leftSuffix = " left"

// sentAs keeps what the log does not say about an entry.
func sentAs(entry history.Entry) string {
	if entry.Left {
		return string(entry.Type) + leftSuffix
	}
	return string(entry.Type)
}

func restore(entry *history.Entry, sentAs string) {
	sentAs, entry.Left = strings.CutSuffix(sentAs, leftSuffix)
	if entry.Type != record.Type(sentAs) {
		// It was part of the first state.
		entry.Type, entry.Before = record.Type(sentAs), nil
	}
}

// Resend makes one attempt at each of these records, oldest first, or with none
// at each that was set aside. It tells sent of those that the receiver takes,
// and strikes them from the list. The forwarder's position does not move.
func (f *Forwarder) Resend(ctx context.Context, sequences []uint64, sent func(history.Entry)) error {
	refused, err := f.listRefusals(ctx)
	if err != nil {
		return err
	}
	selection, err := f.selection(ctx)
	if err != nil {
		return err
	}
	if len(sequences) == 0 {
		sequences = sequencesOf(refused)
	}
	var failures []error
	for _, sequence := range slices.Compact(slices.Sorted(slices.Values(sequences))) {
		how, listed := refused[sequence]
		query := selection.Query
		if listed {
			// It was selected when it was refused, perhaps as a part of the state.
			query = history.Query{Namespace: query.Namespace, Kinds: query.Kinds, Name: query.Name, WithBefore: query.WithBefore}
		}
		entry, err := f.find(ctx, query, sequence)
		if err == nil && listed {
			restore(&entry, how)
		}
		if err == nil {
			err = f.attempt(ctx, []history.Entry{entry})
		}
		if err == nil && listed {
			err = f.notes.removeRefusals(ctx, sequence)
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
	if err := f.notes.removeRefusals(ctx, sequences...); err != nil {
		return nil, err
	}
	return sequences, nil
}

// Remove deletes a stopped forwarder's position and list of refusals.
func (f *Forwarder) Remove(ctx context.Context) error {
	if _, err := f.listRefusals(ctx); err != nil {
		return err
	}
	consumers := map[string]*jetstream.ConsumerInfo{}
	names := []string{f.config.Name, f.notes.consumer}
	for _, name := range names {
		info, err := f.notes.reader.ConsumerInfo(ctx, name)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if info.Config.Description != streams.SubscriptionDescription {
			return fmt.Errorf("consumer %s is someone else's, so nothing was removed", name)
		}
		consumers[name] = info
	}
	if HealthOf(consumers)[f.config.Name].Running {
		return fmt.Errorf("forwarder %s is running: stop it first", f.config.Name)
	}
	for _, name := range names {
		err := f.config.Stream.JetStream.DeleteConsumer(ctx, f.notes.reader.Stream, name)
		if err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return fmt.Errorf("delete consumer %s: %w", name, err)
		}
	}
	return nil
}

func (f *Forwarder) listRefusals(ctx context.Context) (map[uint64]string, error) {
	if _, err := f.config.Stream.Info(ctx); err != nil {
		return nil, err
	}
	refused, err := f.notes.refusals(ctx)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil, fmt.Errorf("no forwarder named %s has run on this log: check --name and --cluster-name", f.config.Name)
	}
	return refused, err
}

var errNoRecord = errors.New("the selected objects have no such record, or it has expired: check the sequence and the selection")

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
