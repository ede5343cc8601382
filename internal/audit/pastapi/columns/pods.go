package columns

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func podCells(pod *corev1.Pod, now clock) []any {
	summary := summarize(pod)
	address, gates := none, none
	if len(pod.Status.PodIPs) > 0 {
		address = pod.Status.PodIPs[0].IP
	}
	if len(pod.Spec.ReadinessGates) > 0 {
		open := 0
		for _, gate := range pod.Spec.ReadinessGates {
			if holds(pod, gate.ConditionType) {
				open++
			}
		}
		gates = ratio(open, len(pod.Spec.ReadinessGates))
	}
	return []any{
		pod.Name, ratio(summary.ready, summary.containers), summary.status, summary.restarts.spell(now), now.age(pod),
		address, cmp.Or(pod.Spec.NodeName, none), cmp.Or(pod.Status.NominatedNodeName, none), gates,
	}
}

// podSummary is what a Pod's containers add up to. Sidecars count as containers.
type podSummary struct {
	status            string
	ready, containers int
	restarts          restarts
}

type restarts struct {
	count int32
	last  metav1.Time
}

func (r *restarts) add(container corev1.ContainerStatus) {
	r.count += container.RestartCount
	if ended := container.LastTerminationState.Terminated; ended != nil && r.last.Before(&ended.FinishedAt) {
		r.last = ended.FinishedAt
	}
}

func (r restarts) spell(now clock) string {
	if r.count == 0 || r.last.IsZero() {
		return fmt.Sprint(r.count)
	}
	return fmt.Sprintf("%d (%s ago)", r.count, now.since(r.last))
}

func summarize(pod *corev1.Pod) podSummary {
	s := podSummary{status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), containers: len(pod.Spec.Containers)}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonSchedulingGated {
			s.status = condition.Reason
		}
	}
	sidecarRestarts, initialized := s.addInitContainers(pod)
	if initialized || holds(pod, corev1.PodInitialized) {
		s.restarts = sidecarRestarts
		s.addContainers(pod)
	}
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.status = "Unknown"
	case !finished:
		s.status = "Terminating"
	}
	return s
}

// addInitContainers stops at the first one that the Pod is still waiting for.
func (s *podSummary) addInitContainers(pod *corev1.Pod) (sidecarRestarts restarts, initialized bool) {
	sidecars := map[string]bool{}
	for _, container := range pod.Spec.InitContainers {
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			sidecars[container.Name] = true
		}
	}
	s.containers += len(sidecars)
	for i, container := range pod.Status.InitContainerStatuses {
		s.restarts.add(container)
		if sidecars[container.Name] {
			sidecarRestarts.add(container)
		}
		switch state := container.State; {
		case state.Terminated != nil && state.Terminated.ExitCode == 0:
			continue
		case sidecars[container.Name] && ptr.Deref(container.Started, false):
			if container.Ready {
				s.ready++
			}
			continue
		case state.Terminated != nil:
			s.status = "Init:" + whyEnded(state.Terminated)
		case state.Waiting != nil && state.Waiting.Reason != "" && state.Waiting.Reason != "PodInitializing":
			s.status = "Init:" + state.Waiting.Reason
		default:
			s.status = "Init:" + ratio(i, len(pod.Spec.InitContainers))
		}
		return sidecarRestarts, false
	}
	return sidecarRestarts, true
}

// addContainers takes the status from the first container that is not running.
func (s *podSummary) addContainers(pod *corev1.Pod) {
	running, failure := false, ""
	for _, container := range slices.Backward(pod.Status.ContainerStatuses) {
		s.restarts.add(container)
		switch state := container.State; {
		case state.Waiting != nil && state.Waiting.Reason != "":
			s.status = state.Waiting.Reason
		case state.Terminated != nil:
			if s.status = whyEnded(state.Terminated); state.Terminated.ExitCode != 0 {
				failure = s.status
			}
		case container.Ready && state.Running != nil:
			running = true
			s.ready++
		}
	}
	// One container that has completed does not speak for the others.
	switch {
	case s.status != "Completed":
	case running && holds(pod, corev1.PodReady):
		s.status = "Running"
	case failure != "":
		s.status = failure
	case running:
		s.status = "NotReady"
	}
}

func whyEnded(state *corev1.ContainerStateTerminated) string {
	switch {
	case state.Reason != "":
		return state.Reason
	case state.Signal != 0:
		return fmt.Sprintf("Signal:%d", state.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", state.ExitCode)
}

func holds(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}
