package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/clusters"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/units"
)

// clusterSummary is one item of `decklog clusters`.
type clusterSummary struct {
	Name string `json:"name"`
	// Current is true if the kube context is known to lead to this cluster.
	Current  bool      `json:"current"`
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"`
}

func (a *app) clustersCommand() *cobra.Command {
	f := readFlags{allNamespaces: true, clusters: []string{"*"}}
	command := &cobra.Command{
		Use:     "clusters",
		GroupID: groupReading,
		Short:   "List the clusters that have a log in this NATS",
		Long:    "Lists the names that --cluster-name and --clusters take, and marks the kube context's cluster.",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			return a.read(ctx, &f, func(r *reading) error {
				summaries, err := a.summarizeClusters(ctx, r.source.(history.Stream))
				switch {
				case err != nil:
					return err
				case f.format != render.Text:
					return r.printer.Document(map[string][]clusterSummary{"clusters": summaries})
				case len(summaries) == 0:
					r.console.Note("This NATS has no log; start a collector, or check --nats-url.")
					return nil
				}
				rows := [][]string{{"CURRENT", "NAME", "MESSAGES", "SIZE", "FROM", "TO"}}
				for _, s := range summaries {
					row := []string{"", s.Name, fmt.Sprint(s.Messages), units.Bytes(int64(s.Bytes)), "", ""}
					if s.Current {
						row[0] = "*"
					}
					if s.Messages > 0 {
						row[4], row[5] = render.Time(s.From), render.Time(s.To)
					}
					rows = append(rows, row)
				}
				return render.Table(r.console, rows)
			})
		},
	}
	addOutputFlag(command, &f.format)
	f.addInstallation(command)
	return command
}

func (a *app) summarizeClusters(ctx context.Context, stream history.Stream) ([]clusterSummary, error) {
	names, err := clusters.List(ctx, stream.JetStream)
	if err != nil {
		return nil, err
	}
	matches, summaries := a.compareWithContext(ctx, stream.JetStream, names), []clusterSummary{}
	for _, stream.Cluster = range names {
		info, err := stream.Info(ctx)
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", stream.Cluster, err)
		}
		summaries = append(summaries, clusterSummary{
			Name: stream.Cluster, Current: matches[stream.Cluster] == clusters.Same,
			Messages: info.Messages, Bytes: info.Bytes, From: info.FirstStored, To: info.LastStored,
		})
	}
	return summaries, nil
}

// compareWithContext returns nil if there is no kube context.
func (a *app) compareWithContext(ctx context.Context, js jetstream.JetStream, names []string) map[string]clusters.Match {
	kube, err := a.kubeConfig()
	if err != nil {
		return nil
	}
	return clusters.Compare(ctx, history.Stream{JetStream: js}, names, kube)
}

// noteOwner says whose log is being read, unless the user has named the cluster or it is plainly the kube context's.
func (a *app) noteOwner(ctx context.Context, js jetstream.JetStream, console history.Noter) {
	if a.clusterNamed {
		return
	}
	names, err := clusters.List(ctx, js)
	if err != nil {
		names = []string{a.cluster} // The login may not list them.
	}
	if len(names) == 0 {
		return
	}
	matches := a.compareWithContext(ctx, js, names)
	current := slices.IndexFunc(names, func(name string) bool { return matches[name] == clusters.Same })
	reading, kubeContext := fmt.Sprintf("note: reading the log of cluster %q", a.cluster), a.kubeSource().Context
	switch own := matches[a.cluster]; {
	case own == clusters.Same:
	case current >= 0:
		console.Note("%s, but kube context %q is cluster %q; give --cluster-name %[3]s for that", reading, kubeContext, names[current])
	case own == clusters.Other:
		console.Note("%s, which is not the cluster of kube context %q; --cluster-name %s says that you mean it", reading, kubeContext,
			a.cluster)
	case len(names) > 1 || names[0] != a.cluster:
		console.Note("%s; this NATS has %s, so choose with --cluster-name", reading, strings.Join(names, ", "))
	case own == clusters.Unconfirmed:
		console.Note("%s, which may not be the cluster of kube context %q; --cluster-name %s says that you mean it",
			reading, kubeContext, a.cluster)
	}
}
