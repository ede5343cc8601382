package natsconn

import (
	"cmp"
	"context"

	"github.com/nats-io/nats.go"
)

// WhileConnected runs job, and cancels it with the cause dropped if the connection drops.
// NATS can lose acknowledged writes in a power cut, so the caller must then start afresh.
func WhileConnected(ctx context.Context, conn *nats.Conn, dropped error, job func(context.Context) error) error {
	changes := conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	defer conn.RemoveStatusListener(changes)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-changes:
			cancel(dropped)
		case <-ctx.Done():
		}
	}()
	err := job(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

// Reconnected returns a function that reports whether conn has been made again since this call.
// It is for a check just before a write, which the cancellation by [WhileConnected] could come too late for.
func Reconnected(conn *nats.Conn) func() bool {
	before := conn.Stats().Reconnects
	return func() bool { return conn.Stats().Reconnects != before }
}
