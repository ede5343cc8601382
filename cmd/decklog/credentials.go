package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/decklog/decklog/internal/cli/credentials"
)

// credentialFlags say what a Secret is to hold.
type credentialFlags struct {
	namespace, webhook string
	key                bool
	passwords, hosts   []string
	shared             map[string]string
	wait               time.Duration
}

func (a *app) credentialsCommand() *cobra.Command {
	var wanted credentialFlags
	command := &cobra.Command{
		Use:     "credentials SECRET -n NAMESPACE",
		GroupID: groupAdmin,
		Short:   "Make the key, passwords or certificate that a Secret lacks",
		Long: `Creates a Secret, or adds the entries that it lacks. It never changes or prints a
value there, so it is safe to repeat. The Helm chart runs it as a Job.`,
		Example: "  decklog credentials decklog-credentials -n decklog --key --passwords admin,collector",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			makers, err := wanted.makers()
			if err != nil {
				return err
			}
			config, err := a.kubeConfig()
			if err != nil {
				return err
			}
			config.Timeout = 30 * time.Second
			client, err := dynamic.NewForConfig(config)
			if err != nil {
				return err
			}
			ctx := command.Context()
			return a.retryFor(ctx, wanted.wait, func() error {
				outcome, err := credentials.Ensure(ctx, client, wanted.namespace, args[0], makers...)
				if err != nil {
					return err
				}
				a.reportSecret(wanted.namespace, args[0], outcome)
				for _, user := range slices.Sorted(maps.Keys(wanted.shared)) {
					name := wanted.shared[user]
					login, err := credentials.Ensure(ctx, client, wanted.namespace, name, credentials.Login(user, outcome.Entries[user]))
					if err != nil {
						return err
					}
					a.reportSecret(wanted.namespace, name, login)
				}
				if wanted.webhook == "" {
					return nil
				}
				return credentials.Trust(ctx, client, wanted.webhook, outcome.Entries[corev1.TLSCertKey])
			})
		},
	}
	flags := command.Flags()
	flags.StringVarP(&wanted.namespace, "namespace", "n", "", "the Secret's namespace")
	flags.BoolVar(&wanted.key, "key", false, "make "+credentials.KeyEntry+" and its public half, as keygen does")
	flags.StringSliceVar(&wanted.passwords, "passwords", nil, "`names` of entries to fill with random passwords")
	flags.StringSliceVar(&wanted.hosts, "tls-hosts", nil, "make a self-signed tls.crt and tls.key for these DNS `names` and IP addresses")
	flags.StringVar(&wanted.webhook, "webhook", "", "`name` of decklog's ValidatingWebhookConfiguration, to make it trust that certificate")
	flags.StringToStringVar(&wanted.shared, "share", nil, "keep a copy of a login in a Secret of its own, given as `LOGIN=SECRET`")
	addWaitFlag(flags, &wanted.wait)
	cobra.CheckErr(command.MarkFlagRequired("namespace"))
	command.MarkFlagsOneRequired("key", "passwords", "tls-hosts", "share")
	return command
}

func (a *app) reportSecret(namespace, name string, outcome credentials.Outcome) {
	if len(outcome.Added) == 0 {
		fmt.Fprintf(a.stdout, "%s/%s lacks nothing\n", namespace, name)
	} else {
		fmt.Fprintf(a.stdout, "%s/%s: added %s\n", namespace, name, strings.Join(outcome.Added, ", "))
	}
}

func (f credentialFlags) makers() ([]credentials.Maker, error) {
	var makers []credentials.Maker
	if f.key {
		makers = append(makers, credentials.Key)
	}
	if len(f.hosts) > 0 {
		makers = append(makers, credentials.Certificate(f.hosts))
	} else if f.webhook != "" {
		return nil, usagef("--webhook needs a certificate: add --tls-hosts SERVICE.NAMESPACE.svc")
	}
	for _, name := range f.passwords {
		if name = strings.TrimSpace(name); len(validation.IsConfigMapKey(name)) > 0 {
			return nil, usagef("--passwords: %q cannot name a Secret's entry: use letters, digits, '-', '_' and '.'", name)
		}
		makers = append(makers, credentials.Password(name))
	}
	return makers, nil
}
