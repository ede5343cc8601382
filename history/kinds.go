package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Kinds returns the latest word on each kind that collectors have found, for
// one namespace or for all. A reader that may not see those notes gets the
// kinds that its records have, with an empty State.
func (l *Log) Kinds(ctx context.Context, namespace string) ([]record.Coverage, error) {
	kinds, err := l.notedKinds(ctx, namespace)
	if err != nil || len(kinds) > 0 {
		return kinds, err
	}
	return l.seenKinds(ctx, namespace)
}

func (l *Log) notedKinds(ctx context.Context, namespace string) ([]record.Coverage, error) {
	var kinds []record.Coverage
	for _, filter := range progress.WatchFilters(l.Source.Log(), subjects.Kinds, namespace) {
		notes, err := l.latest(ctx, filter, false)
		if err != nil {
			return nil, unlessDenied(err)
		}
		for _, r := range notes {
			kind, ok := note[record.Coverage](l, r)
			if ok && (namespace != subjects.ClusterScope || kind.Namespace == namespace || kind.Resource == "*") {
				kinds = append(kinds, kind)
			}
		}
	}
	slices.SortFunc(kinds, compareKinds)
	return kinds, nil
}

func (l *Log) seenKinds(ctx context.Context, namespace string) ([]record.Coverage, error) {
	seen := map[subjects.Kind]record.Coverage{}
	filter := l.Source.Log().Filter(subjects.Object{Namespace: namespace})
	for r, err := range l.Records(ctx, Scan{Filter: filter, Latest: true, HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		if r.Address.Section == subjects.Manifests {
			seen[r.Address.Object.Kind] = record.Coverage{Kind: r.Address.Object.Kind, KindName: r.Kind, Custom: true}
		}
	}
	for _, kind := range builtInKinds() {
		if _, ok := seen[kind.Kind]; ok {
			seen[kind.Kind] = kind
		}
	}
	return slices.SortedFunc(maps.Values(seen), compareKinds), nil
}

func compareKinds(a, b record.Coverage) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Namespace, b.Namespace))
}

// builtInKinds gives short names to readers that cannot see the collector's notes.
func builtInKinds() []record.Coverage {
	const table = `configmaps ConfigMap cm
endpoints Endpoints ep
events Event ev
limitranges LimitRange limits
namespaces Namespace ns
persistentvolumeclaims PersistentVolumeClaim pvc
pods Pod po all
podtemplates PodTemplate
replicationcontrollers ReplicationController rc all
resourcequotas ResourceQuota quota
secrets Secret
serviceaccounts ServiceAccount sa
services Service svc all
controllerrevisions.apps ControllerRevision
daemonsets.apps DaemonSet ds all
deployments.apps Deployment deploy all
replicasets.apps ReplicaSet rs all
statefulsets.apps StatefulSet sts all
horizontalpodautoscalers.autoscaling HorizontalPodAutoscaler hpa all
cronjobs.batch CronJob cj all
jobs.batch Job all
leases.coordination.k8s.io Lease
endpointslices.discovery.k8s.io EndpointSlice
ingresses.networking.k8s.io Ingress ing
networkpolicies.networking.k8s.io NetworkPolicy netpol
poddisruptionbudgets.policy PodDisruptionBudget pdb
rolebindings.rbac.authorization.k8s.io RoleBinding
roles.rbac.authorization.k8s.io Role`
	var kinds []record.Coverage
	for line := range strings.Lines(table) {
		words := strings.Fields(line)
		kind := record.Coverage{KindName: words[1], ShortNames: words[2:]}
		kind.Resource, kind.Group, _ = strings.Cut(words[0], ".")
		if last := len(words) - 1; words[last] == "all" {
			kind.ShortNames, kind.Categories = words[2:last], words[last:]
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

// note decodes bookkeeping, and reports what is damaged.
func note[T any](l *Log, r record.Record) (T, bool) {
	body, err := record.Note[T](r)
	if err != nil {
		l.warn(Warning{Cause: Skipped, From: r.Time, To: r.Time, Text: "skipped: " + err.Error()})
	}
	return body, err == nil
}

func unlessDenied(err error) error {
	if errors.Is(err, ErrDenied) {
		return nil
	}
	return err
}
