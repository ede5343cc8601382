// Package kube reads from the API server, with GET requests only and no object cache.
// Lists and watches are raw JSON, for speed. The rest goes through client-go's clients.
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

const (
	pageSize = "500"
	// pageTimeout is above the API server's own limit of a minute, and catches a hung connection.
	pageTimeout = 90 * time.Second
	// getTimeout is for requests with a small answer.
	getTimeout = 15 * time.Second

	acceptJSON         = "application/json"
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Client reads from one API server. Its clients share their connections.
type Client struct {
	rest      *rest.RESTClient
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient
	host      string
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	// A timeout would cut watches, and unzipping costs more than the rest of a list.
	config.Timeout, config.DisableCompression = 0, true
	// Watching every kind includes the deprecated ones.
	config.WarningHandler = rest.NoWarnings{}
	// Unless the caller has set a limit, client-go would allow five requests a second.
	config.QPS = cmp.Or(config.QPS, -1)
	limitReadAhead(config)
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	c := &Client{rest: client, dynamic: dynamic.New(client), host: config.Host}
	withTimeout := &http.Client{Transport: client.Client.Transport, Timeout: getTimeout}
	c.metadata, err = metadata.NewForConfigAndClient(config, withTimeout)
	if err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, withTimeout)
	return c, err
}

// Target is a set of objects.
type Target struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for the whole cluster, and [subjects.ClusterScope] for a kind that has no namespaces.
	Namespace     string
	FieldSelector string
	// MetadataOnly asks the server to leave out all but metadata.
	MetadataOnly bool
	// Exact, if set, is the resourceVersion at which to list.
	Exact string
}

// Place returns the identity of one of the target's objects as the log files it.
func (t Target) Place(id manifest.Identity) manifest.Identity {
	if t.Namespace == subjects.ClusterScope {
		id.Namespace = subjects.ClusterScope
	}
	return id
}

func (c *Client) request(t Target, metadataType string) *rest.Request {
	path := []string{"/apis", t.Resource.Group, t.Resource.Version}
	if t.Resource.Group == "" {
		path = []string{"/api", t.Resource.Version}
	}
	if subjects.KubernetesNamespace(t.Namespace) != "" {
		path = append(path, "namespaces", t.Namespace)
	}
	request := c.rest.Get().AbsPath(append(path, t.Resource.Resource)...).SetHeader("Accept", acceptJSON)
	if t.MetadataOnly {
		request.SetHeader("Accept", metadataType)
	}
	if t.Exact != "" {
		request.Param("resourceVersion", t.Exact).Param("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
	}
	if t.FieldSelector != "" {
		request.Param("fieldSelector", t.FieldSelector)
	}
	return request
}

// List calls visit with each object, and returns the list's resourceVersion. An
// item is valid only during its call, and built-in kinds lack apiVersion and
// kind in it. The list is complete only if the error is nil.
func (c *Client) List(ctx context.Context, t Target, visit func(item []byte) error) (version string, err error) {
	var page manifest.ListMeta
	for {
		request := c.request(t, acceptMetadataList).Param("limit", pageSize)
		t.Exact = "" // The token for the next page has it.
		if page.Continue != "" {
			request.Param("continue", page.Continue)
		}
		if page, err = c.page(ctx, request, visit); err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
	}
}

// Version returns the present resourceVersion of the target's kind.
func (c *Client) Version(ctx context.Context, t Target) (string, error) {
	t.MetadataOnly = true
	page, err := c.page(ctx, c.request(t, acceptMetadataList).Param("limit", "1"), func([]byte) error { return nil })
	return page.ResourceVersion, err
}

func (c *Client) page(ctx context.Context, request *rest.Request, visit func([]byte) error) (manifest.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err := request.Stream(ctx)
	if err != nil {
		return manifest.ListMeta{}, c.explain(err)
	}
	defer body.Close()
	page, err := manifest.ReadList(body, visit)
	if err == nil {
		// Reading to the end lets the connection be used again.
		_, _ = io.Copy(io.Discard, body)
	}
	return page, err
}

// Namespace returns the manifest of one namespace. A Role in it can grant that.
func (c *Client) Namespace(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	found, err := c.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, c.explain(err)
	}
	return json.Marshal(found.Object)
}

// Exists reports whether a kind without namespaces has an object of that name. It needs only the right to list.
func (c *Client) Exists(ctx context.Context, resource schema.GroupVersionResource, name string) (bool, error) {
	found, err := c.metadata.Resource(resource).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	return err == nil && len(found.Items) > 0, c.explain(err)
}

// Discover returns the API groups and the resources of their versions. A version whose
// server does not answer is in failed, and does not fail the rest.
func (c *Client) Discover(ctx context.Context) (
	groups []*metav1.APIGroup, resources []*metav1.APIResourceList, failed map[schema.GroupVersion]error, err error,
) {
	groups, resources, err = discovery.ServerGroupsAndResourcesWithContext(ctx, c.discovery)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	// client-go passes over a 404 for the core group, whose kinds would then seem to be removed.
	hasCore := slices.ContainsFunc(resources, func(list *metav1.APIResourceList) bool {
		return list.GroupVersion == "v1" && len(list.APIResources) > 0
	})
	switch {
	case (err == nil || partial) && (hasCore || failed[schema.GroupVersion{Version: "v1"}] != nil):
		return groups, resources, failed, ctx.Err()
	case err == nil, partial, errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		err = fmt.Errorf("%s/api is not a Kubernetes API: check --kubeconfig and --context", c.host)
	case errors.As(err, new(*apierrors.StatusError)):
		// The discovery client drops the server's message, which says who was refused.
		err = cmp.Or(c.rest.Get().AbsPath("/api").Timeout(getTimeout).Do(ctx).Error(), err)
	}
	return nil, nil, nil, c.explain(err)
}

// explain adds the remedy to an error from the API server.
func (c *Client) explain(err error) error {
	transport, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; grant list and watch on it, or leave it out with --exclude or --namespaces", err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s refused the credentials: %w; log in again, or check --kubeconfig", c.host, err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the API server at %s is not trusted: %w; check the CA in the kubeconfig", c.host, err)
	case unreachable:
		return unreachableError{host: c.host, cause: transport.Err}
	}
	return err
}

type unreachableError struct {
	host  string
	cause error
}

func (e unreachableError) Error() string {
	return fmt.Sprintf("cannot reach the API server at %s: %v; check that it is up, and --kubeconfig and --context", e.host, e.cause)
}

func (e unreachableError) Unwrap() error { return e.cause }

// IsUnreachable reports a failure of the API server as a whole, not of one kind.
func IsUnreachable(err error) bool {
	return errors.As(err, new(unreachableError)) || apierrors.IsUnauthorized(err)
}

// IsExpired reports a 410: the server no longer has the history that was asked for.
func IsExpired(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code == http.StatusGone
}

// CacheStart returns the oldest version from which a watch can resume, if a watch cache has named it in an error.
// Nothing promises this wording, but without it healing only takes longer.
func CacheStart(err error) string {
	if match := tooOld.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

var tooOld = regexp.MustCompile(`too old resource version: \d+ \((\d+)\)`)
