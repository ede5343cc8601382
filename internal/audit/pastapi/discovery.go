package pastapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var (
	namespaces = subjects.NamespaceObject("").Kind
	nodes      = subjects.Kind{Resource: "nodes"}
	secrets    = subjects.Kind{Resource: "secrets"}
	crds       = subjects.Kind{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
)

// resource is a kind that the cluster served at the moment. It is listed even if it was
// not recorded, so that asking for it gives the reason and not "no such resource type".
type resource struct {
	record.Coverage
	namespaced bool
	// unnoted is true for a kind that every cluster has, and of which the log says nothing.
	unnoted bool
}

func (r resource) apiVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// scope returns the namespace under which the log files what a request names, or "" for all.
func (r resource) scope(namespace, name string) string {
	switch {
	case r.Kind == namespaces:
		return name
	case !r.namespaced:
		return subjects.ClusterScope
	}
	return namespace
}

func (s *Server) resource(kind subjects.Kind) (resource, bool) {
	i := slices.IndexFunc(s.resources, func(r resource) bool { return r.Kind == kind })
	if i < 0 {
		return resource{}, false
	}
	return s.resources[i], true
}

// discover returns the kinds in the order in which clients should prefer them: Kubernetes' own come first.
func (s *Server) discover(ctx context.Context, log *history.Log) ([]resource, error) {
	kinds, err := s.notedKinds(ctx, log)
	if err == nil && len(kinds) == 0 {
		kinds, err = s.seenKinds(ctx, log)
	}
	if err != nil {
		return nil, err
	}
	found := map[subjects.Kind]resource{}
	for _, kind := range commonClusterKinds() {
		found[kind.Kind] = resource{Coverage: kind, unnoted: kind.Kind != namespaces}
	}
	for _, kind := range kinds {
		// A kind that cannot be watched stores nothing, and one without a name stands for a failing API group.
		if kind.State != record.Removed && !kind.Unwatchable && kind.KindName != "" {
			found[kind.Kind] = resource{Coverage: kind, namespaced: kind.Kind != namespaces && kind.Namespace != subjects.ClusterScope}
		}
	}
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(maps.Values(found), func(a, b resource) int {
		return cmp.Or(rank[a.Custom]-rank[b.Custom], cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	}), nil
}

// notedKinds returns each watch's last note at the moment. For one that began later it takes
// the first, so that a question about it gets the log's verdict on that time.
func (s *Server) notedKinds(ctx context.Context, log *history.Log) ([]record.Coverage, error) {
	var kinds []record.Coverage
	places := map[string]int{}
	for _, filter := range progress.WatchFilters(log.Source.Log(), subjects.Kinds, s.config.Namespace) {
		for r, err := range log.Records(ctx, history.Scan{Filter: filter}) {
			if errors.Is(err, history.ErrDenied) {
				return nil, nil
			}
			if err != nil {
				return nil, err
			}
			kind, err := record.Note[record.Coverage](r)
			if err != nil {
				continue // The check of each answer reports damaged notes.
			}
			if i, known := places[r.Subject]; !known {
				places[r.Subject], kinds = len(kinds), append(kinds, kind)
			} else if !r.Time.After(s.now) {
				kinds[i] = kind
			}
		}
	}
	return kinds, nil
}

// seenKinds is for a login that may not read the notes. It learns each kind's version from a record.
func (s *Server) seenKinds(ctx context.Context, log *history.Log) ([]record.Coverage, error) {
	kinds, err := log.Kinds(ctx, s.config.Namespace)
	for i := range kinds {
		filter := log.Source.Log().Filter(subjects.Object{Namespace: s.config.Namespace, Kind: kinds[i].Kind})
		for r, err := range log.Records(ctx, history.Scan{Filter: filter, Latest: true, HeadersOnly: true}) {
			if err != nil {
				return nil, err
			}
			kinds[i].Version = r.APIVersion[strings.LastIndex(r.APIVersion, "/")+1:]
			break
		}
	}
	return kinds, err
}

// commonClusterKinds returns the kinds without a namespace that people and tools expect of any cluster.
func commonClusterKinds() []record.Coverage {
	const table = `namespaces Namespace ns
nodes Node no
persistentvolumes PersistentVolume pv
mutatingwebhookconfigurations.admissionregistration.k8s.io MutatingWebhookConfiguration
validatingwebhookconfigurations.admissionregistration.k8s.io ValidatingWebhookConfiguration
customresourcedefinitions.apiextensions.k8s.io CustomResourceDefinition crd crds
apiservices.apiregistration.k8s.io APIService
certificatesigningrequests.certificates.k8s.io CertificateSigningRequest csr
ingressclasses.networking.k8s.io IngressClass
runtimeclasses.node.k8s.io RuntimeClass
clusterrolebindings.rbac.authorization.k8s.io ClusterRoleBinding
clusterroles.rbac.authorization.k8s.io ClusterRole
priorityclasses.scheduling.k8s.io PriorityClass pc
storageclasses.storage.k8s.io StorageClass sc`
	var kinds []record.Coverage
	for line := range strings.Lines(table) {
		words := strings.Fields(line)
		kind := record.Coverage{Version: "v1", KindName: words[1], ShortNames: words[2:]}
		kind.Resource, kind.Group, _ = strings.Cut(words[0], ".")
		kinds = append(kinds, kind)
	}
	return kinds
}

// discoveryDocument returns what the API server has at a path such as apis/apps/v1, or nil.
func (s *Server) discoveryDocument(path string) any {
	typed := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
	switch path {
	case "api":
		return metav1.APIVersions{TypeMeta: typed("APIVersions"), Versions: []string{"v1"}}
	case "apis":
		return metav1.APIGroupList{TypeMeta: typed("APIGroupList"), Groups: s.groups()}
	}
	for _, group := range s.groups() {
		if path == "apis/"+group.Name {
			group.TypeMeta = typed("APIGroup")
			return group
		}
	}
	list := metav1.APIResourceList{TypeMeta: typed("APIResourceList")}
	for _, r := range s.resources {
		if r.Group == "" && path == "api/"+r.Version || r.Group != "" && path == "apis/"+r.apiVersion() {
			list.GroupVersion = r.apiVersion()
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.Resource, SingularName: cmp.Or(r.Singular, strings.ToLower(r.KindName)), Kind: r.KindName,
				Namespaced: r.namespaced, Verbs: readVerbs(), ShortNames: r.ShortNames, Categories: r.Categories,
			})
		}
	}
	if len(list.APIResources) == 0 {
		return nil
	}
	return list
}

func readVerbs() []string { return []string{"get", "list", "watch"} }

func (s *Server) groups() (groups []metav1.APIGroup) {
	for _, r := range s.resources {
		if r.Group == "" {
			continue
		}
		i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == r.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, metav1.APIGroup{Name: r.Group})
		}
		group, served := &groups[i], metav1.GroupVersionForDiscovery{GroupVersion: r.apiVersion(), Version: r.Version}
		if !slices.Contains(group.Versions, served) {
			group.Versions = append(group.Versions, served)
		}
		if len(group.Versions) == 1 || version.CompareKubeAwareVersionStrings(r.Version, group.PreferredVersion.Version) > 0 {
			group.PreferredVersion = served
		}
	}
	return groups
}
