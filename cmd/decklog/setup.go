package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/utils/ptr"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/subjects"
)

// minRetention leaves the collector time to write unchanged objects again before they expire.
const minRetention = 4 * time.Second

func (a *app) setupCommand() *cobra.Command {
	var changes streams.Changes
	var wait time.Duration
	command := &cobra.Command{
		Use:     "setup",
		GroupID: groupAdmin,
		Short:   "Create the streams, or change their retention, size limit and replicas",
		Long: `Creates a cluster's streams or changes their limits. It needs an administrator's
NATS login. Limits that are not given stay as they are, so it is safe to repeat.`,
		Example: "  decklog setup --nats-url nats://nats:4222 --retention 90d --max-bytes 50Gi --replicas 3",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			return a.retryFor(ctx, wait, func() error { return a.setUp(ctx, changes) })
		},
	}
	flags := command.Flags()
	addLimitFlags(flags, &changes)
	addWaitFlag(flags, &wait)
	flags.BoolVar(&changes.RollbackSafe, "rollback-safe", false,
		"remember the limits, and pass over one that comes again and would erase records, as in a Helm rollback")
	flags.Func("feed-max-bytes", "`size` limit of the replicator's feed (a new feed: none, or 64Mi if the account demands one)",
		sizeSetter(&changes.FeedMaxBytes))
	flags.BoolVar(&changes.NoLog, "no-log", false, "leave out the audit log, for an installation that only replicates")
	flags.Func("replicas", "`number` of NATS servers that hold each stream, 1 to 5 (new streams: 1)", func(text string) error {
		replicas, err := strconv.Atoi(text)
		if err != nil || replicas < 1 || replicas > 5 {
			return errors.New("give a number from 1 to 5")
		}
		changes.Replicas = &replicas
		return nil
	})
	return command
}

func (a *app) setUp(ctx context.Context, changes streams.Changes) error {
	js, err := a.dialNATS()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	limits, err := streams.Setup(ctx, js, a.cluster, changes)
	if errors.Is(err, streams.ErrWouldErase) && changes.RollbackSafe {
		// The chart's Job gives up at once on this exit status.
		return usageError{err}
	}
	if err != nil {
		return err
	}
	if !changes.NoLog {
		if ptr.Deref(changes.Retention, limits.Retention) != limits.Retention || ptr.Deref(changes.MaxBytes, limits.MaxBytes) != limits.MaxBytes {
			a.log.Warn().Msg("going back to an earlier limit would erase records, so the log keeps its present one; " +
				"to lower it, run `decklog setup` by hand")
		}
		fmt.Fprintf(a.stdout, "%s: %s\n", subjects.Log(a.cluster).Stream(), describeLimits(limits))
	}
	_, err = fmt.Fprintf(a.stdout, "%s: replicas %d\n", subjects.Sync(a.cluster).Stream(), limits.Replicas)
	return err
}

func addLimitFlags(flags *pflag.FlagSet, changes *streams.Changes) {
	flags.Func("retention", "`duration` of history to keep, such as 90d, or 0 for ever (a new log: for ever)", func(text string) error {
		retention, err := units.ParseDuration(zeroIfUnlimited(text))
		if err == nil && retention != 0 && retention < minRetention {
			return fmt.Errorf("give at least %s, or 0 to keep everything", minRetention)
		}
		changes.Retention = &retention
		return err
	})
	flags.Func("max-bytes", "`size` at which the log refuses new records, such as 10Gi, or 0 for none (a new log: none)",
		sizeSetter(&changes.MaxBytes))
	flags.BoolVar(&changes.Shorten, "shorten-retention", false, "allow a shorter --retention, which erases older records for good")
	flags.Func("shorten-retention-from", "the same, but only if the log's present retention is this `duration`", func(text string) error {
		present, err := units.ParseDuration(zeroIfUnlimited(text))
		changes.ShortenFrom = &present
		return err
	})
}

func sizeSetter(limit **int64) func(string) error {
	return func(text string) error {
		size, err := units.ParseBytes(zeroIfUnlimited(text))
		*limit = &size
		return err
	}
}

func zeroIfUnlimited(text string) string {
	if slices.Contains([]string{"forever", "unlimited", "none", "-1"}, strings.ToLower(text)) {
		return "0"
	}
	return text
}

func describeLimits(limits streams.Limits) string {
	retention, size := "for ever", "none"
	if limits.Retention > 0 {
		retention = units.Duration(limits.Retention)
	}
	if limits.MaxBytes > 0 {
		size = units.Bytes(limits.MaxBytes)
	}
	return fmt.Sprintf("retention %s, size limit %s, replicas %d", retention, size, limits.Replicas)
}
