// Package installation finds a decklog that the chart has installed in a cluster, takes
// a read-only login from it, and reaches its NATS through the API server.
package installation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const (
	// usualName is the chart's default name, and the namespace that the docs install it in.
	usualName = "decklog"
	// suffix ends the names of the ConfigMap that describes an installation, and of the Role that reads its whole log.
	suffix   = "-reading"
	selector = "app.kubernetes.io/name=decklog,app.kubernetes.io/component=reading"
	patience = 10 * time.Second
)

// Installation is what the chart's ConfigMap says to readers.
type Installation struct {
	Namespace string `json:"-"`
	// Name is the chart's value of that name, with which the names of its objects start.
	Name    string `json:"name"`
	Cluster string `json:"clusterName"`
	// ExternalURL is set if the log is on a NATS server that the chart does not run.
	ExternalURL string `json:"externalURL"`
	// Servers is how many NATS pods there are.
	Servers int  `json:"servers"`
	TLS     bool `json:"tls"`
	// Readers are the namespaces that have a login of their own.
	Readers []string `json:"readers"`
	// Credentials names the Secret from which the logins are copied.
	Credentials string `json:"credentials"`

	config *rest.Config
	client *rest.RESTClient
}

func (i *Installation) String() string { return i.Namespace + "/" + i.Name }

// Search says where to look. Each field may be empty.
type Search struct {
	// Place is NAMESPACE or NAMESPACE/NAME.
	Place string
	// Cluster chooses between several installations.
	Cluster string
	// ContextNamespace is also tried for a user who may not search the whole cluster.
	ContextNamespace string
}

// Find returns the one installation that a search means.
func Find(ctx context.Context, config *rest.Config, search Search) (*Installation, error) {
	client, err := coreClient(config)
	if err != nil {
		return nil, err
	}
	configMaps, err := search.run(ctx, client)
	if err != nil {
		return nil, err
	}
	var found []*Installation
	var choices []string
	for _, configMap := range configMaps {
		i := &Installation{Namespace: configMap.Namespace, config: config, client: client}
		if err := json.Unmarshal([]byte(configMap.Data["installation.json"]), i); err != nil {
			return nil, fmt.Errorf("ConfigMap %s/%s is damaged: %w; run `helm upgrade` again", configMap.Namespace, configMap.Name, err)
		}
		found, choices = append(found, i), append(choices, i.String())
	}
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(i *Installation) bool { return i.Cluster != search.Cluster })
	}
	switch {
	case len(choices) == 0:
		return nil, errors.New("no decklog with an audit log is installed there, or its chart is older than this program; " +
			"run `decklog run` here, or `helm upgrade --install decklog deploy/helm/decklog -n decklog --create-namespace`")
	case len(found) != 1:
		return nil, fmt.Errorf("several are installed: add --installation %s", strings.Join(choices, " or "))
	case found[0].ExternalURL != "":
		return nil, fmt.Errorf("%s keeps its log on a NATS server of yours: give --nats-url %s --cluster-name %s, and a login to it",
			found[0], found[0].ExternalURL, found[0].Cluster)
	}
	return found[0], nil
}

// coreClient spares the program the typed clients of every API group.
func coreClient(config *rest.Config) (*rest.RESTClient, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.Timeout = "/api", &corev1.SchemeGroupVersion, patience
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	return rest.RESTClientFor(config)
}

func (s Search) run(ctx context.Context, client *rest.RESTClient) ([]corev1.ConfigMap, error) {
	namespace, name, named := strings.Cut(s.Place, "/")
	if !named {
		var list corev1.ConfigMapList
		err := client.Get().Resource("configmaps").NamespaceIfScoped(namespace, namespace != "").
			Param("labelSelector", selector).Do(ctx).Into(&list)
		if !apierrors.IsForbidden(err) {
			return list.Items, err
		}
		name = usualName
	}
	// The chart's Roles allow no search, so their holders can only try names.
	guesses := []string{namespace}
	if namespace == "" {
		guesses = []string{s.ContextNamespace, usualName}
	}
	var failure error
	for _, namespace = range guesses {
		var configMap corev1.ConfigMap
		failure = client.Get().Namespace(namespace).Resource("configmaps").Name(name + suffix).Do(ctx).Into(&configMap)
		if failure == nil {
			return []corev1.ConfigMap{configMap}, nil
		}
	}
	switch {
	case apierrors.IsNotFound(failure) && s.Place != "":
		return nil, nil
	case apierrors.IsNotFound(failure):
		return nil, errors.New("you may not search the cluster, and it is not in its usual place: add --installation NAMESPACE[/NAME]")
	}
	guess := Installation{Namespace: namespace, Name: name}
	if failure = guess.explain(failure, ""); apierrors.IsForbidden(failure) && s.Place == "" {
		return nil, fmt.Errorf("%w. If decklog is in another namespace, add --installation NAMESPACE[/NAME]", failure)
	}
	return nil, failure
}

// explain adds to a refusal the command that grants reading one namespace's log, or the whole log.
func (i *Installation) explain(err error, namespace string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	role := strings.TrimSuffix(i.Name+suffix+"-"+namespace, "-")
	return fmt.Errorf("%w; an administrator grants that with `kubectl -n %s create rolebinding NAME --role=%s --user=USER`", err,
		i.Namespace, role)
}

// Login is a read-only login to an installation's NATS.
type Login struct {
	User, Password string
	// Namespace is the only one that it may read, or empty for all.
	Namespace string
}

// Login returns the login for the whole log if the user may have it, and else the first that they may have of some namespaces'.
func (i *Installation) Login(ctx context.Context, namespaces []string) (Login, error) {
	namespaces = slices.DeleteFunc(slices.Clone(namespaces), func(name string) bool { return !slices.Contains(i.Readers, name) })
	namespaces = slices.Compact(namespaces)
	var refusal error
	for _, namespace := range append([]string{""}, namespaces...) {
		name, user := i.Name+"-login", "auditor"
		if namespace != "" {
			name, user = name+"-"+namespace, namespace+"_reader"
		}
		var secret corev1.Secret
		switch err := i.client.Get().Namespace(i.Namespace).Resource("secrets").Name(name).Do(ctx).Into(&secret); {
		case err == nil:
			return Login{User: user, Password: string(secret.Data[corev1.BasicAuthPasswordKey]), Namespace: namespace}, nil
		case apierrors.IsNotFound(err):
			return Login{}, fmt.Errorf("%w; the chart's Job makes it, and so does `decklog credentials %s -n %s --share %s=%s`",
				err, i.Credentials, i.Namespace, user, name)
		case !apierrors.IsForbidden(err):
			return Login{}, err
		case namespace == "" || len(namespaces) == 1:
			// The remedy is the narrowest Role that will do.
			refusal = i.explain(err, namespace)
		}
	}
	return Login{}, refusal
}
