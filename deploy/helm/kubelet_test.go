package chart

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

// pod is a pod template run as a local process, since the control plane has no
// kubelet. Its arguments, environment, files and token all come from what the
// API server holds. Only paths and addresses are changed, to local ones.
type pod struct {
	*testenv.Process
	release *release
	name    string
	spec    corev1.PodSpec
	root    string
}

// address returns the loopback address that stands for a port of a pod.
func (r *release) address(pod string, port int32) string {
	key := fmt.Sprintf("%s:%d", pod, port)
	if r.addresses[key] == "" {
		r.addresses[key] = testenv.FreeAddress()
	}
	return r.addresses[key]
}

func (r *release) startPod(t *testing.T, name string, spec corev1.PodSpec, extraArgs ...string) *pod {
	t.Helper()
	p := &pod{release: r, name: name, spec: spec, root: t.TempDir()}
	container, local := spec.Containers[0], p.localNames()
	for _, mount := range container.VolumeMounts {
		folder := filepath.Join(p.root, mount.MountPath)
		if !slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name }) {
			claimed := filepath.Join(r.volumes, mount.Name+"-"+name)
			testenv.Must(t, errors.Join(os.MkdirAll(claimed, 0o700), os.Symlink(claimed, folder)))
		}
		testenv.Must(t, os.MkdirAll(folder, 0o700))
		for file, content := range p.files(t, mount.Name, local) {
			testenv.Must(t, os.WriteFile(filepath.Join(folder, file), content, 0o400))
		}
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, local.Replace(arg))
	}
	env := append(testenv.Home(t), p.environment(t, local)...)
	if *spec.AutomountServiceAccountToken {
		env = append(env, "KUBECONFIG="+r.plane.KubeconfigFor(t, r.plane.ServiceAccountToken(t, r.namespace, spec.ServiceAccountName)))
	}
	program := testenv.Tool(t, "nats-server")
	if container.Name != "nats" {
		program = testenv.Binary(t)
	}
	p.Process = testenv.Start(t, program, append(args, extraArgs...), env...)
	return p
}

// runHook runs the hook's Job if there is a new one, and reports its end as the Job controller would.
func (r *release) runHook(t *testing.T) {
	t.Helper()
	jobs := r.plane.Client.BatchV1().Jobs(r.namespace)
	list, err := jobs.List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=passwords"})
	testenv.Must(t, err)
	for _, job := range list.Items {
		if job.Status.StartTime != nil {
			continue
		}
		job.Status.StartTime = new(metav1.Now())
		conditions := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
		if !r.hookFails {
			r.startPod(t, job.Name, job.Spec.Template.Spec).awaitSuccess(t)
			conditions = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
			job.Status.CompletionTime = job.Status.StartTime
		}
		for _, condition := range conditions {
			job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
		}
		_, err := jobs.UpdateStatus(t.Context(), &job, metav1.UpdateOptions{})
		testenv.Must(t, err)
	}
}

func (p *pod) localNames() *strings.Replacer {
	r := p.release
	names := []string{"decklog-nats." + r.namespace + ".svc:4222", r.address("decklog-nats-0", 4222)}
	for i := range 3 {
		peer := fmt.Sprintf("decklog-nats-%d", i)
		names = append(names, peer+".decklog-nats-peers."+r.namespace+".svc:6222", r.address(peer, 6222))
	}
	for _, port := range p.spec.Containers[0].Ports {
		address := r.address(p.name, port.ContainerPort)
		names = append(names, fmt.Sprintf("0.0.0.0:%d", port.ContainerPort), address, fmt.Sprintf("=:%d", port.ContainerPort), "="+address)
	}
	for _, mount := range p.spec.Containers[0].VolumeMounts {
		names = append(names, mount.MountPath, filepath.Join(p.root, mount.MountPath))
	}
	return strings.NewReplacer(names...)
}

func (p *pod) files(t *testing.T, volumeName string, local *strings.Replacer) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for _, volume := range p.spec.Volumes {
		switch {
		case volume.Name != volumeName:
		case volume.ConfigMap != nil:
			config, err := p.release.plane.Client.CoreV1().ConfigMaps(p.release.namespace).Get(t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
			testenv.Must(t, err)
			for name, text := range config.Data {
				files[name] = []byte(local.Replace(text))
			}
		case volume.Secret != nil && len(volume.Secret.Items) == 0:
			maps.Copy(files, p.release.secret(t, volume.Secret.SecretName))
		case volume.Secret != nil:
			for _, item := range volume.Secret.Items {
				files[item.Path] = []byte(p.release.entry(t, volume.Secret.SecretName, item.Key))
			}
		}
	}
	return files
}

func (p *pod) environment(t *testing.T, local *strings.Replacer) []string {
	t.Helper()
	container := p.spec.Containers[0]
	fields := map[string]string{"metadata.name": p.name, "metadata.namespace": p.release.namespace}
	values := map[string]string{}
	var env []string
	for _, variable := range container.Env {
		var value string
		switch from := variable.ValueFrom; {
		case from == nil:
			value = regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(local.Replace(variable.Value), func(reference string) string {
				return values[reference[2:len(reference)-1]]
			})
		case from.SecretKeyRef != nil:
			value = p.release.entry(t, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		case from.FieldRef != nil:
			value = fields[from.FieldRef.FieldPath]
		}
		values[variable.Name] = value
		env = append(env, variable.Name+"="+value)
	}
	return env
}

// awaitReady waits until all of the pod's probes pass.
func (p *pod) awaitReady(t *testing.T) {
	t.Helper()
	container := p.spec.Containers[0]
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe == nil {
			continue
		}
		url := p.url(probe.HTTPGet.Port.StrVal) + probe.HTTPGet.Path
		testenv.Eventually(t, func() error {
			select {
			case <-p.Done():
				t.Fatalf("pod %s ended", p.name)
			default:
			}
			_, err := testenv.Get(url)
			return err
		})
	}
}

func (p *pod) url(portName string) string {
	for _, port := range p.spec.Containers[0].Ports {
		if port.Name == portName {
			return "http://" + p.release.address(p.name, port.ContainerPort)
		}
	}
	return "no port named " + portName
}
