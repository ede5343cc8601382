package replicator

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// timedMessage notes when its deadline is extended.
type timedMessage struct {
	jetstream.Msg
	extended []time.Time
}

func (m *timedMessage) InProgress() error {
	m.extended = append(m.extended, time.Now())
	return nil
}

func TestLongWorkKeepsItsMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var unacknowledged sync.Map
		msg := &timedMessage{extended: []time.Time{time.Now()}}
		unacknowledged.Store(msg, true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		extendDeadlines(ctx, &unacknowledged)
		for i, at := range append(msg.extended[1:], time.Now()) {
			if silence := at.Sub(msg.extended[i]); silence > ackWait/2 {
				t.Fatalf("NATS heard nothing for %s", silence)
			}
		}
	})
}

// No worker serves the queue at first, which to the consumer is a fan-out that takes long.
func TestTheConsumerTellsNATSOfLongWork(t *testing.T) {
	js := testenv.NewNATS(t).Connect(t)
	acknowledgements, err := js.Conn().SubscribeSync("$JS.ACK.>")
	testenv.Must(t, err)
	// Following the feed makes no request to the API server.
	r, err := New(Config{Kube: &rest.Config{Host: testenv.FreeAddress()}, JetStream: js, Cluster: "default"})
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = r.feedReader.Run(ctx, r.follow) })
	testenv.Eventually(t, r.feedReader.Err)

	source := feed.Entry{Kind: feed.Secrets, Namespace: "home", Name: "db", Annotations: map[string]string{policy.ReplicateTo: "*"}}
	_, err = js.Publish(ctx, r.feed.Object(source.Object()), source.Encode())
	testenv.Must(t, err)
	if first, err := acknowledgements.NextMsg(ackWait); err != nil || string(first.Data) != "+WPI" {
		t.Fatalf("NATS was not told within its deadline that the work is in progress: %v, %v", first, err)
	}

	running.Go(func() { r.fresh.run(ctx, 1, func(context.Context, plan.Ref) error { return nil }) })
	testenv.Eventually(t, func() error {
		consumer, err := js.Consumer(ctx, r.feed.Stream(), durableName)
		if err != nil {
			return err
		}
		if info := consumer.CachedInfo(); info.Delivered.Consumer != 1 || info.NumAckPending != 0 {
			return fmt.Errorf("the message was delivered %d times, and %d wait for an acknowledgement", info.Delivered.Consumer, info.NumAckPending)
		}
		return nil
	})
}

func TestTheDefaultRulesProtectTheClustersOwnNamespaces(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "own")
	rules, want := DefaultRules(), []string{"kube-system", "argocd", "flux-system", "own"}
	if err := rules.Validate(); err != nil || !slices.Equal(rules.ProtectedNamespaces, want) {
		t.Errorf("%+v, %v", rules, err)
	}
}
