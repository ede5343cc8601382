package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/subjects"
)

// Replication is how the replicators and their copies stand.
type Replication struct {
	Replicators []checkup.Replicator `json:"replicators"`
	// Lag counts the messages of the sync feed that no replicator has finished with.
	Lag uint64 `json:"lag"`
	// Unanswering is set if a replicator takes work and none answers.
	Unanswering bool `json:"unanswering,omitempty"`
	// Feed is nil if no collector told of it.
	Feed *checkup.Feed `json:"feed,omitempty"`
	// feedHidden is true if the login may not ask the collectors.
	feedHidden bool
}

// AddReplication adds replication, if it is in use and the login may see it.
func (r *Report) AddReplication(ctx context.Context, source history.Stream) (err error) {
	if !r.hides("seals") {
		r.Replication, err = ReadReplication(ctx, source, false)
	}
	if found := r.Replication; found != nil && found.Feed == nil && len(found.Replicators) == 0 && !found.Unanswering && found.Lag == 0 {
		// Replication was turned off, and its consumer is left.
		r.Replication = nil
	}
	if r.hides("seals") || errors.Is(err, checkup.ErrDenied) {
		r.Hidden, err = append(r.Hidden, "replication"), nil
	}
	return err
}

// ReadReplication returns nil if replication is not in use. Without a log, a feed has no other use, and so shows that it is.
func ReadReplication(ctx context.Context, source history.Stream, withoutLog bool) (*Replication, error) {
	const quiet = 250 * time.Millisecond
	conn, names := source.JetStream.Conn(), subjects.Sync(source.Log())
	replicators, err := checkup.AskReplicators(ctx, conn, names, quiet)
	if err != nil {
		return nil, err
	}
	state, err := checkup.AskFeed(ctx, conn, source.Log(), quiet)
	r := &Replication{Replicators: nonNil(replicators), Feed: state, feedHidden: errors.Is(err, checkup.ErrDenied)}
	if err != nil && !r.feedHidden {
		return nil, err
	}
	for _, replicator := range replicators {
		r.Lag = max(r.Lag, replicator.Lag)
	}
	if len(replicators) > 0 {
		return r, nil
	}

	// A forbidden request gets no answer.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	consumer, err := source.JetStream.Consumer(ctx, names.Stream(), feed.Consumer)
	if err == nil {
		info := consumer.CachedInfo()
		r.Lag, r.Unanswering = info.NumPending+uint64(info.NumAckPending), info.NumWaiting > 0
	}
	neverRan := errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound)
	switch {
	case r.Unanswering || state != nil && (state.Requests > 0 || withoutLog):
		return r, nil
	case err == nil && (state == nil || state.Unserved > 0):
		// The consumer shows that a replicator has run. Without it, the other tools' sources are no concern of decklog's.
		return r, nil
	case state != nil || neverRan:
		return nil, nil
	}
	return nil, fmt.Errorf("%w: consumer %s of %s: %w", checkup.ErrDenied, feed.Consumer, names.Stream(), err)
}

// copies returns the report with the most copies out of step. Replicas differ for a moment, and in the failures that they have met.
func (r *Replication) copies() checkup.Replicator {
	return slices.MaxFunc(r.Replicators, func(a, b checkup.Replicator) int {
		return cmp.Or(cmp.Compare(a.Wanted-a.InStep, b.Wanted-b.InStep), cmp.Compare(a.Failing, b.Failing), cmp.Compare(a.Conflicts, b.Conflicts))
	})
}

// Problems says what is wrong now. r may be nil.
func (r *Replication) Problems() (problems []string) {
	switch {
	case r == nil:
		return nil
	case r.Unanswering:
		problems = append(problems, "no replicator answers")
	case len(r.Replicators) == 0:
		problems = append(problems, "no replicator is running")
	case r.copies().InStep < r.copies().Wanted || r.copies().Failing > 0:
		problems = append(problems, "some copies are not in step")
	}
	if slices.ContainsFunc(r.Replicators, func(one checkup.Replicator) bool { return one.Problems != nil }) {
		problems = append(problems, "a replicator cannot do its job")
	}
	if r.Feed == nil && !r.feedHidden && len(r.Replicators) > 0 {
		problems = append(problems, "no collector writes the sync feed")
	} else if r.Feed != nil && r.Feed.Problem != "" {
		problems = append(problems, "the sync feed is not up to date")
	}
	return problems
}

// Print writes replication alone, for a cluster that has no log.
func (r *Replication) Print(out io.Writer) error {
	heading := "Replication:"
	for _, line := range r.lines() {
		if _, err := fmt.Fprintf(out, "%-15s%s\n", heading, render.Safe(line)); err != nil {
			return err
		}
		heading = ""
	}
	return nil
}

func (r *Replication) lines() (lines []string) {
	if r == nil {
		return nil
	}
	for _, replicator := range r.Replicators {
		line := "replicator " + replicator.Name + " is running"
		if replicator.Dialects != nil {
			line += " with --dialects " + strings.Join(replicator.Dialects, ",")
		}
		lines = append(lines, line)
		for _, problem := range replicator.Problems {
			lines = append(lines, "  "+problem)
		}
	}
	switch {
	case r.Unanswering:
		lines = append(lines, "a replicator takes work but does not answer: it hangs, is of an older release, "+
			"or its NATS login may not subscribe to decklog.replicators.<cluster>")
	case lines == nil:
		lines = append(lines, "no replicator is running, so copies are neither made nor restored: start `decklog replicator`")
	default:
		lines = append(lines, describeCopies(r.copies()))
	}
	switch {
	case r.feedHidden:
		lines = append(lines, "this login may not ask the collectors whether the sync feed is up to date")
	case r.Feed == nil:
		lines = append(lines, "no collector answers for the sync feed: start one with --sync-feed, "+
			"whose NATS login may subscribe to decklog.checkup.<cluster>")
	case r.Feed.Problem != "":
		lines = append(lines, r.Feed.Problem)
	}
	return append(lines, fmt.Sprintf("lag: %d messages of the sync feed wait", r.Lag))
}

func describeCopies(c checkup.Replicator) string {
	text := fmt.Sprintf("%d of %d copies are in step", c.InStep, c.Wanted)
	if c.Conflicts+c.Failing > 0 {
		text += fmt.Sprintf("; %d in conflict, %d failing", c.Conflicts, c.Failing)
	}
	if c.Refused > 0 {
		text += fmt.Sprintf("; %d sources or pulls are refused or invalid", c.Refused)
	}
	if c.InStep < c.Wanted || c.Failing+c.Refused > 0 {
		text += ": see `decklog copies`"
	}
	return text
}
