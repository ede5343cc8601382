package main

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/index"
	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/wake"
)

func (a *app) indexCommand() *cobra.Command {
	var folder, listen string
	command := &cobra.Command{
		Use:     "index",
		GroupID: groupServices,
		Short:   "Keep an index of the log, so that reading a large one is fast",
		Long: `Follows the log into a folder, and answers readers over NATS. They use it by
themselves, and get the same answers from the log when it is away or behind.

It only reads the log, and needs no cluster. The folder takes up to as much disk as
the log, and is built again if it is lost or damaged. 'decklog run' includes an index.`,
		Example: `  decklog index
  decklog index --index-dir /var/lib/decklog --listen :8080`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.runsUntilStopped()
			if folder == "" {
				cache, err := os.UserCacheDir()
				if err != nil {
					return usagef("there is no default folder for the index (%v): give --index-dir", err)
				}
				folder = filepath.Join(cache, "decklog", "index", a.cluster)
			}
			// Most of the heap is the store's cache, which holds no pointers and is cheap to collect.
			saveMemory(40)
			js, err := a.keepNATS()
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			metrics := probes.NewRegistry()
			return a.runServices(command.Context(), listen, metrics, a.newIndex(js, folder, 256<<20, metrics))
		},
	}
	command.Flags().StringVar(&folder, "index-dir", "", "folder for the index, one for each replica (default ~/.cache/decklog/index/CLUSTER)")
	addListenFlag(command.Flags(), &listen)
	return command
}

func (a *app) newIndex(js jetstream.JetStream, folder string, keepFree uint64, metrics prometheus.Registerer) *index.Service {
	return index.New(index.Config{JetStream: js, Cluster: a.cluster, Folder: folder, KeepFree: keepFree, Metrics: metrics, Log: a.log})
}

// optionalIndex is the index inside `run`. The recording goes on, and counts as ready, without it.
type optionalIndex struct {
	index  *index.Service
	source history.Stream
	log    zerolog.Logger
}

func (a *app) newOptionalIndex(js jetstream.JetStream, folder string, metrics prometheus.Registerer) optionalIndex {
	// The log is on the same disk, and needs it more.
	const keepFree = 1 << 30
	return optionalIndex{a.newIndex(js, folder, keepFree, metrics), history.Stream{JetStream: js, Cluster: a.cluster}, a.log}
}

func (o optionalIndex) Ready() error { return nil }

func (o optionalIndex) Run(ctx context.Context) error {
	// On a first start, the collector makes the log. Its absence until then is not worth a warning.
	for _, err := o.source.Info(ctx); err != nil; _, err = o.source.Info(ctx) {
		if !wake.Sleep(ctx, 250*time.Millisecond, nil) {
			return nil
		}
	}
	if err := o.index.Run(ctx); err != nil {
		o.log.Warn().Err(err).Msg("there is no index, so reading a large log will be slow")
	}
	return nil
}

// logNoter is how a service hears that its reads are slow for want of an index.
type logNoter struct{ log zerolog.Logger }

func (n logNoter) Note(format string, args ...any) { n.log.Info().Msgf(format, args...) }
