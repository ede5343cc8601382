// Command demo is `make demo`: it starts a throwaway control plane and `decklog
// run`, makes a few changes and shows them arriving. On a terminal it then
// stays up until Ctrl-C. Its argument is the decklog binary.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo DECKLOG_BINARY (or run `make demo`)")
		os.Exit(2)
	}
	// SIGHUP and SIGPIPE are a closed terminal and a closed pipe, which must clean up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	stay := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	if err := play(ctx, os.Stdout, os.Args[1], stay); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
