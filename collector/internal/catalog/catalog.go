// Package catalog keeps the list of kinds that a cluster serves, following CRDs and APIServices.
package catalog

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Kind is a kind that the cluster serves.
type Kind struct {
	// Coverage has the kind's names, and no state.
	record.Coverage
	// Created is when its CRD was, if that is known.
	Created time.Time
	// Appeared is a moment at which the cluster did not serve it yet. It is zero for a kind that the first discovery found.
	Appeared time.Time
}

// Snapshot is the result of one discovery.
type Snapshot struct {
	// Kinds has every kind. Those without namespaces are in [subjects.ClusterScope], but for Namespace itself.
	Kinds map[subjects.Kind]Kind
	// Failed has the groups whose kinds could not all be discovered, each with a version that fails.
	Failed map[string]string
	// Began is when the discovery did.
	Began time.Time

	// answered has, for each group in Failed, when the last discovery began at which it did not fail.
	answered map[string]time.Time
}

// LastAnswered returns the latest moment at which a group's kinds were all known, or the zero time.
func (s Snapshot) LastAnswered(group string) time.Time {
	if at, failed := s.answered[group]; failed {
		return at
	}
	return s.Began
}

// appeared returns [Kind.Appeared] for a kind that the discovery after s finds.
func (s Snapshot) appeared(kind subjects.Kind) time.Time {
	// Discovery trails a CRD, and one API server another.
	const lag = 5 * time.Second
	lacked := s.LastAnswered(kind.Group)
	if known, served := s.Kinds[kind]; served || lacked.IsZero() {
		return known.Appeared
	}
	return lacked.Add(-lag)
}

// Catalog discovers kinds.
type Catalog struct {
	// Changed fires after each discovery.
	Changed wake.Signal

	client  *kube.Client
	written func(kind subjects.Kind, version string)
	refresh wake.Signal

	mu          sync.Mutex
	snapshot    Snapshot
	definitions map[string]time.Time
}

// New returns a catalog, which Run fills. It calls written with the version of each change to a CRD or an APIService.
func New(client *kube.Client, written func(kind subjects.Kind, version string)) *Catalog {
	return &Catalog{client: client, written: written, definitions: map[string]time.Time{}}
}

// Snapshot returns the latest discovery. Its Kinds is nil before the first.
func (c *Catalog) Snapshot() Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.snapshot
}

// Refresh asks for a discovery soon.
func (c *Catalog) Refresh() { c.refresh.Fire() }

var (
	// CRDs is the resource of CustomResourceDefinitions.
	CRDs        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// Follows reports whether the catalog has a watch of its own on a kind.
func Follows(kind subjects.Kind) bool {
	resource := schema.GroupResource(kind)
	return resource == CRDs.GroupResource() || resource == apiServices.GroupResource()
}

// Defined asks the API server whether a CRD defines kind.
func (c *Catalog) Defined(ctx context.Context, kind subjects.Kind) (bool, error) {
	return c.client.Exists(ctx, CRDs, kind.String())
}

// Run discovers until ctx ends, and calls report with each outcome. Without
// the cluster-wide rights to watch CRDs it can only poll.
func (c *Catalog) Run(ctx context.Context, clusterWide bool, report func(error)) {
	asked := c.refresh.Next()
	var followers sync.WaitGroup
	defer followers.Wait()
	interval := 10 * time.Second
	if clusterWide {
		interval = 30 * time.Second
		followers.Go(func() { c.follow(ctx, CRDs, kube.Mirror{Listed: c.keepDefinitions, Changed: c.noteDefinition}) })
		followers.Go(func() {
			c.follow(ctx, apiServices, kube.Mirror{Listed: func(map[string]bool) {}, Changed: func(kube.Event) { c.Refresh() }})
		})
	}
	// The discovery document trails a CRD a little, so each trigger is followed by ever longer pauses.
	for pause := interval; ; pause = min(3*pause, interval) {
		began := time.Now()
		err := c.discover(ctx)
		if ctx.Err() != nil {
			return
		}
		report(err)
		if err != nil {
			pause = time.Second
		}
		// Resting for longer than a discovery takes bounds its cost while hundreds of CRDs arrive.
		wake.Sleep(ctx, max(100*time.Millisecond, min(2*time.Since(began), time.Second)), nil)
		select {
		case <-ctx.Done():
			return
		case <-asked:
			asked, pause = c.refresh.Next(), 100*time.Millisecond
		case <-time.After(pause):
		}
	}
}

func (c *Catalog) follow(ctx context.Context, resource schema.GroupVersionResource, mirror kube.Mirror) {
	changed := mirror.Changed
	mirror.Changed = func(event kube.Event) {
		c.written(subjects.Kind{Group: resource.Group, Resource: resource.Resource}, event.Identity.ResourceVersion)
		changed(event)
	}
	for {
		pause := time.Second
		err := c.client.Follow(ctx, kube.Target{Resource: resource, MetadataOnly: true}, kube.DefaultSilence, mirror)
		if apierrors.IsForbidden(err) {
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
	previous, began := c.Snapshot(), time.Now()
	groups, lists, failed, err := c.client.Discover(ctx)
	if err != nil {
		return err
	}
	next := Snapshot{Kinds: map[subjects.Kind]Kind{}, Failed: map[string]string{}, Began: began, answered: map[string]time.Time{}}
	for version := range failed {
		next.answered[version.Group] = previous.LastAnswered(version.Group)
		// Always naming the same one of a group's failing versions keeps its coverage note from changing.
		if named := next.Failed[version.Group]; named == "" || kubeversion.CompareKubeAwareVersionStrings(version.Version, named) < 0 {
			next.Failed[version.Group] = version.Version
		}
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
				isKind := resource.Kind != "" && !strings.Contains(resource.Name, "/")
				if !taken && isKind {
					kind := c.describe(id, version.Version, resource)
					kind.Appeared = previous.appeared(id)
					next.Kinds[id] = kind
				}
			}
		}
	}
	c.snapshot = next
	return nil
}

func (c *Catalog) describe(id subjects.Kind, version string, resource metav1.APIResource) Kind {
	created, custom := c.definitions[id.String()]
	var scope string
	if !resource.Namespaced && id != subjects.NamespaceObject("").Kind {
		scope = subjects.ClusterScope
	}
	return Kind{
		Coverage: record.Coverage{
			Kind: id, Namespace: scope, Version: version, KindName: resource.Kind, Singular: resource.SingularName, Custom: custom,
			// Appending to nil turns an empty list into nil, as a stored note has it.
			ShortNames: append([]string(nil), resource.ShortNames...), Categories: append([]string(nil), resource.Categories...),
			Unwatchable: !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "watch"),
		},
		Created: created,
	}
}
