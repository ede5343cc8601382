package main

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// kubeStandIn answers as an API server that has kube-system and no ConfigMaps. The chart's tests use a real one.
type kubeStandIn struct {
	*httptest.Server
	kubeconfig, authority string
	searches              atomic.Int32
}

func newKubeStandIn(t *testing.T, systemUID string) *kubeStandIn {
	k := &kubeStandIn{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	k.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, "/configmaps") {
			k.searches.Add(1)
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"ConfigMapList"}`)
		} else {
			fmt.Fprintf(w, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"uid":%q}}`, systemUID)
		}
	}))
	t.Cleanup(k.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.Certificate().Raw})
	k.authority = fmt.Sprintf("%x", sha256.Sum256(authority))
	testenv.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"mine": {Server: k.URL, CertificateAuthorityData: authority}},
		Contexts:       map[string]*clientcmdapi.Context{"mine": {Cluster: "mine"}},
		CurrentContext: "mine",
	}, k.kubeconfig))
	return k
}

// clusterLog writes a log with one ConfigMap in each namespace, which is made at start and changed two minutes later.
func clusterLog(t *testing.T, server *testenv.NATS, cluster, authority string, start time.Time, namespaces ...string) *testlog.Writer {
	w := testlog.New(t, server.Connect(t), cluster)
	identity := map[string]any{"namespaces": map[string]string{"kube-system": "uid-" + cluster}, "authority": authority}
	w.Note(w.Log.Identity(), record.IdentityNote, identity)
	for _, namespace := range namespaces {
		w.Namespace(record.Started, namespace)
	}
	for i, change := range []record.Type{record.Created, record.Updated} {
		w.Now = start.Add(time.Duration(i) * 2 * time.Minute)
		for _, namespace := range namespaces {
			w.Put(change, namespace+"/configmaps/prices", fmt.Sprintf(`"data":{"tea":"%s-%d"}`, cluster, i))
		}
	}
	w.Alive("one")
	return w
}

func TestSeveralClusters(t *testing.T) {
	t.Parallel()
	server, start := testenv.NewNATS(t), time.Now().Add(-time.Hour)
	clusterLog(t, server, "default", "", start, "shop", "bank")
	clusterLog(t, server, "us", "", start.Add(time.Minute), "shop").Outage(record.Gap, time.Minute, "configmaps")
	us, elsewhere, gone := newKubeStandIn(t, "uid-us"), newKubeStandIn(t, "uid-elsewhere"), newKubeStandIn(t, "")
	gone.Close()
	key := filepath.Join(t.TempDir(), "key")
	testenv.Decklog(t, "keygen", "-f", key)
	words := strings.NewReplacer("US", us.kubeconfig, "ELSEWHERE", elsewhere.kubeconfig, "GONE", gone.kubeconfig, "KEY", key)
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"clusters --kubeconfig US", 0, `(?m)^ +default .*\n\* +us `, `^$`},
		{"get -n shop --kubeconfig US", 0, `prices`, `log of cluster "default", but kube context "mine" is cluster "us"`},
		{"get -n shop --kubeconfig ELSEWHERE", 0, `prices`, `"default", which is not the cluster of kube context "mine"`},
		{"get -n shop --kubeconfig GONE", 0, `prices`, `"default"; this NATS has default, us`},
		{"get -n shop --kubeconfig US --cluster-name default", 0, `prices`, `^$`},
		{"verify --public-key KEY.pub --kubeconfig US", 1, `DECKLOG_LOG_default`, `but kube context "mine" is cluster "us"`},
		{"export -f KEY.gz --installation decklog", 2, `^$`, `each say where the log is`},
		{"history cm -n shop --clusters us,default", 0, `^default .*created.*\nus .*created.*\ndefault .*updated.*\nus .*updated.*\n$`,
			`^warning: cluster us: gap`},
		{"history cm -n shop --clusters * -o json", 0, `(?m)^\{"cluster":"us",.*"us-1"`, `gap`},
		{"history cm --clusters u* -o csv", 0, `^cluster,time,.*\nus,`, `gap`},
		{"get cm --clusters *", 0, `^CLUSTER +NAMESPACE .*\ndefault +bank .*\ndefault +shop .*\nus +shop `, `^$`},
		{"get cm/prices -n shop --clusters us -o yaml", 0, `(?s)decklog.io/cluster: us.*kind: List`, `^$`},
		{"get cm -n shop --clusters * -o custom-columns=TEA:.data.tea", 0, `^CLUSTER +TEA\ndefault +default-1\nus +us-1\n$`, `^$`},
		{"get cm -n bank --clusters * --strict", 1, `default +configmap/prices`, `warning: cluster us: the log has no namespace "bank"`},
		{"get cm/other -n shop --clusters *", 1, `^$`, `cluster default: .*not found.*cluster us: .*not found`},
		{`find cm --clusters * --where object.data.tea=="us-0"`, 0, `^CLUSTER .*\nus +shop .*\n$`, ``},
		{`find cm -n bank --clusters * --where false --expect-none`, 1, `^$`, `proves nothing`},
		{"status --clusters *", 0, `(?s)^CLUSTER.*\ndefault +Log:.*\nus +Gaps: +.*configmaps may be missing`, `^$`},
		{"status --clusters * -o json", 0, `(?s)"clusters": \[.*"cluster": "us"`, `^$`},
		{"get -n shop --clusters us,eu", 1, `^$`, `cluster eu: .*no such log`},
		{"get --clusters eu*", 1, `^$`, `no cluster in this NATS matches`},
		{"get --clusters * --at seq:3", 2, `^$`, `give a time`},
		{"get --clusters * --clean", 2, `^$`, `one cluster`},
		{"get --clusters a.>", 2, `^$`, `not a cluster's name`},
		{"get --cluster-name us,eu", 2, `^$`, `use --clusters`},
	} {
		got := testenv.Decklog(t, append(strings.Fields(words.Replace(c.args)), "--nats-url", server.URL)...)
		if got.Status != c.status || !regexp.MustCompile(c.stdout).MatchString(got.Stdout) ||
			!regexp.MustCompile(c.stderr).MatchString(got.Stderr) {
			t.Errorf("%s: %+v", c.args, got)
		}
	}
}

// It is not parallel, since it changes the environment and NATS's default address.
func TestALogAtTheDefaultAddressComesBeforeAnInstallation(t *testing.T) {
	server, kube := testenv.NewNATS(t), newKubeStandIn(t, "uid-default")
	for _, entry := range append(testenv.Home(t), "NATS_URL=", "DECKLOG_NATS_URL=", "KUBECONFIG="+kube.kubeconfig) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	usual := defaultNATS
	defaultNATS = server.URL
	defer func() { defaultNATS = usual }()
	get := func() (status int, output string) {
		var text strings.Builder
		return execute(t.Context(), []string{"decklog", "get", "cm", "-o", "csv"}, strings.NewReader(""), &text, &text), text.String()
	}

	if status, output := get(); status != 1 || !strings.Contains(output, "helm upgrade --install") || kube.searches.Load() != 1 {
		t.Errorf("with no log at the default address: status %d: %s", status, output)
	}
	clusterLog(t, server, "default", kube.authority, time.Now().Add(-time.Hour), "shop")
	if status, output := get(); status != 0 || !strings.HasPrefix(output, "namespace,") || kube.searches.Load() != 1 {
		t.Errorf("with a log there: status %d: %s", status, output)
	}

	// Every stand-in has the same CA, as all of minikube's clusters do.
	t.Setenv("KUBECONFIG", newKubeStandIn(t, "uid-elsewhere").kubeconfig)
	if _, output := get(); !strings.Contains(output, "which is not the cluster of kube context") {
		t.Errorf("with another cluster that has the same CA: %s", output)
	}
	t.Setenv("KUBECONFIG", kube.kubeconfig)
	kube.Close()
	if status, output := get(); status != 0 || !strings.HasPrefix(output, "namespace,") {
		t.Errorf("after the cluster has gone: status %d: %s", status, output)
	}
}
