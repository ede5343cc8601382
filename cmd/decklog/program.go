package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// exitStatus ends decklog with another program's status, and without a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// The statuses that shells give.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// runProgram runs a program to its end with variables added to the environment, and passes signals on to it.
func (a *app) runProgram(words []string, variables ...string) error {
	program := exec.Command(words[0], words[1:]...)
	program.Stdin, program.Stdout, program.Stderr = a.stdin.source, a.stdout, a.stderr
	// With these, a client could pass over its kubeconfig and reach the live cluster.
	program.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_SERVICE_") || strings.HasPrefix(variable, "KUBERNETES_MASTER=")
	}), variables...)

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := program.Start(); err != nil {
		fmt.Fprintf(a.stderr, "decklog: cannot run the command: %v\n", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			return exitStatus(exitNotFound)
		}
		return exitStatus(exitCannotRun)
	}
	ended := make(chan error, 1)
	go func() { ended <- program.Wait() }()
	for {
		select {
		case received := <-signals:
			// A terminal sends Ctrl-C to the program too.
			if received != os.Interrupt || !isTerminal(a.stderr) {
				_ = program.Process.Signal(received) // It may have just ended.
			}
		case err := <-ended:
			var failure *exec.ExitError
			if !errors.As(err, &failure) {
				return err
			}
			if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitStatus(exitSignal + int(status.Signal()))
			}
			return exitStatus(failure.ExitCode())
		}
	}
}
