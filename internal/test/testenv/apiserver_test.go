package testenv

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRolledAPIServersKeepServingAndForgetWhatWasCompacted(t *testing.T) {
	plane := NewControlPlane(t, Options{APIServers: 2, PriorityAndFairness: true})
	maps := plane.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	created, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	Must(t, err)
	exact := metav1.ListOptions{ResourceVersion: created.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
	_, err = maps.List(t.Context(), exact)
	Must(t, err)
	Must(t, plane.CompactEtcd(t.Context()))

	before := []*Process{plane.apiServers[0].process.Load(), plane.apiServers[1].process.Load()}
	rolling, rolled := context.WithCancelCause(t.Context())
	go func() { rolled(plane.RollAPIServers(t.Context())) }()
	// A request can meet a connection that is just closing, but the next ones reach the other server.
	for failures := 0; rolling.Err() == nil; time.Sleep(100 * time.Millisecond) {
		_, err := maps.Get(t.Context(), "a", metav1.GetOptions{})
		if failures++; err == nil {
			failures = 0
		} else if failures == 5 {
			t.Errorf("no API server answers during the roll: %v", err)
		}
	}
	if err := context.Cause(rolling); err != context.Canceled { //nolint:errorlint // A wrapped one is a failed roll.
		t.Fatal(err)
	}
	for i, server := range plane.apiServers {
		if server.process.Load() == before[i] || !server.running() {
			t.Errorf("server %d was not restarted", i)
		}
	}
	if _, err = maps.List(t.Context(), exact); !apierrors.IsResourceExpired(err) {
		t.Errorf("a list at a compacted revision gave %v", err)
	}

	levels, err := plane.Client.RESTClient().Get().AbsPath("/debug/api_priority_and_fairness/dump_priority_levels").DoRaw(t.Context())
	if err != nil || len(levels) == 0 {
		t.Errorf("priority and fairness is off: %v", err)
	}
}
