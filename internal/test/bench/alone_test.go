package bench

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/test/testenv"
)

// replayer serves copies of one recorded Deployment faster than an API server
// can, and passes every other request to a real one. Change n, counted from 1,
// has resourceVersion n and belongs to object (n-1) % objects.
type replayer struct {
	objects int
	format  string
	version atomic.Int64
	lists   atomic.Int64
	real    http.Handler
}

func startReplayer(b *testing.B, objects int) (r *replayer, kubeconfig string) {
	plane := testenv.NewControlPlane(b, testenv.Options{})
	recorded, err := plane.Client.RESTClient().Get().AbsPath("/apis/apps/v1/namespaces", populate(b, plane, 1), "deployments", appName(0)).SetHeader("Accept", "application/json").DoRaw(b.Context())
	testenv.Must(b, err)
	id, err := manifest.Identify(recorded)
	testenv.Must(b, err)
	transport, err := rest.TransportFor(plane.Config)
	testenv.Must(b, err)
	r = &replayer{objects: objects, real: &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorHandler: func(http.ResponseWriter, *http.Request, error) {},
		Rewrite: func(request *httputil.ProxyRequest) { request.SetURL(&url.URL{Scheme: "https", Host: plane.Address}) },
	}}
	r.format = strings.NewReplacer("%", "%%", "\n", "", id.Name, "app-%[1]d", id.UID, id.UID[:24]+"%012[1]d", `"resourceVersion":"`+id.ResourceVersion, `"resourceVersion":"%[2]d`).Replace(string(recorded))
	r.version.Store(int64(objects))
	b.Logf("each Deployment is %d bytes", len(recorded))

	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2 = true
	server.StartTLS()
	b.Cleanup(server.Close)
	kubeconfig = filepath.Join(b.TempDir(), "kubeconfig")
	testenv.Must(b, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"replayer": {Server: server.URL, InsecureSkipTLSVerify: true}},
		Contexts: map[string]*clientcmdapi.Context{"replayer": {Cluster: "replayer"}}, CurrentContext: "replayer",
	}, kubeconfig))
	return r, kubeconfig
}

func (r *replayer) writeChange(out io.Writer, version int) {
	fmt.Fprintf(out, r.format, (version-1)%r.objects, version)
}

func (r *replayer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !strings.HasSuffix(request.URL.Path, "/deployments") {
		r.real.ServeHTTP(w, request)
		return
	}
	out, query := bufio.NewWriterSize(w, 64<<10), request.URL.Query()
	defer out.Flush()
	if query.Has("watch") {
		version, _ := strconv.Atoi(query.Get("resourceVersion"))
		for ; request.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			for ; version < int(r.version.Load()) && request.Context().Err() == nil; version++ {
				fmt.Fprint(out, `{"type":"MODIFIED","object":`)
				r.writeChange(out, version+1)
				fmt.Fprint(out, "}\n")
			}
			out.Flush()
			w.(http.Flusher).Flush()
		}
		return
	}
	latest := int(r.version.Load())
	fmt.Fprintf(out, `{"metadata":{"resourceVersion":"%d"},"items":[`, latest)
	if query.Get("limit") != "1" {
		r.lists.Add(1)
		for version := latest - r.objects + 1; version < latest; version++ {
			r.writeChange(out, version)
			fmt.Fprint(out, ",")
		}
		r.writeChange(out, latest)
	}
	fmt.Fprint(out, "]}")
}

// BenchmarkCollectorAlone lists 100,000 objects, changes each of them as fast as it can, and restarts.
func BenchmarkCollectorAlone(b *testing.B) {
	const objects = 100_000
	source, kubeconfig := startReplayer(b, objects)
	s := newStage(b)
	collector, listen := s.startCollector(b, kubeconfig)
	awaitSealed(b, s.js)
	figures := map[string]float64{"first-start-MiB": peakMiB(b, collector)}
	change := func(count int) time.Duration {
		const updates = `decklog_collector_records_total{type="updated"}`
		began := time.Now()
		source.version.Add(int64(count))
		testenv.Eventually(b, func() error {
			if written := metric(b, listen, updates); written < float64(count) {
				return fmt.Errorf("%v changes of %d are stored", written, count)
			}
			return nil
		})
		return time.Since(began)
	}
	before, natsBefore := processorTime(b, collector), processorTime(b, s.nats.Process)
	figures["changes/s"] = objects / change(objects).Seconds()
	figures["cpu-µs"] = float64((processorTime(b, collector) - before).Microseconds()) / objects
	figures["nats-µs"] = float64((processorTime(b, s.nats.Process) - natsBefore).Microseconds()) / objects
	awaitSealed(b, s.js)
	figures["peak-MiB"] = peakMiB(b, collector)
	collector.Stop()

	began, lists := time.Now(), source.lists.Load()
	_, listen = s.startCollector(b, kubeconfig)
	change(1)
	figures["restart-s"], figures["relists"] = time.Since(began).Seconds(), float64(source.lists.Load()-lists)
	report(b, figures)
}
