package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/clusters"
	"github.com/decklog/decklog/internal/cli/installation"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/natsconn"
)

func (f *readFlags) addInstallation(command *cobra.Command) {
	const usage = "read the decklog that is installed in `NAMESPACE[/NAME]` of the kube context (default the one found, if no NATS is)"
	command.Flags().Func("installation", usage, func(text string) error {
		f.installation = strings.ToLower(strings.TrimSpace(text))
		for _, part := range strings.SplitN(f.installation, "/", 2) {
			if len(validation.IsDNS1123Label(part)) > 0 {
				return errors.New("give the namespace that decklog is installed in, such as decklog")
			}
		}
		return nil
	})
}

// dialReader connects for a command that only reads the log. The caller closes js.Conn().
func (a *app) dialReader(ctx context.Context, f *readFlags) (jetstream.JetStream, error) {
	options, err := a.findLog(ctx, f)
	if err != nil {
		return nil, err
	}
	return a.dial(options)
}

// keepReader is [app.dialReader] for a service. If it finds no log, it waits for one at NATS's default address.
func (a *app) keepReader(ctx context.Context, f *readFlags) (jetstream.JetStream, error) {
	options, err := a.findLog(ctx, f)
	if err != nil && (options.URL == "" || apierrors.IsForbidden(err)) {
		return nil, err
	}
	if err != nil {
		a.log.Warn().Err(err).Msg("no log was found; waiting for NATS")
	}
	js, err := a.keep(options)
	if err == nil && js.Conn().IsConnected() {
		a.noteOwner(ctx, js, logNoter{a.log})
	}
	return js, err
}

// findLog takes the first of: the address that is given, a `decklog run` on this machine, a log at NATS's default address,
// and an installation in the kube context. If there is none, it returns the default address along with the error.
func (a *app) findLog(ctx context.Context, f *readFlags) (natsconn.Options, error) {
	switch {
	case f.installation != "" && a.nats.URL != "":
		return natsconn.Options{}, usagef("--installation and --nats-url each say where the log is: give one of them")
	case f.installation != "":
		return a.findInstallation(ctx, f)
	case a.namesNATS():
		return a.givenOptions(), nil
	}
	nearby, nearbyErr := a.findRun()
	if nearby.URL == "" && nearbyErr == nil {
		nearby = a.givenOptions()
		nearbyErr = a.lookForLog(ctx, nearby, len(f.clusters) > 0)
	}
	if _, err := a.kubeConfig(); nearbyErr == nil || err != nil {
		if nearby.URL == "" {
			return nearby, nearbyErr
		}
		return nearby, nil
	}
	installed, err := a.findInstallation(ctx, f)
	switch {
	case err == nil:
		return installed, nil
	case errors.Is(nearbyErr, history.ErrNoLog):
		// That server may still have what the command needs, such as a replicator's status.
		fmt.Fprintf(a.stderr, "decklog: %s. Trying NATS at %s\n", render.Safe(err.Error()), nearby.Address())
		return nearby, nil
	}
	return nearby, fmt.Errorf("%w. Nor was a log found on this machine: %w", err, nearbyErr)
}

// lookForLog returns why a server is not the one to read.
func (a *app) lookForLog(ctx context.Context, options natsconn.Options, anyCluster bool) error {
	js, err := a.dial(options)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	if _, err = (history.Stream{JetStream: js, Cluster: a.cluster}).Info(ctx); errors.Is(err, history.ErrDenied) {
		return nil
	}
	if errors.Is(err, history.ErrNoLog) && anyCluster {
		if names, _ := clusters.List(ctx, js); len(names) > 0 {
			return nil
		}
	}
	return err
}

// findInstallation also sets the cluster's name, and narrows f if the user may read only one namespace.
func (a *app) findInstallation(ctx context.Context, f *readFlags) (options natsconn.Options, err error) {
	config, err := a.kubeConfig()
	if err != nil {
		return options, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("kube context %q: %w", a.kubeSource().Context, err)
		}
	}()
	search := installation.Search{Place: f.installation}
	search.ContextNamespace, _, _ = a.kubeLoader().Namespace() // The same kubeconfig has just been read.
	if a.clusterNamed {
		search.Cluster = a.cluster
	}
	found, err := installation.Find(ctx, config, search)
	if err != nil {
		return options, err
	}
	if a.clusterNamed && a.cluster != found.Cluster {
		return options, fmt.Errorf("%s keeps the log of cluster %q, not of %q: leave out --cluster-name, or give another --context",
			found, found.Cluster, a.cluster)
	}
	var namespaces []string
	switch named := strings.TrimSpace(f.namespace); {
	case f.allNamespaces:
	case named != "":
		namespaces = []string{named}
	default:
		namespaces = append([]string{search.ContextNamespace}, found.Readers...)
	}
	login, err := found.Login(ctx, namespaces)
	if err != nil {
		return options, err
	}
	a.cluster, a.clusterNamed = found.Cluster, true
	if login.Namespace != "" {
		if f.namespace == "" {
			fmt.Fprintf(a.stderr, "decklog: reading namespace %s, as you may not read the whole log\n", login.Namespace)
		}
		f.namespace, f.consumerName = login.Namespace, login.User
	}
	options = found.Connection(login)
	options.Name, options.CAFile, options.CertFile, options.KeyFile = a.nats.Name, a.nats.CAFile, a.nats.CertFile, a.nats.KeyFile
	return options, nil
}
