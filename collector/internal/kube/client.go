// Package kube lists and watches any kind as raw JSON, with no object cache.
// It makes GET requests only.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/manifest"
)

const (
	pageSize = "500"
	// pageTimeout is above the API server's own limit of a minute, and catches a hung connection.
	pageTimeout = 90 * time.Second

	acceptJSON         = "application/json"
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Client reads from one API server.
type Client struct {
	rest rest.Interface
	host string
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	// A timeout would cut watches, and unzipping costs more than the rest of a list.
	config.Timeout, config.DisableCompression = 0, true
	// Watching every kind includes the deprecated ones.
	config.WarningHandler = rest.NoWarnings{}
	limitReadAhead(config)
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &Client{rest: client, host: config.Host}, nil
}

// Target is a set of objects.
type Target struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for the whole cluster.
	Namespace     string
	FieldSelector string
	// MetadataOnly asks the server to leave out all but metadata.
	MetadataOnly bool
}

func (c *Client) request(t Target, metadataType string) *rest.Request {
	path := []string{"/apis", t.Resource.Group, t.Resource.Version}
	if t.Resource.Group == "" {
		path = []string{"/api", t.Resource.Version}
	}
	if t.Namespace != "" {
		path = append(path, "namespaces", t.Namespace)
	}
	request := c.rest.Get().AbsPath(append(path, t.Resource.Resource)...).SetHeader("Accept", acceptJSON)
	if t.MetadataOnly {
		request.SetHeader("Accept", metadataType)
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
	return c.get(ctx, "/api/v1/namespaces/"+name, acceptJSON)
}

func (c *Client) get(ctx context.Context, path, accept string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	result := c.rest.Get().AbsPath(path).SetHeader("Accept", accept).Do(ctx)
	body, _ := result.Raw()
	return body, c.explain(result.Error())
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
