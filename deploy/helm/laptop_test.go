package chart

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/decklog/decklog/internal/cli/installation"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/test/testenv"
)

// startNode registers a Node, and binds NATS's Pods to it. Its kubelet's address is a server that speaks the
// port-forward protocol and nothing else. So a tunnel passes through the real API server, with its RBAC and its upgrades.
func (r *release) startNode(t *testing.T, pods int) {
	t.Helper()
	addresses := map[string]string{}
	for n := range pods {
		name := fmt.Sprint("decklog-nats-", n)
		addresses["/portForward/"+r.namespace+"/"+name] = r.address(name, 4222)
	}
	kubelet := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		forwardPort(w, request, addresses[request.URL.Path])
	}))
	kubelet.TLS = &tls.Config{NextProtos: []string{"http/1.1"}}
	kubelet.StartTLS()
	t.Cleanup(kubelet.Close)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(kubelet.Listener.Addr().(*net.TCPAddr).Port)
	_, err := r.plane.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	testenv.Must(t, err)

	set, err := r.plane.Client.AppsV1().StatefulSets(r.namespace).Get(t.Context(), "decklog-nats", metav1.GetOptions{})
	testenv.Must(t, err)
	for n := range pods {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(set.Name, "-", n)}, Spec: *set.Spec.Template.Spec.DeepCopy()}
		pod.Spec.NodeName, pod.Spec.Containers[0].VolumeMounts = node.Name, nil
		_, err := r.plane.Client.CoreV1().Pods(r.namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
}

// forwardPort serves one connection: an error stream, and then a data stream that it joins to address.
func forwardPort(w http.ResponseWriter, request *http.Request, address string) {
	if _, err := httpstream.Handshake(request, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			streams <- stream
		}()
		return nil
	})
	if conn == nil {
		return
	}
	defer func() { <-conn.CloseChan() }()
	byType := map[string]httpstream.Stream{}
	for range 2 {
		select {
		case stream := <-streams:
			defer stream.Close()
			byType[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			return
		}
	}
	data := byType[corev1.StreamTypeData]
	server, err := net.Dial("tcp", address)
	if err != nil {
		fmt.Fprint(byType[corev1.StreamTypeError], err)
		return
	}
	go func() {
		_, _ = io.Copy(server, data)
		server.Close()
	}()
	_, _ = io.Copy(data, server)
}

// checkLaptop names the installation, since a command would otherwise first try NATS's default port, which is not this test's.
func (r *release) checkLaptop(t *testing.T, server *pod, shop, bank string) {
	r.startNode(t, 1)
	start := func(user, command string, args ...string) *testenv.Process {
		args = append([]string{command, "--installation", r.namespace, "--kubeconfig", r.plane.KubeconfigFor(t, r.plane.Token(user))},
			args...)
		return testenv.StartDecklog(t, args...)
	}
	as := func(user, command string, args ...string) testenv.Result {
		process := start(user, command, args...)
		return testenv.Result{Status: process.Wait(), Stdout: process.Stdout(), Stderr: process.Stderr()}
	}
	refused := func(result testenv.Result, remedy string) {
		t.Helper()
		if result.Status != 1 || !strings.Contains(result.Stderr, remedy) || strings.Contains(result.Stdout, "vault") {
			t.Errorf("want a refusal with %q: %+v", remedy, result)
		}
	}

	refused(as("alice", "status"), "kubectl -n "+r.namespace+" create rolebinding NAME --role=decklog-reading --user=USER")
	refused(as("admin", "status", "--installation", shop), "helm upgrade --install")
	r.kubectl(t, "create", "rolebinding", "alice", "--role=decklog-reading", "--user=alice")
	r.kubectl(t, "create", "rolebinding", "bob", "--role=decklog-reading-"+shop, "--user=bob")
	shows(t, func() testenv.Result { return as("alice", "history", "cm", "-A") }, "prices", "vault")
	shows(t, func() testenv.Result { return as("bob", "get", "cm") }, "prices")
	shows(t, func() testenv.Result { return as("bob", "at", "now", "--", testenv.Tool(t, "kubectl"), "get", "cm") }, "prices")
	refused(as("bob", "at", "1s", "--", testenv.Tool(t, "kubectl"), "get", "cm", "-n", bank), "Forbidden")
	refused(as("bob", "history", "-n", bank), "--role=decklog-reading --user")
	for _, secret := range []string{"decklog-credentials", "decklog-login"} {
		if _, err := r.plane.RunKubectl(t.Context(), "", "--as=bob", "-n", r.namespace, "get", "secret", secret); err == nil {
			t.Errorf("a reader of one namespace may read %s", secret)
		}
	}
	// Other tests install the chart on this control plane too, so a search finds this release alone or among several.
	found, err := installation.Find(t.Context(), r.plane.Config, installation.Search{})
	if outcome := fmt.Sprint(found, err); !strings.Contains(outcome, r.namespace+"/decklog") {
		t.Errorf("searching the cluster gave %s", outcome)
	}

	tail, page := start("alice", "tail", "cm", "-n", bank, "--since", "1h"), testenv.FreeAddress()
	ui := start("alice", "ui", "--listen", page)
	tail.AwaitOutput(t, "vault")
	ui.AwaitReady(t, page)
	server.Stop()
	refused(as("alice", "status"), "NATS is not listening")
	r.startPod(t, server.name, server.spec).awaitReady(t)
	r.plane.Kubectl(t, "", "-n", bank, "create", "configmap", "after-the-restart")
	tail.AwaitOutput(t, "after-the-restart")
	ui.AwaitReady(t, page)
}

// checkTunnel connects through whichever of an installation's servers is up.
func (r *release) checkTunnel(t *testing.T, pods int, client testenv.KeyPair) {
	t.Helper()
	r.startNode(t, pods)
	found, err := installation.Find(t.Context(), r.plane.Config, installation.Search{Place: r.namespace})
	testenv.Must(t, err)
	login, err := found.Login(t.Context(), nil)
	testenv.Must(t, err)
	options := found.Connection(login)
	options.CertFile, options.KeyFile = client.Cert, client.Key
	conn, err := natsconn.Dial(options)
	testenv.Must(t, err)
	defer conn.Close()
	testenv.Must(t, conn.FlushTimeout(testenv.Patience))
}
