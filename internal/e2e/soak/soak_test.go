// Package soak runs three collectors, three replicators and three NATS servers
// under random writes and faults, and checks the outcome against what the
// writers were acknowledged. `make test` runs it briefly, `make soak` for long.
package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var (
	faultCount   = flag.Int("faults", 16, "number of faults; each 16 hold one of every kind")
	faultSpacing = flag.Duration("spacing", time.Second, "longest pause between two faults")
	seed         = flag.Uint64("seed", 1, "seed of the writes and the faults")
)

const (
	size = 3
	log  = subjects.Log("default")
)

type system struct {
	plane                   *testenv.ControlPlane
	nats                    []*testenv.NATS
	natsURL, keyFile        string
	js                      jetstream.JetStream
	natsProxies             []*testenv.Proxy
	apiProxy                *testenv.Proxy
	collectors, replicators []victim
	recorded, targets       []string
}

func startSystem(t *testing.T) *system {
	s := &system{nats: testenv.NewNATSCluster(t, size), plane: testenv.NewControlPlane(t, testenv.Options{}), keyFile: filepath.Join(t.TempDir(), "key")}
	var direct, proxied []string
	for _, server := range s.nats {
		proxy := testenv.NewProxy(t, server.Address)
		s.natsProxies, direct, proxied = append(s.natsProxies, proxy), append(direct, server.URL), append(proxied, "nats://"+proxy.Address)
	}
	s.natsURL, s.apiProxy = strings.Join(direct, ","), testenv.NewProxy(t, s.plane.Address)
	s.js = testenv.Connect(t, s.natsURL)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testenv.Must(t, s.plane.WriteKubeconfig(kubeconfig, s.apiProxy.Address, s.plane.Token("admin")))
	testenv.Must(t, s.run(t, "keygen", "-f", s.keyFile))
	testenv.Eventually(t, func() error { return s.run(t, "setup", "--replicas=3") })

	for range 2 {
		s.recorded = append(s.recorded, s.plane.CreateNamespace(t, "recorded", nil, map[string]string{"watch-namespace": "true"}))
		s.targets = append(s.targets, s.plane.CreateNamespace(t, "target", nil, nil))
	}
	for i := range sources {
		_, err := s.plane.Client.CoreV1().Secrets(s.recorded[0]).Create(t.Context(), s.source(i, 0), metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	var awaits []func()
	service := func(args ...string) victim {
		listen := testenv.FreeAddress()
		args = append(args, "--kubeconfig", kubeconfig, "--nats-url", strings.Join(proxied, ","), "--listen", listen)
		var process *testenv.Process
		v := victim{"a " + args[0], listen, func() *testenv.Process { return process }, func() { process = testenv.StartDecklog(t, args...) }}
		v.start()
		awaits = append(awaits, func() { process.AwaitReady(t, listen) })
		return v
	}
	for range size {
		s.collectors = append(s.collectors, service("collector", "--key-file", s.keyFile, "--include", "configmaps,secrets,deployments,services"))
		s.replicators = append(s.replicators, service("replicator"))
	}
	for _, await := range awaits {
		await()
	}
	testenv.Eventually(t, func() error { return s.copiesEqualSources(t.Context()) })
	return s
}

func (s *system) run(t *testing.T, args ...string) error {
	if result := testenv.Decklog(t, append(args, "--nats-url", s.natsURL)...); result.Status != 0 {
		return fmt.Errorf("decklog %s: exit status %d\n%s%s", args[0], result.Status, result.Stdout, result.Stderr)
	}
	return nil
}

func TestSoak(t *testing.T) {
	s := startSystem(t)
	writes := make([][]write, 2)
	attempt := func(rng *rand.Rand, writer int) {
		if w, acknowledged := s.changeConfigMap(rng, writer); acknowledged {
			writes[writer] = append(writes[writer], w)
		}
	}
	// A calm start gives the checker's own test some records to spoil.
	for calm := rand.New(rand.NewPCG(*seed, 0)); len(writes[0]) < 40; {
		attempt(calm, 0)
	}
	testenv.Eventually(t, func() error {
		calm := evidence{writes: writes[0]}
		err := s.gather(t.Context(), &calm)
		if err == nil {
			_, err = calm.check()
		}
		return err
	})

	writing, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for writer := range writes {
		writers.Go(func() {
			for rng := rand.New(rand.NewPCG(*seed, uint64(10+writer))); pause(writing, 50*time.Millisecond); {
				attempt(rng, writer)
			}
		})
	}
	writers.Go(func() {
		for rng := rand.New(rand.NewPCG(*seed, 1)); pause(writing, time.Second); {
			s.disturbSecrets(writing, rng)
		}
	})
	faults := s.inflict(t, rand.New(rand.NewPCG(*seed, 2)), *faultCount)
	stop()
	writers.Wait()

	e := evidence{writes: slices.Concat(writes...)}
	var count tally
	testenv.Eventually(t, func() (err error) {
		if err = s.gather(t.Context(), &e); err == nil {
			count, err = e.check()
		}
		return err
	})
	testenv.Eventually(t, func() error { return s.copiesEqualSources(t.Context()) })
	testenv.Eventually(t, func() error { return s.run(t, "verify", "--public-key", s.keyFile+".pub") })
	checkTheChecker(t, e)
	t.Logf("seed %d, %d faults: %v", *seed, *faultCount, faults)
	t.Logf("%d acknowledged changes: %d recorded once, %d inside %d gaps", len(e.writes), count.recorded, count.inGaps, count.gaps)
}

// gather reads the ConfigMaps' records, their gaps, and their state in the cluster.
func (s *system) gather(ctx context.Context, e *evidence) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	e.log, e.cluster = nil, map[subjects.Object]string{}
	for _, namespace := range s.recorded {
		list, err := s.plane.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			e.cluster[subjects.Object{Namespace: namespace, Kind: configMaps, Name: item.Name}] = item.ResourceVersion
		}
	}
	consumer, err := s.js.OrderedConsumer(ctx, log.Stream(), jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{log.Filter(subjects.Object{Kind: configMaps}), log.Gap(configMaps)}, InactiveThreshold: 5 * time.Second,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for pending := true; pending; {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return err
		}
		r, err := record.Decode(msg.Subject(), metadata.Sequence.Stream, msg.Headers(), msg.Data())
		if err != nil {
			return err
		}
		e.log, pending = append(e.log, r), metadata.NumPending > 0
	}
	return nil
}
