package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/decklog/decklog/internal/cli/local"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/replicator"
	"github.com/decklog/decklog/subjects"
)

type runOptions struct {
	collector  collectorOptions
	namespaces []string
	dataDir    string
	natsPort   local.Port
	limits     streams.Changes
	listen     string
	page       pageFlags

	replicate   bool
	replication replicationFlags
}

func (a *app) runCommand() *cobra.Command {
	o := runOptions{natsPort: local.Port{Number: nats.DefaultPort, OrElse: true}}
	command := &cobra.Command{
		Use:     "run",
		GroupID: groupServices,
		Short:   "Record a cluster from this machine, with nothing else to install",
		Long: `Runs the collector, a NATS server on loopback, the index and the web page in one process.
It only reads the cluster, unless --replicate is given. The log and its key are
kept in --data-dir, and your other decklog commands find the server by themselves.

NATS_URL is ignored: only --nats-url sends the records to an outside server.`,
		Example: `  decklog run            # namespaces annotated watch-namespace=true
  decklog run -n shop    # just this namespace, with no annotation
  decklog run --context staging --retention 30d --max-bytes 5Gi`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.runsUntilStopped()
			if a.nats.URL != "" && !o.natsPort.OrElse {
				return usagef("--nats-port is for the embedded NATS server, which --nats-url turns off: give only one of them")
			}
			o.collector.Namespaces = append(o.collector.Namespaces, o.namespaces...)
			o.collector.NoSyncFeed = !o.replicate
			if err := o.collector.check(); err != nil {
				return err
			}
			return a.run(command.Context(), &o)
		},
	}
	flags := command.Flags()
	o.collector.addFlags(flags)
	flags.BoolVar(&o.replicate, "replicate", false, "run the replicator too, which writes Secrets and ConfigMaps anywhere in the cluster, whatever -n says")
	o.replication.addServiceFlags(flags)
	addLimitFlags(flags, &o.limits)
	addListenFlag(flags, &o.listen)
	flags.StringSliceVarP(&o.namespaces, "namespace", "n", nil, "record this namespace, annotated or not, and no other; the same as --namespaces")
	flags.StringVar(&o.page.listen, "ui-listen", "", "address of the web page (default 127.0.0.1:8474, or else a free port)")
	flags.StringVar(&o.dataDir, "data-dir", "", "folder for the log and its key (default one per kube context, in ~/.local/share/decklog)")
	flags.Func("nats-port", "loopback `port` of the embedded NATS server, or 0 for any (default 4222, or else a free one)", func(text string) error {
		number, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errors.New("give a port from 1 to 65535, or 0 for any")
		}
		o.natsPort = local.Port{Number: int(number)}
		return nil
	})
	return command
}

func (a *app) run(ctx context.Context, o *runOptions) error {
	// A wrong kubeconfig or flag must not leave a data folder behind.
	replication, err := a.replicatorConfig(&o.replication)
	if err != nil {
		return err
	}
	dir, err := a.openDataDir(o.dataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if o.collector.keyFile == "" {
		if o.collector.keyFile, err = dir.KeyFile(); err != nil {
			return err
		}
	}
	connect := a.keepNATS
	if a.nats.URL == "" {
		// Most of the heap is then JetStream's 8 MiB blocks. They hold no pointers, so
		// collecting often costs little, and Go's default would keep twice as many.
		saveMemory(20)
		server, err := dir.StartServer(o.natsPort, a.log)
		if err != nil {
			return err
		}
		defer server.Close()
		connect = func() (jetstream.JetStream, error) { return a.keepEmbeddedNATS(server.URL()) }
	}
	js, err := connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	if err := a.prepareLog(ctx, js, o.limits); err != nil {
		return err
	}

	metrics := probes.NewRegistry()
	services, err := a.collectorServices(&o.collector, js, metrics)
	if err != nil {
		return err
	}
	page, err := a.newPage(ctx, "--ui-listen", o.page, js)
	if err != nil {
		return err
	}
	services = append(services, page, a.newOptionalIndex(js, dir.Path, metrics))
	if o.replicate {
		replication.JetStream, replication.Metrics = js, metrics
		copier, err := replicator.New(replication)
		if err != nil {
			return err
		}
		services = append(services, copier)
	}

	if a.nats.URL == "" {
		defer a.announce(dir, js.Conn().Opts.Servers[0])()
	}
	a.log.Info().Str("url", page.URL()).Msg("serving the page")
	return a.runServices(ctx, o.listen, metrics, services...)
}

func (a *app) openDataDir(path string) (*local.Dir, error) {
	if path == "" {
		home, err := local.UserHome()
		if err != nil {
			return nil, fmt.Errorf("there is no default data folder: %w; give --data-dir", err)
		}
		path = home.DataDir(a.kubeSource().Context)
	}
	return local.OpenDir(path)
}

// prepareLog applies the limits that were given. Without any, it creates the log only on the embedded server.
func (a *app) prepareLog(ctx context.Context, js jetstream.JetStream, changes streams.Changes) error {
	if changes.Retention == nil && changes.MaxBytes == nil {
		if a.nats.URL == "" {
			// Subscribers can then start before the cluster has answered. The collector
			// reports a stream that it cannot use, and waits for `decklog setup` to mend it.
			_, _ = streams.OpenLog(ctx, js, subjects.Log(a.cluster))
		}
		return nil
	}
	if natsconn.Await(ctx, js.Conn()) != nil {
		return ctx.Err()
	}
	limits, err := streams.Setup(ctx, js, a.cluster, changes)
	if err == nil {
		a.log.Info().Msg("the log has " + describeLimits(limits))
	}
	return err
}

func (a *app) keepEmbeddedNATS(url string) (jetstream.JetStream, error) {
	conn, err := natsconn.Keep(natsconn.Options{URL: url, Name: a.nats.Name}, a.log.Level(max(a.log.GetLevel(), zerolog.WarnLevel)))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// announce tells the user and this user's other commands where the embedded server is.
func (a *app) announce(dir *local.Dir, url string) (withdraw func()) {
	source := a.kubeSource()
	home, err := local.UserHome()
	if err == nil {
		withdraw, err = home.Announce(local.Notice{Source: source, URL: url, DataDir: dir.Path})
	}
	a.log.Info().Str("url", url).Str("context", source.Context).Str("data-dir", dir.Path).
		Msg("NATS is listening; follow changes with `decklog tail -A`")
	if err != nil {
		a.log.Warn().Err(err).Msg("other commands cannot find this server by themselves: give them --nats-url " + url)
		return func() {}
	}
	if elsewhere := os.Getenv("NATS_URL"); elsewhere != "" && elsewhere != url {
		a.log.Warn().Msg("NATS_URL is set, which `run` ignores but other commands obey: unset it, or give them --nats-url " + url)
	}
	return withdraw
}
