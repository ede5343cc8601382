package sealer_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/collector/internal/sealer"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// start runs a sealer, and returns what stops it cleanly.
func start(t *testing.T, config sealer.Config) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = sealer.New(config).Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func (s *ship) state() evidence.State {
	s.t.Helper()
	state, err := evidence.ReadState(s.t.Context(), s.js, s.log)
	testenv.Must(s.t, err)
	return state
}

func (s *ship) awaitSealed(sequence uint64) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		state, err := evidence.ReadState(s.t.Context(), s.js, s.log)
		if err == nil && state.SealedTo < sequence {
			err = fmt.Errorf("sealed to %d of %d", state.SealedTo, sequence)
		}
		return err
	})
}

func TestAnIdleLogIsSealedRarelyAndOnStop(t *testing.T) {
	t.Parallel()
	s := newShip(t, testenv.NewNATS(t).Connect(t))
	var rounds atomic.Int64
	config := s.config()
	config.Observe = func(error) { rounds.Add(1) }
	stop := start(t, config)
	s.awaitSealed(s.write(record.Created, "shop", "a", ""))

	s.heartbeat()
	last := s.note(s.log.Cursor(configMap("", "").Kind, ""), record.CursorNote, record.Cursor{})
	enough := rounds.Load() + 5
	testenv.Eventually(t, func() error {
		if rounds.Load() < enough {
			return errors.New("the sealer is not running")
		}
		return nil
	})
	if report := s.mustVerify(); report.Seals != 1 || report.Unsealed != 2 || report.UnsealedRecords != 0 {
		t.Fatalf("bookkeeping alone was sealed at once: %+v", report)
	}
	stop()
	if state := s.state(); state.SealedTo != last || state.Unsealed != 0 {
		t.Fatalf("stopping left a tail: %+v", state)
	}
	s.seal()
	if report := s.mustVerify(); report.Seals != 2 {
		t.Fatalf("a seal alone called for another: %+v", report)
	}

	config.IdleInterval = 50 * time.Millisecond
	stop = start(t, config)
	s.awaitSealed(s.heartbeat())
	stop()
	if consumers := s.info().State.Consumers; consumers != 0 {
		t.Fatalf("%d consumers were left behind", consumers)
	}
}

func TestRivalSealersKeepOneChainThroughCrashes(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t)
	s := newShip(t, server.Connect(t, nats.ReconnectBufSize(-1)))
	for range 3 {
		config := s.config()
		config.JetStream = server.Connect(t, nats.ReconnectBufSize(-1))
		start(t, config)
	}
	writeSome := func() {
		testenv.Eventually(t, func() error { _, err := s.js.Stream(t.Context(), s.log.Stream()); return err })
		for i := range 200 {
			s.write(record.Updated, fmt.Sprint("ns", i%7), "a", fmt.Sprint(i))
		}
		s.gap(time.Now())
	}
	writeSome()
	server.Kill()
	earlier := t.TempDir()
	testenv.Must(t, os.CopyFS(earlier, os.DirFS(server.StoreDir)))
	server.Start(t)
	writeSome()
	s.awaitSealed(s.write(record.Updated, "shop", "lost", ""))

	// A power cut takes back acknowledged messages, seals among them.
	server.Kill()
	testenv.Must(t, errors.Join(os.RemoveAll(server.StoreDir), os.CopyFS(server.StoreDir, os.DirFS(earlier))))
	server.Start(t)
	writeSome()
	last := s.write(record.Updated, "shop", "kept", "")
	s.awaitSealed(last)
	if report := s.mustVerify(); report.Verified < last || report.Seals < 2 || len(report.Notes) != 0 {
		t.Fatalf("%+v", report)
	}
}

func TestSealingOutlivesTheStreamsLeader(t *testing.T) {
	t.Parallel()
	servers := testenv.NewNATSCluster(t, 3)
	url := servers[0].URL + "," + servers[1].URL + "," + servers[2].URL
	js := testenv.Connect(t, url, nats.ReconnectBufSize(-1))
	s := &ship{t: t, js: js, log: "prod", key: keys.Generate()}
	testenv.Eventually(t, func() (err error) {
		if _, err = streams.Setup(t.Context(), js, "prod", streams.Changes{Replicas: new(3)}); err == nil {
			s.stream, err = streams.OpenLog(t.Context(), js, s.log)
		}
		return err
	})
	for range 2 {
		config := s.config()
		config.JetStream, config.Interval = testenv.Connect(t, url, nats.ReconnectBufSize(-1)), 100*time.Millisecond
		start(t, config)
	}
	var last uint64
	for i := range 200 {
		r := s.manifest(record.Updated, configMap("shop", "a"), fmt.Sprint(i))
		testenv.Eventually(t, func() (err error) {
			last, err = s.stream.Publish(t.Context(), &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data})
			return err
		})
		if i == 100 {
			s.awaitSealed(last / 2)
			servers[s.info().Cluster.Leader[1]-'0'].Kill()
		}
	}
	s.awaitSealed(last)
	testenv.Eventually(t, func() error {
		report, err := evidence.VerifyLog(t.Context(), js, s.log, s.trust(), nil)
		if err == nil && (!report.Intact || report.Verified < last) {
			t.Fatalf("%+v", report)
		}
		return err
	})
}

func TestABacklogIsSealedInBoundedSeals(t *testing.T) {
	t.Parallel()
	s := newShip(t, testenv.NewNATS(t, "max_payload: 8192").Connect(t))
	// More namespaces than fit a seal, and than verify takes in at once; then more messages of one.
	const namespaces, total = 6000, 6100 + proof.MaxSealed
	for i := range total {
		_, err := s.js.PublishAsync(s.log.Object(configMap(fmt.Sprint("ns", min(i, namespaces)), "a")), nil)
		if testenv.Must(t, err); i%1000 == 0 {
			<-s.js.PublishAsyncComplete()
		}
	}
	<-s.js.PublishAsyncComplete()
	s.seal()
	if report := s.mustVerify(); report.Seals < 100 || report.Unsealed != 0 || report.Verified < total {
		t.Fatalf("%+v", report)
	}
}

func TestAStrayMessageAmongTheSealsDoesNotEndSealing(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	s.raw(&nats.Msg{Subject: s.log.Seal(), Data: []byte("hello")})
	s.write(record.Updated, "shop", "a", "")
	s.seal()
	if report := s.mustVerify(); report.Seals != 4 || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "Message 16") {
		t.Fatalf("%+v", report)
	}

	s.raw(&nats.Msg{Subject: s.log.Seal(), Header: nats.Header{"ce-type": {"io.decklog.v2.seal"}}})
	_, err := evidence.VerifyLog(t.Context(), s.js, s.log, s.trust(), nil)
	if flushed := sealer.New(s.config()).Flush(t.Context()); !errors.Is(err, record.ErrNewerFormat) || !errors.Is(flushed, record.ErrNewerFormat) {
		t.Fatalf("a newer seal: verify said %v, and the sealer %v", err, flushed)
	}
}

func TestRotationKeepsOldProofs(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	old := s.key
	s.key = keys.Generate()
	s.seal()
	s.write(record.Updated, "shop", "a", "")
	s.seal()
	if used := s.mustVerify(old).Keys; len(used) != 2 || used[0].ID != old.ID() || used[0].Seals != 3 || used[1].Seals != 2 {
		t.Fatalf("%+v", used)
	}
	if listed := s.state().Keys; len(listed) != 2 || listed[0].ID != s.key.ID() || listed[1].ID != old.ID() {
		t.Fatalf("%+v", listed)
	}
	report := s.verify(s.trust())
	wantFault(t, report, evidence.Unproven, 1, 4)
	if len(report.Faults) != 1 || !strings.Contains(report.Faults[0].Detail, old.ID()) {
		t.Fatalf("the missing key is not named once: %v", report.Faults)
	}
}

func TestAnExpiringLogVerifies(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	trust := s.trust()
	trust.Anchor = s.mustVerify().Newest
	s.retain(2 * time.Second)
	var report *evidence.Report
	// The log is checked at every stage of its first ranges' expiry.
	testenv.Eventually(t, func() error {
		s.write(record.Updated, "shop", "a", "")
		s.write(record.Updated, "bank", "a", "")
		s.seal()
		if report = s.verify(trust); !report.Intact {
			t.Fatalf("%+v", report)
		}
		if exported, _ := s.export(evidence.Exporter{Scope: evidence.Scope{Namespace: "shop"}}); !exported.Report.Intact {
			t.Fatalf("export: %+v", exported.Report)
		}
		if report.Expired < 30 {
			return errors.New("too little has expired")
		}
		return nil
	})
	if !strings.Contains(strings.Join(report.Notes, ""), "old enough to have expired") {
		t.Fatalf("%+v", report)
	}

	// What expired under the short retention stays explained under a longer one.
	s.retain(time.Hour)
	s.seal()
	s.mustVerify()
}

func TestAChainStartsAgainAfterAllOfItExpired(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	s.retain(200 * time.Millisecond)
	testenv.Eventually(t, func() error {
		if left := s.info().State.Msgs; left > 0 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
	s.retain(time.Hour)
	s.write(record.Snapshot, "shop", "a", "")
	s.seal()
	if report := s.mustVerify(); len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "starts at sequence 16") {
		t.Fatalf("%+v", report)
	}
}

func TestAFullStreamIsSealedOnceItHasRoom(t *testing.T) {
	t.Parallel()
	s := newShip(t, testenv.NewNATS(t).Connect(t))
	last := s.write(record.Created, "shop", "a", "")
	limit := func(size int64) {
		_, err := streams.Setup(t.Context(), s.js, string(s.log), streams.Changes{MaxBytes: &size})
		testenv.Must(t, err)
	}
	limit(int64(s.info().State.Bytes) + 200)
	if err := sealer.New(s.config()).Flush(t.Context()); !errors.Is(err, streams.ErrFull) {
		t.Fatalf("want a full stream, got %v", err)
	}
	start(t, s.config())
	limit(0)
	s.awaitSealed(last)
	s.mustVerify()
}
