package collector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// sharedFlags returns the flags on which collectors must agree. A duty falls to any of
// them, so with different values, what is recorded and sealed would be left to chance.
func (c *Collector) sharedFlags() map[string]string {
	list := func(items []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(words(items)))), ",")
	}
	flags := map[string]string{
		"--all-namespaces": strconv.FormatBool(c.config.AllNamespaces), "--namespaces": list(c.config.Namespaces),
		"--include": list(c.config.Include), "--exclude": list(c.config.Exclude),
		"--events": strconv.FormatBool(c.config.Events), "--keep-heartbeats": strconv.FormatBool(c.config.KeepHeartbeats),
		"--keep-managed-fields": strconv.FormatBool(c.config.KeepManagedFields),
		"--cluster-scoped":      list(c.config.ClusterScoped),
		"--namespace-selector":  "", "--key-file": "",
	}
	if selector := c.selection.optIn.Selector; selector != nil {
		flags["--namespace-selector"] = selector.String()
	}
	if c.key != nil {
		flags["--key-file"] = "key " + c.key.ID()
	}
	return flags
}

// feedState is nil unless this collector writes the sync feed.
func (c *Collector) feedState() *checkup.Feed {
	if c.feed == nil || !c.share.Owns(dutyFeed) {
		return nil
	}
	return c.feed.State()
}

// answerFeedCheckups takes the place of [Collector.answerCheckups] in a collector without a log.
func (c *Collector) answerFeedCheckups(ctx context.Context) error {
	subscription, err := checkup.ServeFeed(c.config.JetStream.Conn(), subjects.Log(c.config.Cluster), c.feedState)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	<-ctx.Done()
	return nil
}

// answerCheckups tells whoever asks how this collector is, and compares its flags with the others', until ctx ends.
func (c *Collector) answerCheckups(ctx context.Context) error {
	conn, log := c.config.JetStream.Conn(), subjects.Log(c.config.Cluster)
	host, _ := os.Hostname()
	flags, rules := c.sharedFlags(), c.config.redactionRules()
	subscription, err := checkup.Serve(conn, log, func() checkup.Report {
		return checkup.Report{
			Collector: host, Version: c.config.Version, Problems: c.problems.list(), Flags: flags, Redaction: rules, Feed: c.feedState(),
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for ctx.Err() == nil {
		moved := c.share.Changed.Next()
		reports, err := checkup.Ask(ctx, conn, log, time.Second)
		if errors.Is(err, checkup.ErrDenied) {
			c.config.Log.Warn().Msgf("differing flags among collectors will go unnoticed: let this NATS login use %s", checkup.Subject(log))
			// Rights change with a restart of NATS, and each refusal would be logged there.
			for reconnects := conn.Stats().Reconnects; ctx.Err() == nil && conn.Stats().Reconnects == reconnects; {
				wake.Sleep(ctx, time.Second, nil)
			}
		} else if err == nil {
			c.problems.set(checkup.Flags, compareFlags(flags, reports))
		}
		wake.Sleep(ctx, 10*time.Second, moved)
	}
	return nil
}

// compareFlags describes the first report that differs from own. A flag that only one side knows is from another release.
func compareFlags(own map[string]string, reports []checkup.Report) error {
	for _, other := range reports {
		var differences []string
		for _, flag := range slices.Sorted(maps.Keys(own)) {
			if theirs, known := other.Flags[flag]; known && theirs != own[flag] {
				differences = append(differences, fmt.Sprintf("%s is %q here and %q there", flag, own[flag], theirs))
			}
		}
		if len(differences) > 0 {
			return fmt.Errorf("the collector on %s has other flags, so what is recorded depends on which does the work: %s; give them the same",
				other.Collector, strings.Join(differences, ", "))
		}
	}
	return nil
}
