package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

func workloadColumns(kind string) Set {
	const template = ",+Containers,+Images,+Selector"
	switch kind {
	case "pods":
		return define("Name,Ready,Status,Restarts,Age,+IP,+Node,+Nominated Node,+Readiness Gates", podCells)
	case "deployments.apps":
		return define("Name,Ready,Up-to-date,Available,Age"+template, func(d *appsv1.Deployment, now clock) []any {
			ready := ratio(d.Status.ReadyReplicas, ptr.Deref(d.Spec.Replicas, 1))
			return withTemplate(d.Spec.Template, d.Spec.Selector, d.Name, ready, d.Status.UpdatedReplicas, d.Status.AvailableReplicas,
				now.age(d))
		})
	case "replicasets.apps":
		return define("Name,Desired,Current,Ready,Age"+template, func(r *appsv1.ReplicaSet, now clock) []any {
			return withTemplate(r.Spec.Template, r.Spec.Selector,
				r.Name, ptr.Deref(r.Spec.Replicas, 1), r.Status.Replicas, r.Status.ReadyReplicas, now.age(r))
		})
	case "replicationcontrollers":
		return define("Name,Desired,Current,Ready,Age"+template, func(r *corev1.ReplicationController, now clock) []any {
			return withTemplate(ptr.Deref(r.Spec.Template, corev1.PodTemplateSpec{}), &metav1.LabelSelector{MatchLabels: r.Spec.Selector},
				r.Name, ptr.Deref(r.Spec.Replicas, 1), r.Status.Replicas, r.Status.ReadyReplicas, now.age(r))
		})
	case "statefulsets.apps":
		return define("Name,Ready,Age,+Containers,+Images", func(s *appsv1.StatefulSet, now clock) []any {
			names, images := containers(s.Spec.Template)
			return []any{s.Name, ratio(s.Status.ReadyReplicas, ptr.Deref(s.Spec.Replicas, 1)), now.age(s), names, images}
		})
	case "daemonsets.apps":
		return define("Name,Desired,Current,Ready,Up-to-date,Available,Node Selector,Age"+template, daemonSetCells)
	case "controllerrevisions.apps":
		return define("Name,Controller,Revision,Age", revisionCells)
	case "jobs.batch":
		return define("Name,Status,Completions,Duration,Age"+template, jobCells)
	case "cronjobs.batch":
		return define("Name,Schedule,Timezone,Suspend,Active,Last Schedule,Age"+template, cronJobCells)
	case "horizontalpodautoscalers.autoscaling":
		return define("Name,Reference,Targets,MinPods,MaxPods,Replicas,Age", autoscalerCells)
	case "poddisruptionbudgets.policy":
		return define("Name,Min Available,Max Unavailable,Allowed Disruptions,Age", func(b *policyv1.PodDisruptionBudget, now clock) []any {
			return []any{
				b.Name, spellOr(b.Spec.MinAvailable, "N/A"), spellOr(b.Spec.MaxUnavailable, "N/A"), b.Status.DisruptionsAllowed, now.age(b),
			}
		})
	}
	return Set{}
}

func containers(template corev1.PodTemplateSpec) (names, images string) {
	return join(template.Spec.Containers, func(c corev1.Container) string { return c.Name }),
		join(template.Spec.Containers, func(c corev1.Container) string { return c.Image })
}

// withTemplate adds the containers, images and selector to cells.
func withTemplate(template corev1.PodTemplateSpec, selector *metav1.LabelSelector, cells ...any) []any {
	names, images := containers(template)
	return append(cells, names, images, metav1.FormatLabelSelector(selector))
}

func daemonSetCells(d *appsv1.DaemonSet, now clock) []any {
	s := d.Status
	return withTemplate(d.Spec.Template, d.Spec.Selector, d.Name, s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.NumberReady,
		s.UpdatedNumberScheduled, s.NumberAvailable, labels.FormatLabels(d.Spec.Template.Spec.NodeSelector), now.age(d))
}

func revisionCells(r *appsv1.ControllerRevision, now clock) []any {
	controller := none
	if owner := metav1.GetControllerOf(r); owner != nil {
		controller = strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
	}
	return []any{r.Name, controller, r.Revision, now.age(r)}
}

func jobCells(job *batchv1.Job, now clock) []any {
	completions := ratio(job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
		completions += fmt.Sprintf(" of %d", parallelism)
	}
	took, end := "", now
	if job.Status.CompletionTime != nil {
		end = clock(job.Status.CompletionTime.Time)
	}
	if job.Status.StartTime != nil {
		took = end.since(*job.Status.StartTime)
	}
	return withTemplate(job.Spec.Template, job.Spec.Selector, job.Name, jobStatus(job), completions, took, now.age(job))
}

func jobStatus(job *batchv1.Job) string {
	firstTrue := func(types ...batchv1.JobConditionType) string {
		for _, t := range types {
			isTrue := func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue }
			if slices.ContainsFunc(job.Status.Conditions, isTrue) {
				return string(t)
			}
		}
		return ""
	}
	status := cmp.Or(firstTrue(batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet), "Running")
	if job.DeletionTimestamp != nil {
		status = "Terminating"
	}
	return cmp.Or(firstTrue(batchv1.JobComplete, batchv1.JobFailed), status)
}

func cronJobCells(c *batchv1.CronJob, now clock) []any {
	last, suspended := none, unset
	if c.Status.LastScheduleTime != nil {
		last = now.since(*c.Status.LastScheduleTime)
	}
	if c.Spec.Suspend != nil {
		suspended = map[bool]string{true: "True", false: "False"}[*c.Spec.Suspend]
	}
	job := c.Spec.JobTemplate.Spec
	return withTemplate(job.Template, job.Selector,
		c.Name, c.Spec.Schedule, spellOr(c.Spec.TimeZone, none), suspended, len(c.Status.Active), last, now.age(c))
}

func autoscalerCells(h *autoscalingv2.HorizontalPodAutoscaler, now clock) []any {
	const most = 2
	var metrics []string
	for i, spec := range h.Spec.Metrics[:min(most, len(h.Spec.Metrics))] {
		var status autoscalingv2.MetricStatus
		if i < len(h.Status.CurrentMetrics) {
			status = h.Status.CurrentMetrics[i]
		}
		metrics = append(metrics, spellMetric(spec, status))
	}
	targets := cmp.Or(strings.Join(metrics, ", "), none)
	if more := len(h.Spec.Metrics) - most; more > 0 {
		targets += fmt.Sprintf(" + %d more...", more)
	}
	scaled := h.Spec.ScaleTargetRef.Kind + "/" + h.Spec.ScaleTargetRef.Name
	return []any{h.Name, scaled, targets, spellOr(h.Spec.MinReplicas, unset), h.Spec.MaxReplicas, h.Status.CurrentReplicas, now.age(h)}
}

// spellMetric gives a metric's value over its target, such as "cpu: 40%/80%".
func spellMetric(spec autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) string {
	spell := func(current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget, averageMark string) string {
		switch {
		case target.AverageValue != nil:
			return spellOr(current.AverageValue, unknown) + "/" + target.AverageValue.String() + averageMark
		case target.Value != nil:
			return spellOr(current.Value, unknown) + "/" + target.Value.String()
		}
		return percent(current.AverageUtilization, unknown) + "/" + percent(target.AverageUtilization, "<auto>")
	}
	switch {
	case spec.Resource != nil:
		return string(spec.Resource.Name) + ": " + spell(orZero(status.Resource).Current, spec.Resource.Target, "")
	case spec.ContainerResource != nil:
		return string(spec.ContainerResource.Name) + ": " +
			spell(orZero(status.ContainerResource).Current, spec.ContainerResource.Target, "")
	case spec.Pods != nil:
		return spell(orZero(status.Pods).Current, spec.Pods.Target, "")
	case spec.Object != nil:
		return spell(orZero(status.Object).Current, spec.Object.Target, " (avg)")
	case spec.External != nil:
		return spell(orZero(status.External).Current, spec.External.Target, " (avg)")
	}
	return "<unknown type>"
}

func percent(value *int32, absent string) string {
	if value == nil {
		return absent
	}
	return fmt.Sprintf("%d%%", *value)
}

func orZero[T any](field *T) T {
	var zero T
	return ptr.Deref(field, zero)
}
