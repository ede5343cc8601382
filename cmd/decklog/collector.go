package main

import (
	"errors"
	"regexp"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/collector"
	"github.com/decklog/decklog/internal/audit/actors"
	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// collectorOptions are the flags that `collector` and `run` share.
type collectorOptions struct {
	collector.Options
	keyFile string
	heal    bool
	hooks   webhookFlags
}

// listItem ends at a comma outside quotes. pflag reads lists as CSV, which refuses data["tls.key"].
var listItem = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^,])+`)

func (o *collectorOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Namespaces, "namespaces", nil, "record just these namespaces, with no annotation and no cluster-wide rights")
	flags.StringVar(&o.NamespaceSelector, "namespace-selector", "", "also record the namespaces that match this label selector")
	flags.BoolVarP(&o.AllNamespaces, "all-namespaces", "A", false, "record every namespace")
	flags.StringSliceVar(&o.Include, "include", nil, "record only these `types`, such as deploy,configmaps,*.cert-manager.io (default all)")
	flags.StringSliceVar(&o.Exclude, "exclude", nil, "do not record these `types`")
	flags.StringSliceVar(&o.ClusterScoped, "cluster-scoped", nil,
		"also record these `types` that have no namespace, such as clusterrolebindings,nodes, or '*' for all")
	flags.BoolVar(&o.Events, "events", false, "record Kubernetes Events too")
	flags.BoolVar(&o.KeepHeartbeats, "keep-heartbeats", false, "record updates that only renew a Lease or show a Node to be alive")
	flags.BoolVar(&o.KeepManagedFields, "keep-managed-fields", false, "keep metadata.managedFields in manifests")
	flags.Func("redact", "digest a field as Secret values are: `TYPE:PATH`, such as configmaps:data.password", func(text string) error {
		o.Redact = append(o.Redact, listItem.FindAllString(text, -1)...)
		return nil
	})
	flags.StringSliceVar(&o.HarmlessAnnotations, "harmless-annotations", nil, "more annotation `keys` whose values stay readable on Secrets and redacted kinds")
	flags.StringVar(&o.keyFile, "key-file", "", "key from 'decklog keygen' that digests Secret values and signs seals")
	flags.DurationVar(&o.WatchSilence, "watch-silence", 0, "how long a watch may say nothing before it is opened again (default 75s)")
	flags.BoolVar(&o.heal, "heal", true, "recover the changes that a watch has forgotten from etcd's history")
	flags.IntVar(&o.HealRate, "heal-rate", 0, "most `requests` a second for recovering them (default 200)")
	o.hooks.add(flags)
}

func (o *collectorOptions) check() error {
	if err := errors.Join(o.Validate(), o.hooks.audit.Check(record.FromAudit), o.hooks.admission.Check(record.FromAdmission)); err != nil {
		return usageError{err}
	}
	return nil
}

// webhookFlags set up the webhooks that learn who made each change.
type webhookFlags struct{ audit, admission actors.Endpoint }

func (w *webhookFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&w.audit.Listen, "audit-listen", "", "address for the API server's audit webhook, at /audit (default none)")
	flags.StringVar(&w.audit.CertFile, "audit-tls-cert", "", "certificate file for --audit-listen; needed off loopback")
	flags.StringVar(&w.audit.KeyFile, "audit-tls-key", "", "key file for --audit-tls-cert")
	flags.StringVar(&w.audit.ClientCAFile, "audit-client-ca", "", "CA file whose client certificates may call /audit")
	flags.StringVar(&w.audit.TokenFile, "audit-token-file", "", "file of bearer tokens, one a line, that may call /audit")
	flags.StringVar(&w.admission.Listen, "admission-listen", "", "address for an admission webhook that allows everything, at /admission (default none)")
	flags.StringVar(&w.admission.CertFile, "admission-tls-cert", "", "certificate file for --admission-listen")
	flags.StringVar(&w.admission.KeyFile, "admission-tls-key", "", "key file for --admission-tls-cert")
	flags.StringVar(&w.admission.ClientCAFile, "admission-client-ca", "", "CA file whose client certificates may call /admission (default anyone may)")
}

func (w *webhookFlags) wanted() bool { return w.audit.Listen != "" || w.admission.Listen != "" }

// collectorServices returns the collector, and its webhooks if any is asked for.
func (a *app) collectorServices(o *collectorOptions, js jetstream.JetStream, metrics prometheus.Registerer) ([]service, error) {
	kube, err := a.kubeConfig()
	if err != nil {
		return nil, err
	}
	o.NoHealing = !o.heal
	recorder, err := collector.New(collector.Config{
		Kube: kube, JetStream: js, Cluster: a.cluster, KeyFile: o.keyFile, Version: version(), Log: a.log, Metrics: metrics, Options: o.Options,
	})
	if err != nil || !o.hooks.wanted() {
		return []service{recorder}, err
	}
	hooks, err := actors.New(actors.Config{
		Audit: o.hooks.audit, Admission: o.hooks.admission, KeepLeases: o.KeepHeartbeats,
		JetStream: js, Log: subjects.Log(a.cluster), Logger: a.log, Metrics: metrics,
	})
	return []service{hooks, recorder}, err
}

func (a *app) collectorCommand() *cobra.Command {
	var options collectorOptions
	var listen string
	var log, syncFeed bool
	command := &cobra.Command{
		Use:     "collector",
		GroupID: groupServices,
		Short:   "Record the changes in opted-in namespaces to NATS JetStream",
		Long: `Watches every kind and records each change in the namespaces that have the
annotation or label watch-namespace=true. It also keeps the replicator's feed.
It never writes to the cluster. Several collectors share the work by themselves.`,
		Example: "  decklog collector --nats-url nats://nats:4222 --key-file decklog.key --listen :8080",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			a.runsUntilStopped()
			if !command.Flags().Changed("sync-feed") {
				syncFeed = len(options.Namespaces) == 0
			}
			options.NoLog, options.NoSyncFeed = !log, !syncFeed
			if err := options.check(); err != nil {
				return err
			}
			if options.hooks.wanted() && !log {
				return usagef("the webhooks store names in the audit log, which --log=false turns off")
			}
			go fitProcessors(command.Context())
			saveMemory(70)
			js, err := a.keepNATS()
			if err != nil {
				return err
			}
			defer js.Conn().Close()
			metrics := probes.NewRegistry()
			services, err := a.collectorServices(&options, js, metrics)
			if err != nil {
				return err
			}
			return a.runServices(command.Context(), listen, metrics, services...)
		},
	}
	flags := command.Flags()
	options.addFlags(flags)
	addListenFlag(flags, &listen)
	flags.BoolVar(&log, "log", true, "keep the audit log")
	flags.BoolVar(&syncFeed, "sync-feed", true, "keep the replicator's feed, which takes cluster-wide rights; off with --namespaces unless given")
	return command
}
