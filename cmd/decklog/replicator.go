package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/replicator"
)

// replicationFlags are shared by replicator, plan and run.
type replicationFlags struct {
	rules                replicator.Rules
	kubedSourceNamespace string
	contextsFile         string
	sweepInterval        time.Duration
}

func (a *app) replicatorCommand() *cobra.Command {
	var (
		replication replicationFlags
		listen      string
	)
	command := &cobra.Command{
		Use:     "replicator",
		GroupID: groupServices,
		Short:   "Copy Secrets and ConfigMaps across namespaces, and restore the copies",
		Long: `Keeps copies of each Secret and ConfigMap that is annotated with
decklog.io/replicate-to, decklog.io/replicate-to-matching or kubed's annotations,
and fills each that has decklog.io/pull-from.
It follows the sync feed, so a collector must run too. Start as many as you like.`,
		Example: "  decklog replicator --nats-url nats://nats:4222 --source-namespaces cert-manager,platform",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.runsUntilStopped()
			// GOGC stays as it is. The heap is a few MiB, and halving its growth would slow a wide fan-out.
			unmapIdleCode()
			go fitProcessors(command.Context())
			config, err := a.replicatorConfig(&replication)
			if err != nil {
				return err
			}
			js, err := a.keepNATS()
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			metrics := probes.NewRegistry()
			config.JetStream, config.Metrics = js, metrics
			service, err := replicator.New(config)
			if err != nil {
				return err
			}
			return a.runServices(command.Context(), listen, metrics, service)
		},
	}
	replication.addServiceFlags(command.Flags())
	addListenFlag(command.Flags(), &listen)
	return command
}

func (f *replicationFlags) addRuleFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.rules.SourceNamespaces, "source-namespaces", nil,
		"`globs` of the only namespaces where sources may live; these also reach protected namespaces (default any)")
	flags.StringSliceVar(&f.rules.ProtectedNamespaces, "protected-namespaces", nil,
		"`globs` of namespaces that receive only from those named in --source-namespaces or their accept-from (default kube-system, argocd, "+
			"flux-system and decklog's own)")
	flags.BoolVar(&f.rules.RequireConsent, "require-consent", false, "copy only into namespaces that have decklog.io/accept-from")
	flags.StringVar(&f.rules.DeletionPolicy, "deletion-policy", "Delete",
		"Delete or Retain the copies of a deleted source that states no policy")
	flags.StringSliceVar(&f.rules.StripMetadata, "strip-metadata", nil,
		"more label and annotation `keys` that copies do not take; a final * makes a prefix")
	flags.StringSliceVar(&f.rules.Dialects, "dialects", nil, "also obey the annotations of these `tools`, once stopped: reflector, mittwald")
	flags.StringVar(&f.rules.KubedClusterName, "kubed-cluster-name", "", "what kubed was given as --cluster-name")
	flags.StringVar(&f.kubedSourceNamespace, "config-source-namespace", "", "kubed's name for one of --source-namespaces")
	flags.StringVar(&f.contextsFile, "kubeconfig-file", "", "kubeconfig with the contexts that kubed.appscode.com/sync-contexts may name")
}

func (f *replicationFlags) addServiceFlags(flags *pflag.FlagSet) {
	f.addRuleFlags(flags)
	flags.Func("sweep-interval", "`duration` between looks at every source and at copies in other clusters (default 10m)",
		func(text string) (err error) {
			if f.sweepInterval, err = units.ParseDuration(text); err == nil && f.sweepInterval < time.Second {
				return fmt.Errorf("give at least %s", time.Second)
			}
			return err
		})
}

// config checks the flags, and fills in all that needs no cluster.
func (f *replicationFlags) config(log zerolog.Logger) (replicator.Config, error) {
	rules := f.rules
	if f.kubedSourceNamespace != "" {
		rules.SourceNamespaces = append(slices.Clone(rules.SourceNamespaces), f.kubedSourceNamespace)
	}
	if rules.ProtectedNamespaces == nil {
		rules.ProtectedNamespaces = replicator.DefaultRules().ProtectedNamespaces
	}
	if err := rules.Validate(); err != nil {
		return replicator.Config{}, usageError{err}
	}
	contexts, err := loadContexts(f.contextsFile, log)
	return replicator.Config{Rules: rules, Contexts: contexts, SweepInterval: f.sweepInterval, Log: log}, err
}

func (a *app) replicatorConfig(f *replicationFlags) (replicator.Config, error) {
	config, err := f.config(a.log)
	if err != nil {
		return config, err
	}
	config.Cluster = a.cluster
	config.Kube, err = a.kubeConfig()
	return config, err
}

func loadContexts(path string, log zerolog.Logger) (map[string]replicator.Context, error) {
	if path == "" {
		return nil, nil
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig-file cannot be read: %w", err)
	}
	contexts := map[string]replicator.Context{}
	for name, context := range file.Contexts {
		config, err := clientcmd.NewNonInteractiveClientConfig(*file, name, new(clientcmd.ConfigOverrides), nil).ClientConfig()
		if err == nil {
			_, err = rest.HTTPClientFor(config)
		}
		if err != nil {
			// One broken context must not hold up the others.
			log.Warn().Err(err).Str("context", name).Msg("left out a context of --kubeconfig-file that cannot be used")
			continue
		}
		config.UserAgent = "decklog/" + version()
		contexts[name] = replicator.Context{Kube: config, Namespace: context.Namespace}
	}
	return contexts, nil
}
