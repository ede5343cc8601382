// Package bench measures the collector beside a baseline and beside the limit,
// each in a process of its own, in one run. docs/performance.md has the method.
package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// TestMain lets the test binary stand in for the programs that decklog is compared with.
func TestMain(m *testing.M) {
	rival := map[string]func(*rest.Config) error{"baseline": runBaseline, "reader": runReader}[os.Getenv("BENCH_RIVAL")]
	if rival == nil {
		testenv.Main(m)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err == nil {
		config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
		err = rival(config)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func startRival(b *testing.B, name, kubeconfig, natsURL string) *testenv.Process {
	b.Helper()
	self, err := os.Executable()
	testenv.Must(b, err)
	process := testenv.Start(b, self, nil, "BENCH_RIVAL="+name, "KUBECONFIG="+kubeconfig, "NATS_URL="+natsURL)
	process.AwaitOutput(b, "in sync")
	return process
}

// runBaseline is the usual design: a dynamic informer for every namespaced
// kind but Events, and each change marshalled and published to JetStream.
func runBaseline(config *rest.Config) error {
	ctx := context.Background()
	conn, err := nats.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		return err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	if _, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "BASELINE", Subjects: []string{"baseline.>"}}); err != nil {
		return err
	}
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerPreferredNamespacedResources()
	if err != nil {
		return err
	}
	var failure atomic.Pointer[error]
	publish := func(item any) {
		if object, ok := item.(*unstructured.Unstructured); ok {
			data, err := object.MarshalJSON()
			if err == nil {
				_, err = js.Publish(ctx, "baseline."+object.GetNamespace()+"."+object.GetKind()+"."+subjects.Escape(object.GetName()), data)
			}
			if err != nil {
				failure.Store(&err)
			}
		}
	}
	informers := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0)
	var synced []cache.InformerSynced
	for _, list := range lists {
		groupVersion, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			if resource.Name != "events" && slices.Contains(resource.Verbs, "watch") {
				handler, err := informers.ForResource(groupVersion.WithResource(resource.Name)).Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
					AddFunc: publish, UpdateFunc: func(_, item any) { publish(item) }, DeleteFunc: publish,
				})
				if err != nil {
					return err
				}
				synced = append(synced, handler.HasSynced)
			}
		}
	}
	informers.Start(nil)
	cache.WaitForCacheSync(nil, synced...)
	fmt.Println("in sync")
	for failure.Load() == nil {
		time.Sleep(time.Second)
	}
	return *failure.Load()
}

// runReader is the limit: it reads the Deployments' watch bytes and throws them away.
func runReader(config *rest.Config) error {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return err
	}
	page, err := client.Get().AbsPath(deploymentsPath).Param("limit", "1").DoRaw(context.Background())
	if err != nil {
		return err
	}
	body, err := client.Get().AbsPath(deploymentsPath).Param("watch", "true").Param("resourceVersion", manifest.Text(page, "metadata", "resourceVersion")).Stream(context.Background())
	if err != nil {
		return err
	}
	fmt.Println("in sync")
	_, err = io.Copy(io.Discard, body)
	return fmt.Errorf("the watch ended: %w", err)
}
