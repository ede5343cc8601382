package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var shared struct {
	once  sync.Once
	plane *ControlPlane
	err   error
}

// Main is the TestMain of a package that calls [Shared].
func Main(m *testing.M) {
	status := m.Run()
	if shared.plane != nil {
		shared.plane.Close()
	}
	os.Exit(status)
}

// Shared returns the one control plane of this test package, which runs
// [Housekeeping]. Tests keep to namespaces of their own, and never stop it. A
// namespace that opts in by annotation or label is recorded by every test's collector.
func Shared(t testing.TB) *ControlPlane {
	t.Helper()
	shared.once.Do(func() {
		shared.plane, shared.err = LaunchControlPlane(context.Background(), Options{Controllers: Housekeeping()})
	})
	Must(t, shared.err)
	return shared.plane
}

// NewControlPlane starts a control plane for this test alone. It costs several seconds: prefer [Shared].
func NewControlPlane(t testing.TB, options Options) *ControlPlane {
	t.Helper()
	plane, err := LaunchControlPlane(t.Context(), options)
	Must(t, err)
	t.Cleanup(plane.Close)
	return plane
}

// UniqueName returns prefix with a random ending, fit for a namespace or a cluster name.
func UniqueName(prefix string) string { return fmt.Sprintf("%s-%08x", prefix, rand.Uint32()) }

// CreateNamespace creates a namespace with a unique name that starts with prefix, and returns the name.
func (c *ControlPlane) CreateNamespace(t testing.TB, prefix string, labels, annotations map[string]string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: UniqueName(prefix), Labels: labels, Annotations: annotations}}
	_, err := c.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	Must(t, err)
	return namespace.Name
}

// ServiceAccountToken returns a bearer token of an existing ServiceAccount.
func (c *ControlPlane) ServiceAccountToken(t testing.TB, namespace, name string) string {
	t.Helper()
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Must(t, err)
	return request.Status.Token
}

// KubeconfigFor returns the path of a kubeconfig for a bearer token.
func (c *ControlPlane) KubeconfigFor(t testing.TB, token string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, c.WriteKubeconfig(path, c.Address, token))
	return path
}

// RunKubectl runs kubectl as admin and returns its output.
func (c *ControlPlane) RunKubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	path, err := FindTool("kubectl")
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, path, append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.path("kubectl")}, args...)...)
	var stderr strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(output), err
}

// Kubectl is [ControlPlane.RunKubectl] for tests.
func (c *ControlPlane) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	output, err := c.RunKubectl(t.Context(), stdin, args...)
	Must(t, err)
	return output
}
