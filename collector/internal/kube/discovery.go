package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The two versions of aggregated discovery have the same fields.
const acceptDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	"application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList," + acceptJSON

// Discover returns every API group, with its versions in order of preference.
// The versions whose server does not answer are marked stale.
//
// client-go's discovery package makes the same requests, but links the types
// of every built-in API, which each process would then hold in memory.
func (c *Client) Discover(ctx context.Context) (groups []apidiscoveryv2.APIGroupDiscovery, err error) {
	for _, root := range []string{"/api", "/apis"} {
		var answer struct {
			Items []apidiscoveryv2.APIGroupDiscovery
			// Without aggregated discovery, /apis gives these and /api gives Versions.
			Groups   []metav1.APIGroup
			Versions []string
		}
		if err := c.getJSON(ctx, root, acceptDiscovery, &answer); err != nil {
			return nil, err
		}
		groups = append(groups, answer.Items...)
		for _, version := range answer.Versions {
			answer.Groups = append(answer.Groups, metav1.APIGroup{PreferredVersion: metav1.GroupVersionForDiscovery{GroupVersion: version, Version: version}})
		}
		for _, listed := range answer.Groups {
			group := apidiscoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: listed.Name}}
			for _, version := range slices.Compact(append([]metav1.GroupVersionForDiscovery{listed.PreferredVersion}, listed.Versions...)) {
				if version.Version != "" {
					group.Versions = append(group.Versions, c.discoverVersion(ctx, root, version))
				}
			}
			groups = append(groups, group)
		}
	}
	return groups, ctx.Err()
}

func (c *Client) discoverVersion(ctx context.Context, root string, version metav1.GroupVersionForDiscovery) apidiscoveryv2.APIVersionDiscovery {
	found := apidiscoveryv2.APIVersionDiscovery{Version: version.Version}
	var list metav1.APIResourceList
	if c.getJSON(ctx, root+"/"+version.GroupVersion, acceptJSON, &list) != nil {
		found.Freshness = apidiscoveryv2.DiscoveryFreshnessStale
	}
	for _, r := range list.APIResources {
		resource := apidiscoveryv2.APIResourceDiscovery{
			Resource: r.Name, SingularResource: r.SingularName, ResponseKind: &metav1.GroupVersionKind{Kind: r.Kind},
			Verbs: r.Verbs, ShortNames: r.ShortNames, Categories: r.Categories, Scope: apidiscoveryv2.ScopeCluster,
		}
		if r.Namespaced {
			resource.Scope = apidiscoveryv2.ScopeNamespace
		}
		if !strings.Contains(r.Name, "/") {
			found.Resources = append(found.Resources, resource)
		}
	}
	return found
}

func (c *Client) getJSON(ctx context.Context, path, accept string, into any) error {
	body, err := c.get(ctx, path, accept)
	if err == nil && json.Unmarshal(body, into) != nil {
		return fmt.Errorf("%s%s is not a Kubernetes API: check --kubeconfig and --context", c.host, path)
	}
	return err
}
