package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/cli/local"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/subjects"
)

// runMachine is one user's machine: its commands share a home folder and a kubeconfig.
type runMachine struct {
	t    *testing.T
	home local.Home
	env  []string
}

func newRunMachine(t *testing.T, kubeconfig string) *runMachine {
	home := t.TempDir()
	return &runMachine{t: t, home: local.Home(filepath.Join(home, ".local", "share", "decklog")), env: []string{"HOME=" + home, "XDG_DATA_HOME=", "KUBECONFIG=" + kubeconfig}}
}

// start gives each command credentials that do not exist. `run` and whoever finds it must ignore them,
// and a command that fails to find it stops there, before it dials the default port.
func (m *runMachine) start(args []string, env ...string) *testenv.Process {
	return testenv.Start(m.t, testenv.Binary(m.t), args, append(append(env, m.env...), "NATS_CREDS="+filepath.Join(string(m.home), "missing"))...)
}

func (m *runMachine) run(args []string, env ...string) (*testenv.Process, local.Notice) {
	m.t.Helper()
	process := m.start(append([]string{"run", "--nats-port=0", "--include=configmaps,secrets"}, args...), env...)
	process.AwaitOutput(m.t, "NATS is listening")
	running := m.home.Running()
	if len(running) != 1 || !strings.HasPrefix(running[0].URL, "nats://127.0.0.1:") || !strings.Contains(process.Stderr(), running[0].URL) {
		m.t.Fatalf("running: %v", running)
	}
	return process, running[0]
}

func (m *runMachine) expectFailure(status int, want string, args ...string) {
	m.t.Helper()
	process := m.start(args)
	if got := process.Wait(); got != status || !strings.Contains(process.Stderr(), want) {
		m.t.Errorf("%v: status %d, want %d and %q in:\n%s", args, got, status, want, process.Stderr())
	}
}

func runCreateSecret(t *testing.T, plane *testenv.ControlPlane, namespace, name string) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": "hunter2"}}
	_, err := plane.Client.CoreV1().Secrets(namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	testenv.Must(t, err)
}

func runAwaitSecret(t *testing.T, js jetstream.JetStream, namespace, name string) (msg *jetstream.RawStreamMsg) {
	t.Helper()
	log := subjects.Log("default")
	testenv.Eventually(t, func() error {
		stream, err := js.Stream(t.Context(), log.Stream())
		if err == nil {
			msg, err = stream.GetLastMsgForSubject(t.Context(), log.Object(subjects.Object{Namespace: namespace, Kind: subjects.Kind{Resource: "secrets"}, Name: name}))
		}
		return err
	})
	return msg
}

func TestRunRecordsWithNothingElseInstalled(t *testing.T) {
	t.Parallel()
	plane := testenv.Shared(t)
	namespace := plane.CreateNamespace(t, "run", nil, nil)
	machine := newRunMachine(t, plane.Kubeconfig)
	runCreateSecret(t, plane, namespace, "first")

	outside := testenv.NewNATS(t)
	process, notice := machine.run([]string{"-n", namespace, "--retention", "30d"}, "NATS_URL="+outside.URL)
	process.AwaitOutput(t, "NATS_URL is set")
	js := testenv.Connect(t, notice.URL)
	first := runAwaitSecret(t, js, namespace, "first")
	js.Conn().Close()
	key, err := keys.Load(filepath.Join(machine.home.DataDir("throwaway"), "decklog.key"))
	testenv.Must(t, err)
	if !strings.Contains(string(first.Data), "hmac-sha256:"+key.ID()) {
		t.Errorf("not digested under the folder's key: %s", first.Data)
	}
	machine.expectFailure(1, "in use by another", "run", "--nats-port=0")
	machine.expectFailure(1, `records context "other"`, "history", "-n", namespace, "--context", "other")

	process.Kill()
	if running := machine.home.Running(); len(running) > 0 {
		t.Errorf("after kill -9: %v", running)
	}
	runCreateSecret(t, plane, namespace, "second")
	machine.expectFailure(1, "--shorten-retention", "run", "--nats-port=0", "--retention", "1d")
	process, notice = machine.run([]string{"-n", namespace})
	machine.start([]string{"tail", "-n", namespace, "--since", "1h"}).AwaitOutput(t, "second")
	js = testenv.Connect(t, notice.URL)
	if again := runAwaitSecret(t, js, namespace, "first"); again.Sequence != first.Sequence {
		t.Errorf("the restart recorded an unchanged object again, at %d", again.Sequence)
	}
	testlog.AwaitIndex(t, js, "default")
	js.Conn().Close()
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	if _, err := outside.Connect(t).Stream(t.Context(), subjects.Log("default").Stream()); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("the server of NATS_URL has a log: %v", err)
	}
}

func TestRunWritesToTheServerOfNATSURLFlag(t *testing.T) {
	t.Parallel()
	plane, outside := testenv.Shared(t), testenv.NewNATS(t)
	namespace, dir := plane.CreateNamespace(t, "run", nil, nil), t.TempDir()
	runCreateSecret(t, plane, namespace, "first")
	testenv.StartDecklog(t, "run", "--kubeconfig", plane.Kubeconfig, "--nats-url", outside.URL, "--data-dir", dir, "-n", namespace, "--include=secrets")
	runAwaitSecret(t, outside.Connect(t), namespace, "first")
	if _, err := os.Stat(filepath.Join(dir, "jetstream")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("it started a server of its own too: %v", err)
	}
}

func TestRunNamesWhatStopsIt(t *testing.T) {
	t.Parallel()
	unconfigured := newRunMachine(t, os.DevNull)
	unconfigured.expectFailure(1, "--kubeconfig", "run", "--nats-port=0")
	if _, err := os.Stat(string(unconfigured.home)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a failed start left a data folder: %v", err)
	}

	// Nothing listens at this API server's address, which the test has reserved.
	plane, kubeconfig := testenv.Shared(t), filepath.Join(t.TempDir(), "kubeconfig")
	nowhere := testenv.FreeAddress()
	testenv.Must(t, plane.WriteKubeconfig(kubeconfig, nowhere, "token"))
	machine := newRunMachine(t, kubeconfig)
	occupant, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer occupant.Close()
	machine.expectFailure(1, "already in use", "run", "--nats-port", fmt.Sprint(occupant.Addr().(*net.TCPAddr).Port))
	machine.expectFailure(2, "give a port", "run", "--nats-port=70000")

	process, _ := machine.run(nil)
	process.AwaitOutput(t, nowhere)
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}
