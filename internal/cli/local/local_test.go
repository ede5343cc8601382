package local_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/cli/local"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/test/testenv"
)

func openDir(t *testing.T) *local.Dir {
	t.Helper()
	dir, err := local.OpenDir(filepath.Join(t.TempDir(), "new folder"))
	testenv.Must(t, err)
	t.Cleanup(func() { dir.Close() })
	return dir
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func freePort(t *testing.T) int {
	t.Helper()
	_, text, _ := strings.Cut(testenv.FreeAddress(), ":")
	port, err := strconv.Atoi(text)
	testenv.Must(t, err)
	return port
}

func TestEachContextHasItsOwnFolderInsideHome(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "A", "/", "..", ":", "_", " ", "ü", "\x00", "\\", strings.Repeat("x", 300)}
	owners := map[string]string{}
	for range 5000 {
		var name string
		for range random.IntN(5) {
			name += pieces[random.IntN(len(pieces))]
		}
		path := local.Home("/home").DataDir(name)
		if filepath.Dir(path) != "/home/contexts" || len(filepath.Base(path)) > 255 {
			t.Fatalf("context %q gets %q", name, path)
		}
		// Some file systems ignore case.
		if other, taken := owners[strings.ToLower(path)]; taken && other != name {
			t.Fatalf("contexts %q and %q share %q", name, other, path)
		}
		owners[strings.ToLower(path)] = name
	}
}

func TestAFolderHasOneHolder(t *testing.T) {
	dir := openDir(t)
	_, err := local.OpenDir(dir.Path)
	wantError(t, err, dir.Path, "in use", "--data-dir")
	testenv.Must(t, dir.Close())
	again, err := local.OpenDir(dir.Path)
	testenv.Must(t, err)
	testenv.Must(t, again.Close())
}

func TestAFileIsNoFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, nil, 0o600))
	_, err := local.OpenDir(path)
	wantError(t, err, path, "not a directory", "--data-dir")
}

func TestTheKeyIsMadeOnceAndNeverReplaced(t *testing.T) {
	dir := openDir(t)
	var path string
	var ids []string
	for range 2 {
		var err error
		path, err = dir.KeyFile()
		testenv.Must(t, err)
		key, err := keys.Load(path)
		testenv.Must(t, err)
		ids = append(ids, key.ID())
	}
	if ids[0] != ids[1] {
		t.Errorf("the key changed: %v", ids)
	}
	testenv.Must(t, os.Remove(path))
	_, err := dir.KeyFile()
	wantError(t, err, "put the key back")
}

func TestServerPorts(t *testing.T) {
	dir := openDir(t)
	port := freePort(t)
	address := fmt.Sprintf("127.0.0.1:%d", port)
	urlOn := func(port local.Port) string {
		server, err := dir.StartServer(port, zerolog.Nop())
		testenv.Must(t, err)
		defer server.Close()
		return server.URL()
	}
	preferred := local.Port{Number: port, OrElse: true}
	if got := urlOn(preferred); got != "nats://"+address {
		t.Errorf("with %s free, it listens on %s", address, got)
	}

	occupant, err := net.Listen("tcp", address)
	testenv.Must(t, err)
	defer occupant.Close()
	_, err = dir.StartServer(local.Port{Number: port}, zerolog.Nop())
	wantError(t, err, strconv.Itoa(port), "already in use", "--nats-port")
	if got := urlOn(preferred); got == "nats://"+address || !strings.HasPrefix(got, "nats://127.0.0.1:") {
		t.Errorf("with %s taken, it listens on %s", address, got)
	}
	if last, got := urlOn(local.Port{Number: freePort(t)}), urlOn(preferred); got != last {
		t.Errorf("it fell back to %s, not to the %s of last time", got, last)
	}
}

func TestServerKeepsMessagesAcrossRestarts(t *testing.T) {
	dir := openDir(t)
	for want := uint64(1); want <= 2; want++ {
		server, err := dir.StartServer(local.Port{}, zerolog.Nop())
		testenv.Must(t, err)
		js := testenv.Connect(t, server.URL())
		_, err = js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "kept"})
		testenv.Must(t, err)
		ack, err := js.Publish(t.Context(), "kept", nil)
		testenv.Must(t, err)
		if ack.Sequence != want {
			t.Errorf("sequence %d, want %d", ack.Sequence, want)
		}
		js.Conn().Close()
		server.Close()
	}
}

func TestServerReportsAnUnusableStore(t *testing.T) {
	dir := openDir(t)
	testenv.Must(t, os.WriteFile(filepath.Join(dir.Path, "jetstream"), nil, 0o600))
	_, err := dir.StartServer(local.Port{}, zerolog.Nop())
	wantError(t, err, dir.Path, "not a directory", "--data-dir")
}

func TestANoticeCountsUntilItIsWithdrawn(t *testing.T) {
	home := local.Home(t.TempDir())
	notice := local.Notice{Source: local.Source{Context: "dev"}, URL: "url", DataDir: "/data"}
	withdraw, err := home.Announce(notice)
	testenv.Must(t, err)
	if got := home.Running(); !slices.Equal(got, []local.Notice{notice}) {
		t.Errorf("running: %v", got)
	}
	// A copy has the files but no lock, as after a crash.
	crashed := t.TempDir()
	testenv.Must(t, os.CopyFS(crashed, os.DirFS(string(home))))
	withdraw()
	if got := append(home.Running(), local.Home(crashed).Running()...); len(got) > 0 {
		t.Errorf("still running: %v", got)
	}
}

func TestChoose(t *testing.T) {
	run := func(context, server, cluster string) local.Notice {
		return local.Notice{Source: local.Source{Context: context, APIServer: server, ClusterName: cluster}, URL: context + server + cluster}
	}
	dev, prod, namesake, named := run("dev", "a", "default"), run("prod", "b", "default"), run("dev", "c", "default"), run("dev", "a", "eu")
	nothing := local.Source{ClusterName: "default"}
	for name, test := range map[string]struct {
		running      []local.Notice
		wanted       local.Source
		contextNamed bool
		want         local.Notice
		refusal      string
	}{
		"the only one, with no kubeconfig":  {running: []local.Notice{dev}, wanted: nothing, want: dev},
		"the only one, of another context":  {running: []local.Notice{dev}, wanted: prod.Source, want: dev},
		"that of the current context":       {running: []local.Notice{dev, prod}, wanted: prod.Source, want: prod},
		"namesakes by their API server":     {running: []local.Notice{dev, namesake}, wanted: namesake.Source, want: namesake},
		"by cluster name":                   {running: []local.Notice{dev, named}, wanted: named.Source, want: named},
		"not another than the context told": {running: []local.Notice{dev}, wanted: prod.Source, contextNamed: true, refusal: `records context "prod"`},
		"no guess between two":              {running: []local.Notice{dev, prod}, wanted: nothing, refusal: "several"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := local.Choose(test.running, test.wanted, test.contextNamed)
			if test.refusal != "" {
				wantError(t, err, test.refusal, dev.URL, "--nats-url")
			} else if err != nil || got != test.want {
				t.Errorf("got %v, %v; want %v", got, err, test.want)
			}
		})
	}
}
