package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a nats-server process with JetStream. It can be killed and started again on the same port and files.
type NATS struct {
	*Process
	// Address is the host and port for clients, and URL the same with its scheme.
	Address, URL string
	// StoreDir holds JetStream's files.
	StoreDir string

	configFile, monitor string
}

// NewNATS starts a server for this test. Any lines given are added to its configuration.
func NewNATS(t testing.TB, config ...string) *NATS {
	t.Helper()
	server := configureNATS(t, config)
	server.Start(t)
	return server
}

// Domain is a line for [NewNATS]. It names a folder again, or the server would keep its streams where every other one does.
func Domain(t testing.TB, name string) string {
	return fmt.Sprintf("jetstream {domain: %q, store_dir: %q}", name, t.TempDir())
}

// NewNATSCluster starts a JetStream cluster for this test and waits until it has a leader.
func NewNATSCluster(t testing.TB, size int, config ...string) []*NATS {
	t.Helper()
	routes := make([]string, size)
	for i := range routes {
		routes[i] = FreeAddress()
	}
	servers := make([]*NATS, size)
	for i, route := range routes {
		cluster := fmt.Sprintf("server_name: n%d\ncluster {name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\"]}", i, route, strings.Join(routes, `", "nats://`))
		servers[i] = configureNATS(t, append([]string{cluster}, config...))
		servers[i].Start(t)
	}
	for _, server := range servers {
		server.awaitHealth(t, "")
	}
	return servers
}

func configureNATS(t testing.TB, config []string) *NATS {
	t.Helper()
	dir := t.TempDir()
	n := &NATS{Address: FreeAddress(), StoreDir: filepath.Join(dir, "store"), configFile: filepath.Join(dir, "nats.conf"), monitor: FreeAddress()}
	n.URL = "nats://" + n.Address
	text := fmt.Sprintf("listen: %q\nhttp: %q\njetstream {store_dir: %q}\n%s\n", n.Address, n.monitor, n.StoreDir, strings.Join(config, "\n"))
	Must(t, os.WriteFile(n.configFile, []byte(text), 0o600))
	return n
}

// Start starts the server, again after Kill or Stop, and waits until it takes connections.
func (n *NATS) Start(t testing.TB) {
	t.Helper()
	n.Process = Start(t, Tool(t, "nats-server"), []string{"-c", n.configFile})
	n.awaitHealth(t, "?js-server-only=true")
}

// StartOnSmallDisk is [NATS.Start] for a server that can write no file beyond size bytes.
// nats-server treats that error as it does a full disk, which only root could provide.
func (n *NATS) StartOnSmallDisk(t testing.TB, size int) {
	t.Helper()
	limited := fmt.Sprintf(`ulimit -f %d && exec "$0" "$@"`, size/512)
	n.Process = Start(t, "/bin/sh", []string{"-c", limited, Tool(t, "nats-server"), "-c", n.configFile})
	n.awaitHealth(t, "?js-server-only=true")
}

func (n *NATS) awaitHealth(t testing.TB, query string) {
	t.Helper()
	Must(t, n.await(t.Context(), func() error {
		_, err := Get("http://" + n.monitor + "/healthz" + query)
		return err
	}))
}

// Connect returns a client that reconnects until the test ends.
func (n *NATS) Connect(t testing.TB, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	return Connect(t, n.URL, options...)
}

// Connect returns a client of the server at url that reconnects until the test ends.
func Connect(t testing.TB, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	if url == "" {
		t.Fatal("no NATS address: nats.go would dial the default port, which is not this test's")
	}
	conn, err := nats.Connect(url, append([]nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(nats.DefaultReconnectJitter)}, options...)...)
	Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	Must(t, err)
	return js
}
