// Package catalog keeps the list of kinds that a cluster serves, following CRDs and APIServices.
package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/wake"
	"github.com/decklog/decklog/internal/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Kind is a kind that the cluster serves.
type Kind struct {
	// Coverage has the kind's names, and no state.
	record.Coverage
	// Created is when its CRD was, if that is known.
	Created time.Time
}

// Snapshot is the result of one discovery.
type Snapshot struct {
	// Kinds has the namespaced kinds, and Namespace itself.
	Kinds map[subjects.Kind]Kind
	// Failed has the groups whose kinds could not all be discovered.
	Failed map[string]error
}

// Catalog discovers kinds.
type Catalog struct {
	// Changed fires after each discovery.
	Changed wake.Signal

	client    *kube.Client
	discovery *discovery.DiscoveryClient
	kicks     chan struct{}

	mu          sync.Mutex
	snapshot    Snapshot
	definitions map[string]time.Time
}

// New returns a catalog, which Run fills.
func New(config *rest.Config, client *kube.Client) (*Catalog, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.WarningHandler = 15*time.Second, rest.NoWarnings{}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	return &Catalog{client: client, discovery: discoverer, kicks: make(chan struct{}, 1), definitions: map[string]time.Time{}}, err
}

// Snapshot returns the latest discovery. Its Kinds is nil before the first.
func (c *Catalog) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot
}

// Refresh asks for a discovery soon.
func (c *Catalog) Refresh() {
	select {
	case c.kicks <- struct{}{}:
	default:
	}
}

func definitionsTarget() kube.Target {
	return kube.Target{Resource: schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, MetadataOnly: true}
}

// Defined asks the API server whether a CRD defines kind.
func (c *Catalog) Defined(ctx context.Context, kind subjects.Kind) (defined bool, err error) {
	target := definitionsTarget()
	target.FieldSelector = "metadata.name=" + kind.String()
	_, err = c.client.List(ctx, target, func([]byte) error {
		defined = true
		return nil
	})
	return defined, err
}

// Run discovers until ctx ends, and calls report with each outcome. Without
// the cluster-wide rights to watch CRDs it can only poll.
func (c *Catalog) Run(ctx context.Context, clusterWide bool, report func(error)) {
	var followers sync.WaitGroup
	defer followers.Wait()
	interval := 10 * time.Second
	if clusterWide {
		interval = 30 * time.Second
		services := kube.Target{Resource: schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, MetadataOnly: true}
		followers.Go(func() {
			c.follow(ctx, definitionsTarget(), kube.Mirror{Listed: c.keepDefinitions, Changed: c.noteDefinition})
		})
		followers.Go(func() {
			c.follow(ctx, services, kube.Mirror{Listed: func(map[string]bool) {}, Changed: func(kube.Event) { c.Refresh() }})
		})
	}
	// The discovery document trails a CRD a little, so each trigger is followed by ever longer pauses.
	for pause := interval; ; pause = min(3*pause, interval) {
		began := time.Now()
		err := c.discover(ctx)
		if ctx.Err() != nil {
			return
		}
		if report(err); err != nil {
			pause = time.Second
		}
		// Resting for longer than a discovery takes bounds its cost while hundreds of CRDs arrive.
		wake.Sleep(ctx, max(100*time.Millisecond, min(2*time.Since(began), time.Second)), nil)
		select {
		case <-ctx.Done():
			return
		case <-c.kicks:
			pause = 100 * time.Millisecond
		case <-time.After(pause):
		}
	}
}

func (c *Catalog) follow(ctx context.Context, target kube.Target, mirror kube.Mirror) {
	for {
		pause := time.Second
		if apierrors.IsForbidden(c.client.Follow(ctx, target, kube.DefaultSilence, mirror)) {
			pause = time.Minute
		}
		if !wake.Sleep(ctx, pause, nil) {
			return
		}
	}
}

func (c *Catalog) noteDefinition(event kube.Event) {
	defer c.Refresh()
	c.mu.Lock()
	defer c.mu.Unlock()
	if event.Type == watch.Deleted {
		delete(c.definitions, event.Identity.Name)
		return
	}
	// A time that does not parse stays zero, which means unknown.
	c.definitions[event.Identity.Name], _ = time.Parse(time.RFC3339, manifest.Text(event.Object, "metadata", "creationTimestamp"))
}

func (c *Catalog) keepDefinitions(names map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.definitions, func(name string, _ time.Time) bool { return !names[name] })
}

func (c *Catalog) discover(ctx context.Context) error {
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	next := Snapshot{Kinds: map[subjects.Kind]Kind{}, Failed: map[string]error{}}
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for groupVersion, cause := range partial.Groups {
			next.Failed[groupVersion.Group] = cause
		}
	} else if err != nil {
		return c.client.Explain(err)
	}
	resources := map[string][]metav1.APIResource{}
	for _, list := range lists {
		resources[list.GroupVersion] = list.APIResources
	}
	defer c.Changed.Fire()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, group := range groups {
		// A kind is taken from the first version that has it.
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, resource := range resources[version.GroupVersion] {
				id := subjects.Kind{Group: group.Name, Resource: resource.Name}
				_, taken := next.Kinds[id]
				if !taken && !strings.Contains(id.Resource, "/") && (resource.Namespaced || id == subjects.NamespaceObject("").Kind) {
					next.Kinds[id] = c.describe(id, version.Version, resource)
				}
			}
		}
	}
	c.snapshot = next
	return nil
}

func (c *Catalog) describe(id subjects.Kind, version string, resource metav1.APIResource) Kind {
	created, custom := c.definitions[id.String()]
	return Kind{
		Coverage: record.Coverage{
			Kind: id, Version: version, KindName: resource.Kind, Singular: resource.SingularName, Custom: custom,
			// Appending to nil turns an empty list into nil, as a stored note has it.
			ShortNames: append([]string(nil), resource.ShortNames...), Categories: append([]string(nil), resource.Categories...),
			Unwatchable: !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "watch"),
		},
		Created: created,
	}
}
