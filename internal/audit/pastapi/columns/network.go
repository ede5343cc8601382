package columns

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func networkColumns(kind string) Set {
	switch kind {
	case "services":
		return define("Name,Type,Cluster-IP,External-IP,Port(s),Age,+Selector", serviceCells)
	case "endpoints":
		return define("Name,Endpoints,Age", endpointsCells)
	case "endpointslices.discovery.k8s.io":
		return define("Name,AddressType,Ports,Endpoints,Age", endpointSliceCells)
	case "ingresses.networking.k8s.io":
		return define("Name,Class,Hosts,Address,Ports,Age", ingressCells)
	case "networkpolicies.networking.k8s.io":
		return define("Name,Pod-Selector,Age", func(p *networkingv1.NetworkPolicy, now clock) []any {
			return []any{p.Name, metav1.FormatLabelSelector(&p.Spec.PodSelector), now.age(p)}
		})
	}
	return Set{}
}

func serviceCells(s *corev1.Service, now clock) []any {
	ports := join(s.Spec.Ports, func(p corev1.ServicePort) string {
		if p.NodePort > 0 {
			return fmt.Sprintf("%d:%d/%s", p.Port, p.NodePort, p.Protocol)
		}
		return fmt.Sprintf("%d/%s", p.Port, p.Protocol)
	})
	external := cmp.Or(strings.Join(s.Spec.ExternalIPs, ","), none)
	switch s.Spec.Type {
	case corev1.ServiceTypeExternalName:
		external = s.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		balancers := spellAll(s.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) string { return cmp.Or(i.IP, i.Hostname) })
		external = cmp.Or(strings.Join(append(sortedSet(balancers), s.Spec.ExternalIPs...), ","), "<pending>")
	}
	selector := labels.FormatLabels(s.Spec.Selector)
	return []any{s.Name, s.Spec.Type, cmp.Or(s.Spec.ClusterIP, none), external, cmp.Or(ports, none), now.age(s), selector}
}

func sortedSet(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(slices.DeleteFunc(texts, func(text string) bool { return text == "" }))
}

//nolint:staticcheck // Endpoints are deprecated, and still in every cluster.
func endpointsCells(e *corev1.Endpoints, now clock) []any {
	if len(e.Subsets) == 0 {
		return []any{e.Name, none, now.age(e)}
	}
	var addresses []string
	for _, subset := range e.Subsets {
		if len(subset.Ports) == 0 {
			addresses = append(addresses, spellAll(subset.Addresses, func(a corev1.EndpointAddress) string { return a.IP })...)
		}
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				addresses = append(addresses, net.JoinHostPort(address.IP, fmt.Sprint(port.Port)))
			}
		}
	}
	return []any{e.Name, firstFew(addresses, ""), now.age(e)}
}

func endpointSliceCells(s *discoveryv1.EndpointSlice, now clock) []any {
	ports := spellAll(s.Ports, func(p discoveryv1.EndpointPort) string { return spellOr(p.Port, spellOr(p.Name, "*")) })
	var addresses []string
	for _, endpoint := range s.Endpoints {
		addresses = append(addresses, endpoint.Addresses...)
	}
	return []any{s.Name, s.AddressType, firstFew(ports, unset), firstFew(addresses, unset), now.age(s)}
}

func ingressCells(i *networkingv1.Ingress, now clock) []any {
	hosts := spellAll(i.Spec.Rules, func(rule networkingv1.IngressRule) string { return rule.Host })
	hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
	addresses := spellAll(i.Status.LoadBalancer.Ingress, func(b networkingv1.IngressLoadBalancerIngress) string {
		return cmp.Or(b.IP, b.Hostname)
	})
	ports := "80"
	if len(i.Spec.TLS) > 0 {
		ports = "80, 443"
	}
	return []any{
		i.Name, spellOr(i.Spec.IngressClassName, none), firstFew(hosts, "*"), strings.Join(sortedSet(addresses), ","), ports, now.age(i),
	}
}
