package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/clusters"
	"github.com/decklog/decklog/subjects"
)

func (f *readFlags) addClusters(command *cobra.Command) {
	const usage = "read the logs of several clusters in place of --cluster-name: `names` or globs, such as eu,us or '*'"
	command.Flags().Func("clusters", usage, func(text string) error {
		words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(`, "'`, r) })
		for _, word := range words {
			if err := subjects.CheckCluster(strings.ReplaceAll(word, "*", "x")); err != nil {
				return fmt.Errorf("%q is not a cluster's name or a glob with *; `decklog clusters` lists the names", word)
			}
		}
		if f.clusters = append(f.clusters, words...); len(words) == 0 {
			return errors.New("give names, or '*' for all")
		}
		return nil
	})
}

// readings has a reading for each cluster that a command asks about. They share their console and printer.
type readings []*reading

// readClusters is [app.read] for a command that takes --clusters.
func (a *app) readClusters(ctx context.Context, f *readFlags, answer func(readings) error) error {
	if len(f.clusters) == 0 {
		return a.read(ctx, f, func(r *reading) error { return answer(readings{r}) })
	}
	if f.export.path != "" {
		return usagef("an export holds one cluster: leave out --clusters or -f")
	}
	if err := f.checkMoments(f.query.Since, f.query.Until); err != nil {
		return err
	}
	return a.read(ctx, f, func(first *reading) error {
		stream := first.source.(history.Stream)
		names, err := expandClusters(ctx, stream, f.clusters)
		if err != nil {
			return err
		}
		first.printer.Clusters = true
		var all readings
		for _, stream.Cluster = range names {
			r := *first
			r.source, r.prefix = stream, "cluster "+stream.Cluster+": "
			r.log = &history.Log{Source: stream, Warn: func(w history.Warning) { r.warn([]history.Warning{w}) }}
			all = append(all, &r)
		}
		return answer(all)
	})
}

func (f *readFlags) checkMoments(moments ...history.Moment) error {
	for _, moment := range moments {
		if moment.Sequence != 0 && len(f.clusters) > 0 {
			return usagef("%s is a place in one cluster's log: with --clusters, give a time", moment)
		}
	}
	return nil
}

// expandClusters lists the logs only for a glob, since not every login may.
func expandClusters(ctx context.Context, stream history.Stream, words []string) (names []string, err error) {
	var known []string
	if strings.Contains(strings.Join(words, ""), "*") {
		if known, err = clusters.List(ctx, stream.JetStream); err != nil {
			return nil, err
		}
	}
	for _, word := range words {
		matching := []string{word}
		if strings.Contains(word, "*") {
			matching = slices.DeleteFunc(slices.Clone(known), func(name string) bool {
				matches, _ := path.Match(word, name) // The flag has checked the pattern.
				return !matches
			})
		}
		if len(matching) == 0 {
			return nil, fmt.Errorf("no cluster in this NATS matches %q; `decklog clusters` lists them", word)
		}
		names = append(names, matching...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// readObjectsOfClusters is [app.readObjects] for a command that takes --clusters.
// A cluster whose log lacks the namespace or the type is a warning, unless they all do.
func (a *app) readObjectsOfClusters(ctx context.Context, f *readFlags, args []string, answer func(readings) error) error {
	selection := strings.TrimSpace(strings.Join(args, "/"))
	if len(args) > 1 && strings.Contains(args[0], "/") || strings.HasPrefix(selection, "/") || strings.HasSuffix(selection, "/") {
		return usagef("give one TYPE or TYPE/NAME, such as deploy/web")
	}
	return a.readClusters(ctx, f, func(all readings) error {
		var usable readings
		var lacks []error
		for _, r := range all {
			switch err := r.about(a.selectObjects(ctx, f, r, selection)); {
			case err == nil:
				usable = append(usable, r)
			case errors.Is(err, history.ErrUnknown):
				lacks = append(lacks, err)
			default:
				return err
			}
		}
		if len(usable) == 0 {
			return lacks[0]
		}
		for _, lack := range lacks {
			usable[0].console.Warn(history.Warning{Cause: history.NotRecorded, Text: lack.Error()})
		}
		defer noteMissingFields(usable[0].query, usable[0].console.NoteOnce)
		return answer(usable)
	})
}

// about says which cluster an error concerns, if there may be several.
func (r *reading) about(err error) error {
	if err == nil || r.prefix == "" {
		return err
	}
	return fmt.Errorf("%s%w", r.prefix, err)
}

// check checks every cluster, and returns the function that reports their warnings.
func (all readings) check(check func(*reading) ([]history.Warning, error)) (warn func(), err error) {
	found := make([][]history.Warning, len(all))
	var group errgroup.Group
	for i, r := range all {
		// Each may wait some seconds for its collectors.
		group.Go(func() (err error) {
			found[i], err = check(r)
			return r.about(err)
		})
	}
	return func() {
		for i, r := range all {
			r.warn(found[i])
		}
	}, group.Wait()
}

// gather joins the answers of every cluster.
func gather[T any](all readings, answer func(*reading) ([]T, error)) (items []T, err error) {
	for _, r := range all {
		found, err := answer(r)
		if err != nil {
			return nil, r.about(err)
		}
		items = append(items, found...)
	}
	return items, nil
}

// replay interleaves the clusters' records by time, and keeps the order of each.
func (all readings) replay(ctx context.Context) iter.Seq2[history.Entry, error] {
	if len(all) == 1 {
		return all[0].log.Replay(ctx, all[0].query)
	}
	type cursor struct {
		*reading
		next  func() (history.Entry, error, bool)
		entry history.Entry
	}
	return func(yield func(history.Entry, error) bool) {
		var open []*cursor
		// advance puts a cursor back among the open ones, unless its log has ended.
		advance := func(c *cursor) error {
			entry, err, more := c.next()
			if c.entry = entry; more {
				open = append(open, c)
			}
			return c.about(err)
		}
		var err error
		for _, r := range all {
			next, stop := iter.Pull2(r.log.Replay(ctx, r.query))
			defer stop()
			err = cmp.Or(err, advance(&cursor{reading: r, next: next}))
		}
		for err == nil && len(open) > 0 {
			oldest := slices.MinFunc(open, func(a, b *cursor) int { return a.entry.Time.Compare(b.entry.Time) })
			if !yield(oldest.entry, nil) {
				return
			}
			open = slices.DeleteFunc(open, func(c *cursor) bool { return c == oldest })
			err = advance(oldest)
		}
		if err != nil {
			yield(history.Entry{}, err)
		}
	}
}
