package columns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterColumns has the kinds for configuration, storage, rights and the cluster itself.
func clusterColumns(kind string) Set {
	switch kind {
	case "configmaps":
		return define("Name,Data,Age", func(c *corev1.ConfigMap, now clock) []any {
			return []any{c.Name, len(c.Data) + len(c.BinaryData), now.age(c)}
		})
	case "secrets":
		return define("Name,Type,Data,Age", func(s *corev1.Secret, now clock) []any {
			return []any{s.Name, s.Type, len(s.Data), now.age(s)}
		})
	case "serviceaccounts":
		return define("Name,Secrets,Age", func(a *corev1.ServiceAccount, now clock) []any {
			return []any{a.Name, len(a.Secrets), now.age(a)}
		})
	case "namespaces":
		return define("Name,Status,Age", func(n *corev1.Namespace, now clock) []any { return []any{n.Name, n.Status.Phase, now.age(n)} })
	case "leases.coordination.k8s.io":
		return define("Name,Holder,Age", func(l *coordinationv1.Lease, now clock) []any {
			return []any{l.Name, orZero(l.Spec.HolderIdentity), now.age(l)}
		})
	case "events", "events.events.k8s.io": // Both come as core Events.
		return define("Last Seen,Type,Reason,Object,+Subobject,+Source,Message,+First Seen,+Count,+Name", eventCells)
	case "resourcequotas":
		return define("Name,Request,Limit,Age", quotaCells)
	case "rolebindings.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io":
		return define("Name,Role,Age,+Users,+Groups,+ServiceAccounts", bindingCells)
	case "persistentvolumeclaims":
		return define("Name,Status,Volume,Capacity,Access Modes,StorageClass,VolumeAttributesClass,Age,+VolumeMode", claimCells)
	case "persistentvolumes":
		const headings = "Name,Capacity,Access Modes,Reclaim Policy,Status,Claim,StorageClass,VolumeAttributesClass,Reason,Age,+VolumeMode"
		return define(headings, volumeCells)
	case "storageclasses.storage.k8s.io":
		return define("Name,Provisioner,ReclaimPolicy,VolumeBindingMode,AllowVolumeExpansion,Age", storageClassCells)
	case "nodes":
		return define("Name,Status,Roles,Age,Version,+Internal-IP,+External-IP,+OS-Image,+Kernel-Version,+Container-Runtime", nodeCells)
	}
	return Set{}
}

func eventCells(e *corev1.Event, now clock) []any {
	first := cmp.Or(e.FirstTimestamp, metav1.Time(e.EventTime))
	last, count := cmp.Or(e.LastTimestamp, first), max(e.Count, 1)
	if e.Series != nil {
		last, count = metav1.Time(e.Series.LastObservedTime), e.Series.Count
	}
	about := strings.TrimSuffix(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, "/")
	source := strings.TrimSuffix(cmp.Or(e.Source.Component, e.ReportingController)+", "+cmp.Or(e.Source.Host, e.ReportingInstance), ", ")
	return []any{
		now.since(last), e.Type, e.Reason, about, e.InvolvedObject.FieldPath, source, strings.TrimSpace(e.Message), now.since(first),
		count, e.Name,
	}
}

func quotaCells(q *corev1.ResourceQuota, now clock) []any {
	var requests, limits []string
	for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		used, hard := q.Status.Used[name], q.Status.Hard[name]
		if text := fmt.Sprintf("%s: %s/%s", name, &used, &hard); strings.HasPrefix(text, "limits.") {
			limits = append(limits, text)
		} else {
			requests = append(requests, text)
		}
	}
	return []any{q.Name, strings.Join(requests, ", "), strings.Join(limits, ", "), now.age(q)}
}

func bindingCells(b *rbacv1.RoleBinding, now clock) []any {
	byKind := map[string][]string{}
	for _, subject := range b.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			subject.Name = subject.Namespace + "/" + subject.Name
		}
		byKind[subject.Kind] = append(byKind[subject.Kind], subject.Name)
	}
	names := func(kind string) string { return strings.Join(byKind[kind], ", ") }
	role := b.RoleRef.Kind + "/" + b.RoleRef.Name
	return []any{b.Name, role, now.age(b), names(rbacv1.UserKind), names(rbacv1.GroupKind), names(rbacv1.ServiceAccountKind)}
}

func claimCells(c *corev1.PersistentVolumeClaim, now clock) []any {
	var capacity, modes string
	if c.Spec.VolumeName != "" {
		capacity, modes = c.Status.Capacity.Storage().String(), accessModes(c.Status.AccessModes)
	}
	class := cmp.Or(c.Annotations[corev1.BetaStorageClassAnnotation], orZero(c.Spec.StorageClassName))
	return []any{
		c.Name, phaseOrTerminating(c, string(c.Status.Phase)), c.Spec.VolumeName, capacity, modes, class,
		spellOr(c.Spec.VolumeAttributesClassName, unset), now.age(c), spellOr(c.Spec.VolumeMode, unset),
	}
}

func volumeCells(v *corev1.PersistentVolume, now clock) []any {
	claim := ""
	if ref := v.Spec.ClaimRef; ref != nil {
		claim = ref.Namespace + "/" + ref.Name
	}
	return []any{
		v.Name, v.Spec.Capacity.Storage().String(), accessModes(v.Spec.AccessModes), v.Spec.PersistentVolumeReclaimPolicy,
		phaseOrTerminating(v, string(v.Status.Phase)), claim,
		cmp.Or(v.Annotations[corev1.BetaStorageClassAnnotation], v.Spec.StorageClassName),
		spellOr(v.Spec.VolumeAttributesClassName, unset), v.Status.Reason, now.age(v), spellOr(v.Spec.VolumeMode, unset),
	}
}

func phaseOrTerminating(object metav1.Object, phase string) string {
	if object.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

func accessModes(modes []corev1.PersistentVolumeAccessMode) string {
	all := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod}
	var present []string
	for i, short := range []string{"RWO", "ROX", "RWX", "RWOP"} {
		if slices.Contains(modes, all[i]) {
			present = append(present, short)
		}
	}
	return strings.Join(present, ",")
}

func storageClassCells(c *storagev1.StorageClass, now clock) []any {
	name := c.Name
	if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
		name += " (default)"
	}
	return []any{name, c.Provisioner, orZero(c.ReclaimPolicy), orZero(c.VolumeBindingMode), orZero(c.AllowVolumeExpansion), now.age(c)}
}

func nodeCells(n *corev1.Node, now clock) []any {
	status := "Unknown"
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status = map[bool]string{true: "Ready", false: "NotReady"}[condition.Status == corev1.ConditionTrue]
		}
	}
	if n.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	roles := []string{n.Labels["kubernetes.io/role"]}
	for label := range n.Labels {
		if role, isRole := strings.CutPrefix(label, "node-role.kubernetes.io/"); isRole {
			roles = append(roles, role)
		}
	}
	addresses := map[corev1.NodeAddressType]string{corev1.NodeInternalIP: none, corev1.NodeExternalIP: none}
	for _, address := range slices.Backward(n.Status.Addresses) {
		addresses[address.Type] = address.Address
	}
	info := n.Status.NodeInfo
	return []any{
		n.Name, status, cmp.Or(strings.Join(sortedSet(roles), ","), none), now.age(n), info.KubeletVersion,
		addresses[corev1.NodeInternalIP], addresses[corev1.NodeExternalIP],
		cmp.Or(info.OSImage, unknown), cmp.Or(info.KernelVersion, unknown), cmp.Or(info.ContainerRuntimeVersion, unknown),
	}
}
