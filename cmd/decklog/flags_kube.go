package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decklog/decklog/internal/cli/local"
)

func (a *app) addKubeFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, ~/.kube/config, then in-cluster)")
	flags.StringVar(&a.context, "context", "", "kubeconfig context (default the current one)")
}

// kubeLoader reads the kubeconfig as kubectl does.
func (a *app) kubeLoader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.kubeconfig
	// Migration would write to the user's ~/.kube.
	rules.MigrationRules = nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.context})
}

// kubeConfig returns a client configuration without client-go's limit of five
// requests a second: services bound their own concurrency.
func (a *app) kubeConfig() (*rest.Config, error) {
	config, err := a.kubeLoader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is configured: give --kubeconfig or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w; check --kubeconfig and --context", err)
	}
	config.QPS = -1
	config.UserAgent = "decklog/" + version()
	return config, nil
}

// kubeSource says which cluster the flags point at, as far as the kubeconfig
// can be read: commands that read the log work without one.
func (a *app) kubeSource() local.Source {
	config, _ := a.kubeLoader().RawConfig()
	source := local.Source{Context: cmp.Or(a.context, config.CurrentContext), ClusterName: a.cluster}
	if chosen := config.Contexts[source.Context]; chosen != nil && config.Clusters[chosen.Cluster] != nil {
		source.APIServer = config.Clusters[chosen.Cluster].Server
	}
	return source
}
