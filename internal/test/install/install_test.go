//go:build install

// Package install installs the last commit outside the checkout, as users do,
// and runs it. It compiles everything afresh, so it has its own target: make test-install.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func execute(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func clone(t *testing.T) string {
	dir := t.TempDir()
	execute(t, dir, nil, "git", "clone", "--quiet", "file://"+testenv.Root(), ".")
	return dir
}

func TestGoInstallFromGit(t *testing.T) {
	const module = "github.com/decklog/decklog"
	source, bin := clone(t), t.TempDir()
	commit := execute(t, source, nil, "git", "rev-parse", "HEAD")
	execute(t, bin, []string{
		"GOBIN=" + bin, "GOPRIVATE=github.com/decklog", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + source + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", module+"/cmd/decklog@"+commit)
	recordsAChange(t, bin)
}

func TestReleaseArchive(t *testing.T) {
	source, unpacked := clone(t), t.TempDir()
	config, err := os.ReadFile(filepath.Join(source, ".goreleaser.yaml"))
	testenv.Must(t, err)
	// Only this machine's archive can be run.
	config = regexp.MustCompile(`targets: .*`).ReplaceAll(config, fmt.Appendf(nil, "targets: [%s_%s]", runtime.GOOS, runtime.GOARCH))
	testenv.Must(t, os.WriteFile(filepath.Join(source, ".goreleaser.yaml"), config, 0o600))
	execute(t, source, nil, testenv.Tool(t, "goreleaser"), "release", "--snapshot")
	archives, err := filepath.Glob(filepath.Join(source, "dist", "*.tar.gz"))
	if testenv.Must(t, err); len(archives) != 1 {
		t.Fatalf("archives: %v", archives)
	}
	execute(t, unpacked, nil, "tar", "-xzf", archives[0])
	testenv.Must(t, os.RemoveAll(source))
	for _, path := range []string{"LICENSE", "docs/install.md", "deploy/helm/decklog/templates/_pod.tpl", "deploy/manifests/kustomization.yaml"} {
		_, err := os.Stat(filepath.Join(unpacked, path))
		testenv.Must(t, err)
	}
	recordsAChange(t, unpacked)
}

// recordsAChange runs the decklog in bin, and reads its log back as a kubectl plugin.
func recordsAChange(t *testing.T, bin string) {
	plane := testenv.Shared(t)
	namespace := plane.CreateNamespace(t, "shop", nil, nil)
	testenv.Must(t, os.Symlink("decklog", filepath.Join(bin, "kubectl-decklog")))
	t.Chdir(t.TempDir())
	env := append(testenv.Home(t), "KUBECONFIG="+plane.Kubeconfig, "PATH="+bin)
	listen := testenv.FreeAddress()
	recorder := testenv.Start(t, filepath.Join(bin, "decklog"), []string{"run", "-n", namespace, "--nats-port=0", "--ui-listen", testenv.FreeAddress(), "--listen", listen}, env...)
	recorder.AwaitReady(t, listen)
	plane.Kubectl(t, "", "-n", namespace, "create", "configmap", "prices", "--from-literal=tea=3")
	testenv.Eventually(t, func() error {
		history := testenv.Start(t, testenv.Tool(t, "kubectl"), []string{"decklog", "history", "cm/prices", "-n", namespace, "-o", "json"}, env...)
		if history.Wait() != 0 || !strings.Contains(history.Stdout(), `"tea":"3"`) {
			return fmt.Errorf("history printed: %s%s", history.Stdout(), history.Stderr())
		}
		return nil
	})
	if status := recorder.Stop(); status != 0 {
		t.Errorf("run stopped with status %d", status)
	}
}
