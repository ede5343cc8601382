package replicator

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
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

func TestTheDefaultRulesProtectTheClustersOwnNamespaces(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "own")
	rules, want := DefaultRules(), []string{"kube-system", "argocd", "flux-system", "own"}
	if err := rules.Validate(); err != nil || !slices.Equal(rules.ProtectedNamespaces, want) {
		t.Errorf("%+v, %v", rules, err)
	}
}
