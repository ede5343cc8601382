// Package soak runs three collectors, three replicators, three NATS servers and
// two API servers under random writes and faults, and checks the outcome against
// what the writers were acknowledged. `make test` runs it briefly, `make soak` for long.
package soak

import (
	"context"
	"errors"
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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

var (
	faultCount   = flag.Int("faults", 17, "number of faults; 51 hold every kind, and 17 all but the kill and restart of one API server")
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
	// started has every collector and replicator so far.
	started []*testenv.Process
	theirs  *corev1.Secret
	outages []outage
}

func startSystem(t *testing.T) *system {
	plane := testenv.NewControlPlane(t, testenv.Options{APIServers: 2, PriorityAndFairness: true})
	s := &system{nats: testenv.NewNATSCluster(t, size), plane: plane, keyFile: filepath.Join(t.TempDir(), "key")}
	var direct, proxied []string
	for _, server := range s.nats {
		proxy := testenv.NewProxy(t, server.Address)
		s.natsProxies, direct, proxied = append(s.natsProxies, proxy), append(direct, server.URL), append(proxied, "nats://"+proxy.Address)
	}
	s.natsURL, s.apiProxy = strings.Join(direct, ","), testenv.NewProxy(t, s.plane.Address)
	s.js = testenv.Connect(t, s.natsURL)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	// The services do not act as admin, whom priority and fairness exempts.
	plane.Kubectl(t, "", "create", "clusterrolebinding", "services", "--clusterrole=cluster-admin", "--user=alice")
	testenv.Must(t, s.plane.WriteKubeconfig(kubeconfig, s.apiProxy.Address, s.plane.Token("alice")))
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
	var err error
	s.theirs, err = s.plane.Client.CoreV1().Secrets(s.plane.CreateNamespace(t, "target", nil, nil)).
		Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: sourceName(0)}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	service := func(args ...string) victim {
		listen := testenv.FreeAddress()
		args = append(args, "--kubeconfig", kubeconfig, "--nats-url", strings.Join(proxied, ","), "--listen", listen)
		var process *testenv.Process
		v := victim{"a " + args[0], listen, func() *testenv.Process { return process }, func() {
			process = testenv.StartDecklog(t, args...)
			s.started = append(s.started, process)
		}}
		v.start()
		return v
	}
	for range size {
		s.collectors = append(s.collectors,
			service("collector", "--key-file", s.keyFile, "--include", "configmaps,secrets,serviceaccounts,limitranges"))
		s.replicators = append(s.replicators, service("replicator"))
	}
	s.awaitServices(t)
	testenv.Eventually(t, func() error { return s.copiesEqualSources(t.Context()) })
	return s
}

// awaitServices asks each one, since the others would cover for one that is stuck.
func (s *system) awaitServices(t *testing.T) {
	for _, service := range slices.Concat(s.collectors, s.replicators) {
		service.process().AwaitReady(t, service.unit)
	}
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
		if w, acknowledged := s.change(rng, writer); acknowledged {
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
	var answers []answer
	writers.Go(func() {
		for rng := rand.New(rand.NewPCG(*seed, 3)); pause(writing, time.Second); {
			if a, ok := s.ask(writing, s.recorded[rng.IntN(len(s.recorded))], time.Duration(rng.IntN(20))*time.Second); ok {
				answers = append(answers, a)
			}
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
	testenv.Eventually(t, func() error { return s.readersRebuild(t.Context(), e.cluster) })
	testenv.Eventually(t, func() error { return s.noValueLeaked(t.Context()) })
	testenv.Must(t, s.theirsIsUntouched(t.Context()))
	s.awaitServices(t)
	testenv.Eventually(t, func() error { return s.run(t, "verify", "--public-key", s.keyFile+".pub") })
	checkTheChecker(t, e)
	testenv.Must(t, checkGapWidths(count.gaps, s.outages))
	// However long the faults have kept readers warned, that must end.
	testenv.Eventually(t, func() error {
		last, ok := s.ask(t.Context(), s.recorded[0], 0)
		if !ok {
			return errors.New("readers are still warned")
		}
		answers = append(answers, last)
		return nil
	})
	for _, a := range answers {
		testenv.Must(t, a.check(e.writes))
	}
	if count.inGaps*100 >= len(e.writes) {
		t.Errorf("%d of %d changes lie inside gaps", count.inGaps, len(e.writes))
	}
	t.Logf("the gaps are %s", describe(count.gaps))
	t.Logf("seed %d, %d faults: %v", *seed, *faultCount, faults)
	t.Logf("%d acknowledged changes: %d recorded once, %d inside %d gaps; %d answers without a warning",
		len(e.writes), count.recorded, count.inGaps, len(count.gaps), len(answers))
}
