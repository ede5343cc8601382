package forward

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
)

const (
	refusalPrefix = "decklog.refused."
	// maxRefusals fits a consumer's metadata, and keeps a receiver that refuses
	// everything from being walked through the whole log.
	maxRefusals = 1000
	// failingKey marks a forwarder's consumer. It holds notFailing, or why requests fail.
	failingKey, notFailing = "decklog.forwarder-failing", "no"
)

var errTooManyRefusals = fmt.Errorf(
	"%d records are set aside already: mend the receiver and run --resend refused, or give them up with --dismiss refused", maxRefusals)

// notes are the list of records that were set aside, and whether requests fail. They live in
// the metadata of the gaps consumer: a forwarder's login may write to nothing but its
// consumers, and the other one's metadata belongs to its subscription.
type notes struct {
	reader   streams.Reader
	consumer string
	// mu spares this process's own requests from competing for the compare-and-set.
	mu sync.Mutex
}

func (n *notes) edit(ctx context.Context, edit func(metadata map[string]string) error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reader.EditMetadata(ctx, n.consumer, edit)
}

func (n *notes) setFailing(ctx context.Context, cause string) error {
	return n.edit(ctx, func(metadata map[string]string) error {
		metadata[failingKey] = cmp.Or(cause, notFailing)
		return nil
	})
}

// refusals returns, by sequence, what each record was sent as.
func (n *notes) refusals(ctx context.Context) (map[uint64]string, error) {
	info, err := n.reader.ConsumerInfo(ctx, n.consumer)
	if err != nil {
		return nil, err
	}
	return refusalsIn(info.Config.Metadata), nil
}

func refusalsIn(metadata map[string]string) map[uint64]string {
	refused := map[uint64]string{}
	for key, sentAs := range metadata {
		digits, ours := strings.CutPrefix(key, refusalPrefix)
		if sequence, err := strconv.ParseUint(digits, 10, 64); ours && err == nil {
			refused[sequence] = sentAs
		}
	}
	return refused
}

func sequencesOf(refused map[uint64]string) []uint64 { return slices.Sorted(maps.Keys(refused)) }

func refusalKey(sequence uint64) string { return refusalPrefix + strconv.FormatUint(sequence, 10) }

// addRefusal returns how long the list now is.
func (n *notes) addRefusal(ctx context.Context, entry history.Entry) (length int, err error) {
	err = n.edit(ctx, func(metadata map[string]string) error {
		metadata[refusalKey(entry.Sequence)] = sentAs(entry)
		if length = len(refusalsIn(metadata)); length > maxRefusals {
			return errTooManyRefusals
		}
		return nil
	})
	return length, err
}

func (n *notes) removeRefusals(ctx context.Context, sequences ...uint64) error {
	return n.edit(ctx, func(metadata map[string]string) error {
		for _, sequence := range sequences {
			delete(metadata, refusalKey(sequence))
		}
		return nil
	})
}
