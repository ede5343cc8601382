package replicator

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/objectfile"
	"github.com/decklog/decklog/replicator/internal/plan"
)

// addUnobeyed reports the annotations that do nothing or whose dialect is off, and the copies of mittwald's that no source accounts for.
func (p *preview) addUnobeyed(wanted func(plan.Ref) bool, planned map[plan.Ref]bool) {
	for ref, object := range p.world.Objects {
		if !wanted(ref) {
			continue
		}
		for _, dialect := range p.rules.Dialects.Ignored(object.Annotations) {
			p.findings = append(p.findings, Finding{Action: "warning", Kind: ref.KindName(), Source: ref.String(),
				Message: fmt.Sprintf("its annotations for %s are obeyed only with --dialects %s", dialect.Tool(), dialect)})
		}
		if !object.IsSource(p.rules.Dialects) {
			// A source has these among its notices.
			for _, message := range p.rules.Dialects.Unread(object.Annotations) {
				p.addNotices(ref, "", []plan.Notice{{Reason: plan.ReasonNotObeyed, Message: message}})
			}
		}
		if !planned[ref] && object.LeftByMittwald(p.rules.Dialects) {
			p.addNotices(ref, "", []plan.Notice{{Reason: plan.ReasonLeftAlone, Message: plan.LeftByMittwald}})
		}
	}
}

// findUnsupported reports the objects of the kinds that mittwald's replicator copies and decklog does not.
func (p *preview) findUnsupported(ctx context.Context, cluster *apiclient.Cluster) {
	for _, kind := range []struct {
		name     string
		resource schema.GroupVersionResource
	}{
		{"Role", rbacv1.SchemeGroupVersion.WithResource("roles")},
		{"RoleBinding", rbacv1.SchemeGroupVersion.WithResource("rolebindings")},
		{"ServiceAccount", corev1.SchemeGroupVersion.WithResource("serviceaccounts")},
	} {
		err := cluster.EachMetadata(ctx, kind.resource, "", func(object *metav1.ObjectMeta) {
			if objectfile.AsksMittwald(object.Annotations) {
				p.addUnsupported(kind.name, object.Namespace, object.Name)
			}
		})
		if err != nil {
			p.findings = append(p.findings, Finding{Action: "warning", Position: kind.resource.Resource,
				Message: fmt.Sprintf("mittwald's replicator may be copying some, which decklog will not, and they cannot be listed: %v", err)})
		}
	}
}

func (p *preview) addUnsupported(kind, namespace, name string) {
	finding := Finding{Action: "refuse", Kind: kind, Source: namespace + "/" + name,
		Message: "decklog copies only Secrets and ConfigMaps, since a copied " + kind + " can grant access. " +
			"Its present copies stay and are not updated: deploy it to each namespace with your other manifests"}
	if !slices.Contains(p.findings, finding) {
		p.findings = append(p.findings, finding)
	}
}
