package generator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
	"github.com/decklog/decklog/replicator/internal/kube"
)

const requestTimeout = 30 * time.Second

// errMoved means that an object changed between a read and what depended on it.
var errMoved = errors.New("the Secret or its input keeps changing")

// api makes the generator's requests. Every read is live.
type api struct{ rest rest.Interface }

func newAPI(config *rest.Config) (api, error) {
	config = dynamic.ConfigFor(config)
	// A warning, like an error, can quote the object.
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return api{}, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return api{rest: client}, nil
}

func secretsPath(namespace string) string { return "/api/v1/namespaces/" + namespace + "/secrets" }

func generatorsPath(namespace string) string {
	return "/apis/" + v1alpha1.APIVersion + "/namespaces/" + namespace + "/" + string(feed.Generators)
}

// exchange makes a request, with a JSON body unless body is nil, and decodes the answer.
func exchange[T any](ctx context.Context, request *rest.Request, accept string, body any) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		request.SetHeader("Content-Type", "application/json").Body(encoded)
	}
	result := request.SetHeader("Accept", accept+"application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	raw, _ := result.Raw()
	answer := new(T)
	return answer, json.Unmarshal(raw, answer)
}

// secretMetadata reads no values. It returns nil if there is no such Secret.
func (a api) secretMetadata(ctx context.Context, namespace, name string) (*metav1.ObjectMeta, error) {
	const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,"
	object, err := exchange[metav1.PartialObjectMetadata](ctx, a.rest.Get().AbsPath(secretsPath(namespace), name), metadataOnly, nil)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return &object.ObjectMeta, nil
}

// secret returns nil if there is no such Secret.
func (a api) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret, err := exchange[corev1.Secret](ctx, a.rest.Get().AbsPath(secretsPath(namespace), name), "", nil)
	return secret, ignoreNotFound(err)
}

// writeSecret creates a Secret, or replaces the version that it was built from.
func (a api) writeSecret(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	request := a.rest.Post().AbsPath(secretsPath(secret.Namespace))
	if secret.ResourceVersion != "" {
		request = a.rest.Put().AbsPath(secretsPath(secret.Namespace), secret.Name)
	}
	written, err := exchange[corev1.Secret](ctx, request.Param("fieldManager", feed.GeneratorManager), "", secret)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, errMoved
	}
	return written, kube.WithholdValues(err)
}

func (a api) deleteSecret(ctx context.Context, secret *metav1.ObjectMeta) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}}
	_, err := exchange[struct{}](ctx, a.rest.Delete().AbsPath(secretsPath(secret.Namespace), secret.Name), "", options)
	if apierrors.IsConflict(err) {
		return errMoved
	}
	return kube.WithholdValues(ignoreNotFound(err))
}

func (a api) generators(ctx context.Context, namespace string) ([]*v1alpha1.SecretGenerator, error) {
	list, err := exchange[struct {
		Items []*v1alpha1.SecretGenerator `json:"items"`
	}](ctx, a.rest.Get().AbsPath(generatorsPath(namespace)), "", nil)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// writeStatus gives way if the generator has changed, since that change brings another look at it.
func (a api) writeStatus(ctx context.Context, g *v1alpha1.SecretGenerator) error {
	request := a.rest.Put().AbsPath(generatorsPath(g.Namespace), g.Name, "status").Param("fieldManager", feed.GeneratorManager)
	_, err := exchange[struct{}](ctx, request, "", g)
	if apierrors.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// errNotInstalled means that the cluster lacks the SecretGenerator CRD.
var errNotInstalled = errors.New("the SecretGenerator CRD is not installed; annotations work without it. To use generators, run this in a clone of decklog: kubectl apply -f deploy/helm/decklog/crds")

// CheckInstalled returns [errNotInstalled], or why generators cannot be read, or nil.
func (c *Controller) CheckInstalled(ctx context.Context) error {
	_, err := exchange[struct{}](ctx, c.api.rest.Get().AbsPath("/apis", v1alpha1.APIVersion, string(feed.Generators)).Param("limit", "1"), "", nil)
	if apierrors.IsNotFound(err) {
		return errNotInstalled
	}
	return err
}
