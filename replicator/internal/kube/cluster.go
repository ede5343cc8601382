// Package kube reads and writes Secrets, ConfigMaps, Namespaces and Events. It caches nothing.
package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// requestTimeout outlasts an admission webhook's default of ten seconds, so that its failure is what gets reported.
const requestTimeout = 20 * time.Second

// Cluster is one API server.
type Cluster struct{ client *rest.RESTClient }

// New makes a client. It sends no request.
func New(config *rest.Config) (*Cluster, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, serializer.NewCodecFactory(scheme).WithoutConversion()
	// A warning, like an error, can quote the object.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return &Cluster{client: client}, nil
}

func (c *Cluster) request(verb, resource, namespace string) *rest.Request {
	return c.client.Verb(verb).NamespaceIfScoped(namespace, namespace != "").Resource(resource)
}

func send(ctx context.Context, request *rest.Request) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request.Do(ctx).Get()
}

// Get returns nil if there is no such object.
func (c *Cluster) Get(ctx context.Context, ref plan.Ref) (*plan.Object, error) {
	answer, err := send(ctx, c.request("GET", string(ref.Kind), ref.Namespace).Name(ref.Name))
	if isAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return FromAPI(answer)
}

// isAbsent tells the API server's own "not found" from a 404 of some proxy on the way.
func isAbsent(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// Query selects objects of one kind. Empty fields select all.
type Query struct {
	Kind                   feed.Kind
	Namespace, Name, Label string
	// PageSize bounds how many are in memory at once.
	PageSize int
}

// Each calls visit for every object that query selects.
func (c *Cluster) Each(ctx context.Context, query Query, visit func(*plan.Object)) error {
	return c.list(ctx, query, func(item runtime.Object) error {
		object, err := FromAPI(item)
		if err == nil {
			visit(object)
		}
		return err
	})
}

func (c *Cluster) list(ctx context.Context, query Query, visit func(runtime.Object) error) error {
	options := metav1.ListOptions{LabelSelector: query.Label, Limit: int64(query.PageSize)}
	if query.Name != "" {
		options.FieldSelector = "metadata.name=" + query.Name
	}
	for {
		page, err := send(ctx, c.request("GET", string(query.Kind), query.Namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion))
		if err != nil {
			return err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return err
		}
		if err := meta.EachListItemWithAlloc(page, visit); err != nil || list.GetContinue() == "" {
			return err
		}
		options.Continue = list.GetContinue()
	}
}

// Write creates an object, or updates it on condition that its uid and
// resourceVersion still hold. It returns the new resourceVersion.
func (c *Cluster) Write(ctx context.Context, object *plan.Object) (string, error) {
	request := c.request("POST", string(object.Kind), object.Namespace)
	if object.UID != "" {
		request = c.request("PUT", string(object.Kind), object.Namespace).Name(object.Name)
	}
	answer, err := send(ctx, request.Param("fieldManager", object.Manager).Body(toAPI(object)))
	if err != nil {
		return "", writeError(object, err)
	}
	return meta.NewAccessor().ResourceVersion(answer)
}

// Delete deletes an object on condition that its uid and resourceVersion still hold.
func (c *Cluster) Delete(ctx context.Context, object *plan.Object) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(types.UID(object.UID)), ResourceVersion: &object.ResourceVersion}}
	_, err := send(ctx, c.request("DELETE", string(object.Kind), object.Namespace).Name(object.Name).Body(options))
	return writeError(object, err)
}

func writeError(object *plan.Object, err error) error {
	if object.Kind == feed.Secrets {
		return WithholdValues(err)
	}
	return err
}

// Namespace reports whether a namespace exists, and returns it.
func (c *Cluster) Namespace(ctx context.Context, name string) (policy.Namespace, bool, error) {
	namespace, err := c.namespace(ctx, name)
	if isAbsent(err) {
		return policy.Namespace{}, false, nil
	}
	if err != nil {
		return policy.Namespace{}, false, err
	}
	return namespaceFromAPI(namespace), true, nil
}

func (c *Cluster) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := new(corev1.Namespace)
	return namespace, c.request("GET", "namespaces", "").Name(name).Do(ctx).Into(namespace)
}

// Namespaces lists them all.
func (c *Cluster) Namespaces(ctx context.Context) (map[string]policy.Namespace, error) {
	all := map[string]policy.Namespace{}
	return all, c.list(ctx, Query{Kind: feed.Namespaces, PageSize: 500}, func(item runtime.Object) error {
		namespace, ok := item.(*corev1.Namespace)
		if !ok {
			return fmt.Errorf("the API server listed a %T among the namespaces", item)
		}
		all[namespace.Name] = namespaceFromAPI(namespace)
		return nil
	})
}

// Identity returns what tells this cluster from all others: the uid of kube-system.
func (c *Cluster) Identity(ctx context.Context) (string, error) {
	namespace, err := c.namespace(ctx, metav1.NamespaceSystem)
	return string(namespace.UID), err
}
