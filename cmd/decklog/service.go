package main

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/probes"
)

// service is a long-running part of decklog.
type service interface {
	// Run blocks until ctx ends, and then returns nil.
	Run(ctx context.Context) error
	// Ready returns why the service is not doing its job, or nil.
	Ready() error
}

func addListenFlag(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "listen", "", "address for /metrics, /healthz and /readyz, such as :8080 (default none)")
}

// runServices runs services, and their probes if listen is set, until ctx ends or one of them fails.
func (a *app) runServices(ctx context.Context, listen string, metrics prometheus.Gatherer, services ...service) error {
	group, ctx := errgroup.WithContext(ctx)
	if listen != "" {
		listener, err := probes.Listen(ctx, "--listen", listen)
		if err != nil {
			return err
		}
		a.log.Info().Stringer("address", listener.Addr()).Msg("serving /metrics, /healthz and /readyz")
		routes := probes.Handler(func() error { return allReady(services) })
		routes.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
		group.Go(func() error { return probes.Serve(ctx, listener, routes) })
	}
	for _, s := range services {
		group.Go(func() error { return s.Run(ctx) })
	}
	return group.Wait()
}

func allReady(services []service) error {
	for _, s := range services {
		if err := s.Ready(); err != nil {
			return err
		}
	}
	return nil
}
