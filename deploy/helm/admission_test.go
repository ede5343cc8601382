package chart

import (
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestAdmissionSuitsManagedClusters(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	// Nothing serves this webhook, so it must select none of the other tests' namespaces.
	install := func(more string) (*admissionv1.ValidatingWebhookConfiguration, admissionv1.ValidatingWebhook) {
		r.install(t, "actors: {admission: {enabled: true, namespaceSelector: {matchLabels: {team: shop}}, "+more+"}}")
		configurations := r.plane.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		found, err := configurations.Get(t.Context(), "decklog-actors."+r.namespace, metav1.GetOptions{})
		testenv.Must(t, err)
		return found, found.Webhooks[0]
	}
	selects := func(webhook admissionv1.ValidatingWebhook, name, team string) bool {
		selector, err := metav1.LabelSelectorAsSelector(webhook.NamespaceSelector)
		testenv.Must(t, err)
		return selector.Matches(labels.Set{"kubernetes.io/metadata.name": name, "team": team})
	}

	configuration, webhook := install("")
	if configuration.Annotations["admissions.enforcer/disabled"] != "true" {
		t.Error("AKS would rewrite the selector")
	}
	var groups []string
	for _, rule := range webhook.Rules {
		groups = append(groups, rule.APIGroups...)
		anyResource := slices.ContainsFunc(rule.Resources, func(resource string) bool { return strings.HasPrefix(resource, "*") })
		if slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, "") && anyResource {
			t.Errorf("Autopilot would refuse %+v", rule)
		}
	}
	if !slices.Contains(groups, "apps") || !slices.Contains(groups, "decklog.io") || slices.Contains(groups, "certificates.k8s.io") {
		t.Errorf("the groups are %v", groups)
	}
	if !selects(webhook, "shop", "shop") || selects(webhook, "bank", "bank") || selects(webhook, "kube-system", "shop") {
		t.Errorf("the selector is %v", webhook.NamespaceSelector)
	}
	container := "jsonpath={..ports[?(@.name=='admission')].containerPort} {..preStop.sleep.seconds}"
	if got := r.kubectl(t, "get", "deployment/decklog-collector", "-o", container); got != "10250 5" {
		t.Errorf("the port and the pause before stopping are %q", got)
	}

	_, webhook = install("excludeNamespaces: [], timeoutSeconds: 1, rules: [{apiGroups: [apps], resources: [deployments]}]")
	if !selects(webhook, "kube-system", "shop") || *webhook.TimeoutSeconds != 1 || webhook.Rules[0].Resources[0] != "deployments" {
		t.Errorf("the narrowed webhook is %+v", webhook)
	}
}
