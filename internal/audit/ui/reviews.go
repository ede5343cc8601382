package ui

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/subjects"
)

const (
	reviewTimeout   = 10 * time.Second
	parallelReviews = 16
	viewersKept     = 1024
	maxTokenLength  = 32 << 10
)

// reviewer asks the API server who holds a token, and what they may list.
type reviewer struct {
	client    dynamic.Interface
	audiences []string
	lifetime  time.Duration
	// viewers is keyed by a token's digest.
	viewers *cache.LRUExpireCache
}

func newReviewer(config *rest.Config, audiences []string, lifetime time.Duration) (*reviewer, error) {
	config = rest.CopyConfig(config)
	config.Timeout = reviewTimeout
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return &reviewer{client: client, audiences: audiences, lifetime: lifetime, viewers: cache.NewLRUExpireCache(viewersKept)}, nil
}

// create decodes into an object of its own, because reviews that run at once share their lists.
func (r *reviewer) create(ctx context.Context, resource schema.GroupVersionResource, review, answer runtime.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(review)
	if err != nil {
		return err
	}
	created, err := r.client.Resource(resource).Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("access cannot be checked, so nothing is shown: %w; the API server must be up, "+
			"and the page's ServiceAccount must be allowed to create %s", err, resource.Resource)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(created.Object, answer)
}

// authenticate returns the holder of a token.
func (r *reviewer) authenticate(ctx context.Context, token string) (*viewer, error) {
	if token == "" {
		return nil, errNoToken
	}
	if len(token) > maxTokenLength {
		return nil, errBadToken
	}
	digest := sha256.Sum256([]byte(token))
	if known, ok := r.viewers.Get(digest); ok {
		return known.(*viewer), nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: r.audiences}}
	var answer authenticationv1.TokenReview
	if err := r.create(ctx, authenticationv1.SchemeGroupVersion.WithResource("tokenreviews"), review, &answer); err != nil {
		return nil, err
	}
	if !answer.Status.Authenticated || !r.meantForUs(answer.Status.Audiences) {
		return nil, errBadToken
	}
	v := &viewer{reviewer: r, user: answer.Status.User, expires: time.Now().Add(r.lifetime)}
	r.viewers.Add(digest, v, r.lifetime)
	return v, nil
}

// meantForUs guards against an authenticator that ignores the audiences it was asked about.
func (r *reviewer) meantForUs(audiences []string) bool {
	accepted := func(audience string) bool { return slices.Contains(r.audiences, audience) }
	return len(r.audiences) == 0 || slices.ContainsFunc(audiences, accepted)
}

// viewer is whoever made a request. Without a reviewer it is the user of this machine, who sees everything.
type viewer struct {
	reviewer *reviewer
	user     authenticationv1.UserInfo
	expires  time.Time
	// rights maps a [right] to whether the viewer has it.
	rights sync.Map
}

type right struct {
	namespace string
	kind      subjects.Kind
}

// mayList says whether the viewer may see the history of a kind in a namespace.
func (v *viewer) mayList(ctx context.Context, namespace string, kind subjects.Kind) (bool, error) {
	if v.reviewer == nil {
		return true, nil
	}
	if allowed, known := v.rights.Load(right{namespace, kind}); known {
		return allowed.(bool), nil
	}
	attributes := &authorizationv1.ResourceAttributes{
		Verb: "list", Namespace: subjects.KubernetesNamespace(namespace), Group: kind.Group, Resource: kind.Resource,
	}
	if isNamespace(kind) {
		// No Role can grant a list of namespaces, and only this one is at stake.
		attributes.Verb, attributes.Name = "get", namespace
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: attributes, User: v.user.Username, UID: v.user.UID, Groups: v.user.Groups,
		Extra: map[string]authorizationv1.ExtraValue{},
	}}
	for key, values := range v.user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	var answer authorizationv1.SubjectAccessReview
	if err := v.reviewer.create(ctx, authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews"), review, &answer); err != nil {
		return false, err
	}
	v.rights.Store(right{namespace, kind}, answer.Status.Allowed)
	return answer.Status.Allowed, nil
}

// mayKnowOf is [viewer.mayList] for gaps and coverage. There the resource "*"
// stands for a whole API group, whose trouble must not be hidden from anyone.
func (v *viewer) mayKnowOf(ctx context.Context, namespace string, kind subjects.Kind) (bool, error) {
	if kind.Resource == "*" {
		return true, nil
	}
	return v.mayList(ctx, namespace, kind)
}

// mayListAny says whether the viewer may list one of kinds, and stops at the first.
func (v *viewer) mayListAny(ctx context.Context, namespace string, kinds []subjects.Kind) (bool, error) {
	for _, kind := range kinds {
		if allowed, err := v.mayList(ctx, namespace, kind); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

// permitted returns the items whose kind passes a check, such as [viewer.mayList], in a namespace.
func permitted[T any](
	ctx context.Context, check func(context.Context, string, subjects.Kind) (bool, error),
	namespace string, items []T, kindOf func(T) subjects.Kind,
) ([]T, error) {
	kinds := map[subjects.Kind]bool{}
	for _, item := range items {
		kinds[kindOf(item)] = false
	}
	allowed, err := keep(ctx, slices.Collect(maps.Keys(kinds)), func(ctx context.Context, kind subjects.Kind) (bool, error) {
		return check(ctx, namespace, kind)
	})
	for _, kind := range allowed {
		kinds[kind] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !kinds[kindOf(item)] }), err
}

// keep returns the items that pass a review, in order. It runs several reviews at once.
func keep[T any](ctx context.Context, items []T, review func(context.Context, T) (bool, error)) ([]T, error) {
	passed := make([]bool, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReviews)
	for i, item := range items {
		group.Go(func() (err error) {
			passed[i], err = review(ctx, item)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	kept := make([]T, 0, len(items))
	for i, item := range items {
		if passed[i] {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

func isNamespace(kind subjects.Kind) bool { return kind == subjects.Kind{Resource: "namespaces"} }

func (v *viewer) expired(now time.Time) bool { return v.reviewer != nil && now.After(v.expires) }
