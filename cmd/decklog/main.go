// Command decklog records the changes in Kubernetes namespaces to NATS
// JetStream, replays them for audit, and replicates Secrets.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
