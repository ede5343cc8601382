package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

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
