package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/ui"
	"github.com/decklog/decklog/internal/core/probes"
)

const defaultPageAddress = "127.0.0.1:8474"

// pageFlags says where and to whom the page is served.
type pageFlags struct {
	listen            string
	certFile, keyFile string
	requireToken      bool
	audiences         []string
	reviewInterval    time.Duration
}

func (a *app) uiCommand() *cobra.Command {
	var page pageFlags
	reader := readFlags{allNamespaces: true}
	command := &cobra.Command{
		Use:     "ui",
		GroupID: groupServices,
		Short:   "Serve the web page",
		Long: `Serves a page with each namespace's timeline, its objects at any moment, and coverage.

On loopback the page shows the whole log and needs no cluster. On any other address
each viewer gives a Kubernetes bearer token, and sees only what that token may list.`,
		Example: `  decklog ui
  decklog ui --listen :8443 --tls-cert-file tls.crt --tls-key-file tls.key`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.runsUntilStopped()
			if page.reviewInterval < time.Second {
				return usagef("--review-interval must be 1s or more, such as %s", ui.DefaultReviewInterval)
			}
			js, err := a.keepReader(command.Context(), &reader)
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			server, err := a.newPage(command.Context(), "--listen", page, js)
			if err != nil {
				return err
			}
			a.log.Info().Str("url", server.URL()).Msg("serving the page")
			return server.Run(command.Context())
		},
	}
	flags := command.Flags()
	flags.StringVar(&page.listen, "listen", "", "address of the page, /healthz and /readyz (default "+defaultPageAddress+", or else a free port)")
	flags.StringVar(&page.certFile, "tls-cert-file", "", "serve HTTPS with this certificate chain, which is read again when it changes")
	flags.StringVar(&page.keyFile, "tls-key-file", "", "private key of --tls-cert-file")
	flags.BoolVar(&page.requireToken, "require-token", false, "ask for a token on loopback too, as behind a proxy")
	flags.StringSliceVar(&page.audiences, "token-audiences", nil, "accept only tokens for these audiences (default the API server's); implies --require-token")
	flags.DurationVar(&page.reviewInterval, "review-interval", ui.DefaultReviewInterval, "how often a viewer's token and rights are checked again")
	reader.addInstallation(command)
	command.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")
	return command
}

// newPage opens the page's address, which flag gave, and returns the server for it.
func (a *app) newPage(ctx context.Context, flag string, page pageFlags, js jetstream.JetStream) (server *ui.Server, err error) {
	config := ui.Config{
		History: &history.Log{
			Source: history.Stream{JetStream: js, Cluster: a.cluster, Notes: logNoter{a.log}},
			Warn:   func(w history.Warning) { a.log.Warn().Str("cause", string(w.Cause)).Msg(w.Text) },
		},
		Reachable: func() error {
			if !js.Conn().IsConnected() {
				return errors.New("NATS cannot be reached; check that it is up, and that --nats-url names it")
			}
			return nil
		},
		Conn:           js.Conn(),
		Audiences:      page.audiences,
		ReviewInterval: page.reviewInterval,
		Log:            a.log,
	}
	if page.certFile != "" {
		if config.TLS, err = ui.ServerTLS(page.certFile, page.keyFile); err != nil {
			return nil, err
		}
	}
	if config.Listener, err = listenForPage(ctx, flag, page.listen); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			config.Listener.Close()
		}
	}()
	exposed := !ui.OnLoopback(config.Listener)
	if exposed || page.requireToken || len(page.audiences) > 0 {
		if config.Kube, err = a.kubeConfig(); err != nil {
			return nil, fmt.Errorf("the page needs an API server to check viewers' tokens, but %w", err)
		}
	}
	if exposed && config.TLS == nil {
		a.log.Warn().Msg("the page takes tokens over plain HTTP: end TLS in front of it, or use `decklog ui --tls-cert-file`")
	}
	return ui.New(config)
}

func listenForPage(ctx context.Context, flag, address string) (net.Listener, error) {
	if address != "" {
		return probes.Listen(ctx, flag, address)
	}
	if listener, err := probes.Listen(ctx, flag, defaultPageAddress); err == nil {
		return listener, nil
	}
	return probes.Listen(ctx, flag, "127.0.0.1:0")
}
