// Package apiclient makes all of the replicator's requests to an API server. It caches nothing.
package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// requestTimeout outlasts an admission webhook's default of ten seconds, so that its failure is what gets reported.
const requestTimeout = 20 * time.Second

// Cluster is one API server. Its clients share their connections.
type Cluster struct {
	// protobuf carries the values of Secrets and ConfigMaps. The dynamic client's JSON cannot carry
	// every ConfigMap: it replaces bytes that are not UTF-8, and its escapes can exceed the request limit.
	protobuf *rest.RESTClient
	dynamic  dynamic.Interface
	metadata metadata.Interface
}

// New makes a client. It sends no request.
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, scheme.Codecs.WithoutConversion()
	// A warning, like an error, can quote the object.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	// Compressing the list of namespaces would delay every wide fan-out.
	config.DisableCompression = true
	connections, err := rest.HTTPClientFor(config)
	c := new(Cluster)
	if err == nil {
		c.protobuf, err = rest.RESTClientForConfigAndClient(config, connections)
	}
	if err == nil {
		c.dynamic, err = dynamic.NewForConfigAndClient(config, connections)
	}
	if err == nil {
		c.metadata, err = metadata.NewForConfigAndClient(config, connections)
	}
	if err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	return c, nil
}

func (c *Cluster) request(verb string, kind feed.Kind, namespace string) *rest.Request {
	return c.protobuf.Verb(verb).NamespaceIfScoped(namespace, namespace != "").Resource(string(kind))
}

func send(ctx context.Context, request *rest.Request) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := request.Do(ctx).Get()
	return answer, withholdBody(err)
}

// Get returns nil if there is no such object.
func (c *Cluster) Get(ctx context.Context, ref plan.Ref) (*plan.Object, error) {
	answer, err := send(ctx, c.request("GET", ref.Kind, ref.Namespace).Name(ref.Name))
	if err != nil {
		return nil, IgnoreAbsent(err)
	}
	return FromAPI(answer)
}

// Secret returns nil if there is no such Secret.
func (c *Cluster) Secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret, err := asSecret(send(ctx, c.request("GET", feed.Secrets, namespace).Name(name)))
	return secret, IgnoreAbsent(err)
}

func asSecret(answer runtime.Object, err error) (*corev1.Secret, error) {
	secret, ok := answer.(*corev1.Secret)
	if err == nil && !ok {
		return nil, fmt.Errorf("expected a Secret, and got a %T", answer)
	}
	return secret, err
}

// SecretMetadata reads no values. It returns nil if there is no such Secret.
func (c *Cluster) SecretMetadata(ctx context.Context, namespace, name string) (*metav1.ObjectMeta, error) {
	found, err := c.getMetadata(ctx, feed.Secrets, namespace, name)
	return found, IgnoreAbsent(err)
}

func (c *Cluster) getMetadata(ctx context.Context, kind feed.Kind, namespace, name string) (*metav1.ObjectMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	objects := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource(string(kind))).Namespace(namespace)
	found, err := objects.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, withholdBody(err)
	}
	return &found.ObjectMeta, nil
}

// IsAbsent tells the API server's own "not found" from a 404 of some proxy on the way, and from one
// for a path that is not served, whose details name no object.
func IsAbsent(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		(status.ErrStatus.Details == nil || status.ErrStatus.Details.Name != "")
}

// IgnoreAbsent returns nil if [IsAbsent], and otherwise err.
func IgnoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}

// Query selects objects of one kind. Empty fields select all.
type Query struct {
	Kind                   feed.Kind
	Namespace, Name, Label string
	// PageSize bounds memory, which holds two pages at most.
	PageSize int
}

// Each calls visit for every object that query selects.
func (c *Cluster) Each(ctx context.Context, query Query, visit func(*plan.Object)) error {
	options := metav1.ListOptions{LabelSelector: query.Label}
	if query.Name != "" {
		options.FieldSelector = "metadata.name=" + query.Name
	}
	pages := pager.ListPager{PageSize: int64(query.PageSize)}
	pages.PageFn = func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		return send(ctx, c.request("GET", query.Kind, query.Namespace).VersionedParams(&page, scheme.ParameterCodec))
	}
	return pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		object, err := FromAPI(item)
		if err == nil {
			visit(object)
		}
		return err
	})
}

// Write creates an object, or updates it on condition that its uid and
// resourceVersion still hold. It returns the new resourceVersion.
func (c *Cluster) Write(ctx context.Context, object *plan.Object) (string, error) {
	answer, err := c.write(ctx, object.Ref, object.UID != "", object.Manager, toAPI(object))
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(answer)
}

// WriteSecret is [Cluster.Write] for a Secret in the API's own form. It returns what was stored.
func (c *Cluster) WriteSecret(ctx context.Context, secret *corev1.Secret, manager string) (*corev1.Secret, error) {
	ref := plan.Ref{Kind: feed.Secrets, Namespace: secret.Namespace, Name: secret.Name}
	return asSecret(c.write(ctx, ref, secret.UID != "", manager, secret))
}

func (c *Cluster) write(ctx context.Context, ref plan.Ref, exists bool, manager string, body runtime.Object) (runtime.Object, error) {
	request := c.request("POST", ref.Kind, ref.Namespace)
	if exists {
		request = c.request("PUT", ref.Kind, ref.Namespace).Name(ref.Name)
	}
	answer, err := send(ctx, request.Param("fieldManager", manager).Body(body))
	return answer, writeError(ref.Kind, err)
}

// Delete deletes an object on condition that its uid and resourceVersion still hold.
func (c *Cluster) Delete(ctx context.Context, object *plan.Object) error {
	conditions := &metav1.Preconditions{UID: new(types.UID(object.UID)), ResourceVersion: &object.ResourceVersion}
	request := c.request("DELETE", object.Kind, object.Namespace).Name(object.Name)
	_, err := send(ctx, request.Body(&metav1.DeleteOptions{Preconditions: conditions}))
	return writeError(object.Kind, err)
}

func writeError(kind feed.Kind, err error) error {
	if kind == feed.Secrets {
		return WithholdValues(err)
	}
	return err
}

// Namespace reports whether a namespace exists, and returns it.
func (c *Cluster) Namespace(ctx context.Context, name string) (policy.Namespace, bool, error) {
	found, err := c.getMetadata(ctx, feed.Namespaces, "", name)
	if err != nil {
		return policy.Namespace{}, false, IgnoreAbsent(err)
	}
	return namespaceFromAPI(found), true, nil
}

// Namespaces lists them all.
func (c *Cluster) Namespaces(ctx context.Context) (map[string]policy.Namespace, error) {
	all := map[string]policy.Namespace{}
	return all, c.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", func(found *metav1.ObjectMeta) {
		all[found.Name] = namespaceFromAPI(found)
	})
}

// MittwaldSources returns those of a kind and name in all namespaces, without their values.
func (c *Cluster) MittwaldSources(ctx context.Context, ref plan.Ref) (all []*plan.Object, err error) {
	resource := corev1.SchemeGroupVersion.WithResource(string(ref.Kind))
	err = c.EachMetadata(ctx, resource, "metadata.name="+ref.Name, func(found *metav1.ObjectMeta) {
		if policy.AsksMittwaldToPush(found.Annotations) {
			all = append(all, fromMetadata(ref.Kind, *found, nil))
		}
	})
	return all, err
}

// EachMetadata calls visit for the objects of a resource in all namespaces. The field selector may be empty.
func (c *Cluster) EachMetadata(ctx context.Context, of schema.GroupVersionResource, fields string, visit func(*metav1.ObjectMeta)) error {
	pages := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return c.metadata.Resource(of).List(ctx, page)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error {
		visit(&item.(*metav1.PartialObjectMetadata).ObjectMeta)
		return nil
	})
}

// Identity returns what tells this cluster from all others: the uid of kube-system.
func (c *Cluster) Identity(ctx context.Context) (string, error) {
	found, err := c.getMetadata(ctx, feed.Namespaces, "", metav1.NamespaceSystem)
	if err != nil {
		return "", err
	}
	return string(found.UID), nil
}

var generators = schema.GroupVersionResource{Group: "decklog.io", Version: "v1alpha1", Resource: string(feed.Generators)}

// ErrNoDefinition means that the SecretGenerator CRD is not installed.
var ErrNoDefinition = errors.New("the SecretGenerator CRD is not installed")

// Generators lists those of a namespace, or of the cluster if it is empty. A limit of 0 means all.
func (c *Cluster) Generators(ctx context.Context, namespace string, limit int64) ([]*v1alpha1.SecretGenerator, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := c.dynamic.Resource(generators).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: limit})
	// Without the CRD, the API server answers with a bare 404, just as a proxy might.
	if apierrors.IsNotFound(err) && c.lacksGroup(ctx, generators.Group) {
		return nil, ErrNoDefinition
	}
	if err != nil {
		return nil, withholdBody(err)
	}
	var list struct {
		Items []*v1alpha1.SecretGenerator `json:"items"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(found.UnstructuredContent(), &list)
	return list.Items, err
}

// lacksGroup reports whether the API server lists its groups, and this one is not among them.
func (c *Cluster) lacksGroup(ctx context.Context, name string) bool {
	var list metav1.APIGroupList
	err := c.protobuf.Get().AbsPath("/apis").Do(ctx).Into(&list)
	return err == nil && len(list.Groups) > 0 && !slices.ContainsFunc(list.Groups, func(g metav1.APIGroup) bool { return g.Name == name })
}

// WriteStatus stores a generator's status on condition that its resourceVersion still holds.
func (c *Cluster) WriteStatus(ctx context.Context, g *v1alpha1.SecretGenerator) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(g)
	if err != nil {
		return err
	}
	options := metav1.UpdateOptions{FieldManager: feed.GeneratorManager}
	_, err = c.dynamic.Resource(generators).Namespace(g.Namespace).UpdateStatus(ctx, &unstructured.Unstructured{Object: content}, options)
	return withholdBody(err)
}

// PutEvent creates an Event, or brings the one of that name up to date.
func (c *Cluster) PutEvent(ctx context.Context, event *corev1.Event) error {
	_, err := send(ctx, c.protobuf.Post().Namespace(event.Namespace).Resource("events").Body(event))
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := json.Marshal(struct {
		Message       string      `json:"message"`
		Count         int32       `json:"count"`
		LastTimestamp metav1.Time `json:"lastTimestamp"`
	}{event.Message, event.Count, event.LastTimestamp})
	if err != nil {
		return err
	}
	_, err = send(ctx, c.protobuf.Patch(types.MergePatchType).Namespace(event.Namespace).Resource("events").Name(event.Name).Body(patch))
	return err
}
