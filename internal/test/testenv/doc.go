// Package testenv runs real servers on loopback for tests, benchmarks and the
// demo: etcd, kube-apiserver, kube-controller-manager, nats-server and decklog
// itself. `make tools` installs them. A missing one fails the test.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

// Patience is how long tests wait for anything. It is generous because it
// bounds failures only: no test asserts a speed.
const Patience = 90 * time.Second

// Must fails the test if err is set.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls check until it returns nil, and fails the test with its last error after [Patience].
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Must(t, poll(context.Background(), check))
}

// errFinal ends a poll at once.
var errFinal = errors.New("gave up")

func poll(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil || errors.Is(err, errFinal) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pause):
		}
	}
}
