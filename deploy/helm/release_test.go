// Package chart tests the Helm chart: what it renders, and that decklog works
// with exactly its arguments, rights and NATS configuration. It has a control
// plane of its own, because its replicator acts on every namespace.
package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func chartPath(parts ...string) string {
	return filepath.Join(append([]string{testenv.Root(), "deploy", "helm", "decklog"}, parts...)...)
}

func run(t *testing.T, program string, args []string, env ...string) testenv.Result {
	t.Helper()
	process := testenv.Start(t, program, args, append(testenv.Home(t), env...)...)
	status := process.Wait()
	return testenv.Result{Stdout: process.Stdout(), Stderr: process.Stderr(), Status: status}
}

func succeeded(t *testing.T, result testenv.Result) string {
	t.Helper()
	if result.Status != 0 {
		t.Fatalf("exit status %d:\n%s%s", result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func helm(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	return run(t, testenv.Tool(t, "helm"), args)
}

func save(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func load(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func render(t *testing.T, namespace, values string) testenv.Result {
	t.Helper()
	return helm(t, "template", "decklog", chartPath(), "--namespace", namespace, "--kube-version", "1.34.0", "--values", save(t, values))
}

// release is an installation of the chart, in a namespace of its own that enforces the restricted profile.
type release struct {
	plane     *testenv.ControlPlane
	namespace string
	addresses map[string]string
	// volumes is the folder under which claimed volumes outlive their pods.
	volumes string
	// hookFails makes the pod of a Helm hook fail.
	hookFails bool
}

func newRelease(t *testing.T) *release {
	t.Helper()
	plane := testenv.Shared(t)
	namespace := plane.CreateNamespace(t, "decklog", map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}, nil)
	return &release{plane: plane, namespace: namespace, addresses: map[string]string{}, volumes: t.TempDir()}
}

func (r *release) helm(t *testing.T, args ...string) {
	t.Helper()
	succeeded(t, r.tryHelm(t, args...))
}

// tryHelm runs Helm, and the hook that Helm may wait for.
func (r *release) tryHelm(t *testing.T, args ...string) testenv.Result {
	t.Helper()
	args = append(args, "--namespace", r.namespace, "--kubeconfig", r.plane.Kubeconfig)
	if args[0] == "install" || args[0] == "upgrade" {
		// It takes most of Helm's time, and the API server checks the same.
		args = append(args, "--disable-openapi-validation")
	}
	process := testenv.Start(t, testenv.Tool(t, "helm"), args, testenv.Home(t)...)
	for {
		select {
		case <-process.Done():
			return testenv.Result{Status: process.Wait(), Stdout: process.Stdout(), Stderr: process.Stderr()}
		case <-time.After(100 * time.Millisecond):
			r.runHook(t)
		}
	}
}

// install installs or upgrades.
func (r *release) install(t *testing.T, values string) {
	t.Helper()
	r.helm(t, "upgrade", "--install", "decklog", chartPath(), "--values", save(t, values))
}

func (r *release) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return r.plane.Kubectl(t, "", append([]string{"--namespace", r.namespace}, args...)...)
}

func (r *release) createSecret(t *testing.T, name string, entries map[string]string) {
	t.Helper()
	_, err := r.plane.Client.CoreV1().Secrets(r.namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: entries}, metav1.CreateOptions{})
	testenv.Must(t, err)
}

func (r *release) secret(t *testing.T, name string) map[string][]byte {
	t.Helper()
	secret, err := r.plane.Client.CoreV1().Secrets(r.namespace).Get(t.Context(), name, metav1.GetOptions{})
	testenv.Must(t, err)
	return secret.Data
}

func (r *release) entry(t *testing.T, secret, key string) string {
	t.Helper()
	value, found := r.secret(t, secret)[key]
	if !found {
		t.Fatalf("Secret %s has no %s", secret, key)
	}
	return string(value)
}

func (r *release) startJob(t *testing.T, component string) *pod {
	t.Helper()
	jobs, err := r.plane.Client.BatchV1().Jobs(r.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	if testenv.Must(t, err); len(jobs.Items) != 1 {
		t.Fatalf("there are %d %s Jobs", len(jobs.Items), component)
	}
	return r.startPod(t, jobs.Items[0].Name, jobs.Items[0].Spec.Template.Spec)
}

func (p *pod) awaitSuccess(t *testing.T) string {
	t.Helper()
	status := p.Wait()
	return succeeded(t, testenv.Result{Status: status, Stdout: p.Stdout(), Stderr: p.Stderr()})
}

// startDeployment starts one pod of a Deployment.
func (r *release) startDeployment(t *testing.T, name string, extraArgs ...string) *pod {
	t.Helper()
	deployment, err := r.plane.Client.AppsV1().Deployments(r.namespace).Get(t.Context(), name, metav1.GetOptions{})
	testenv.Must(t, err)
	return r.startPod(t, name, deployment.Spec.Template.Spec, extraArgs...)
}

func (r *release) statefulSet(t *testing.T, name string) *appsv1.StatefulSet {
	t.Helper()
	set, err := r.plane.Client.AppsV1().StatefulSets(r.namespace).Get(t.Context(), name, metav1.GetOptions{})
	testenv.Must(t, err)
	return set
}

// startNATS starts the StatefulSet's pods.
func (r *release) startNATS(t *testing.T) []*pod {
	t.Helper()
	set := r.statefulSet(t, "decklog-nats")
	var pods []*pod
	for i := range *set.Spec.Replicas {
		pods = append(pods, r.startPod(t, fmt.Sprintf("%s-%d", set.Name, i), set.Spec.Template.Spec))
	}
	for _, server := range pods {
		server.awaitReady(t)
	}
	return pods
}

func (r *release) natsURL() string { return "nats://" + r.address("decklog-nats-0", 4222) }

// as runs a decklog command as docs/install.md has it for a laptop.
func (r *release) as(t *testing.T, login string, args ...string) testenv.Result {
	t.Helper()
	return run(t, testenv.Binary(t), args, "NATS_URL="+r.natsURL(), "NATS_USER="+login, "NATS_PASSWORD="+r.entry(t, "decklog-credentials", login))
}

// shows waits until a command's output has every one of the texts.
func shows(t *testing.T, command func() testenv.Result, texts ...string) (output string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		result := command()
		output = result.Stdout
		for _, text := range texts {
			if result.Status != 0 || !strings.Contains(output, text) {
				return fmt.Errorf("exit status %d, wanted %q:\n%s%s", result.Status, text, output, result.Stderr)
			}
		}
		return nil
	})
	return output
}

// hadEveryRight fails if a pod's log tells of a refusal, which a retry or a fallback could otherwise hide.
func (p *pod) hadEveryRight(t *testing.T, except ...string) {
	t.Helper()
	for line := range strings.Lines(p.Stderr()) {
		refusal := strings.Contains(line, "Permissions Violation") || strings.Contains(line, "is forbidden: User")
		if refusal && !slices.ContainsFunc(except, func(text string) bool { return strings.Contains(line, text) }) {
			t.Errorf("%s: %s", p.name, line)
		}
	}
}
