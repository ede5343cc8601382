package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
)

// cleanUpLimit is how long an interrupted command may take to delete its consumers and unfinished files.
const cleanUpLimit = 3 * time.Second

var errInterrupted = errors.New("interrupted before it was done")

// runsUntilStopped declares that the command has no end of its own, so that a signal is its normal way to stop.
func (a *app) runsUntilStopped() { a.endless.Store(true) }

// runInterruptibly runs the command line. Once ctx has ended, the command has failed
// whatever it returns, unless it runs until it is stopped: scripts and Jobs take status 0 for work done.
func (a *app) runInterruptibly(ctx context.Context, root *cobra.Command) (*cobra.Command, error) {
	type outcome struct {
		command *cobra.Command
		err     error
	}
	finished := make(chan outcome, 1)
	go func() {
		command, err := root.ExecuteContextC(ctx)
		finished <- outcome{command, err}
	}()
	var result outcome
	select {
	case result = <-finished:
	case <-ctx.Done():
		select {
		case result = <-finished:
		case <-time.After(cleanUpLimit):
			if !a.endless.Load() {
				// It waits where no context reaches, as on a named pipe or on output that nobody reads.
				return root, errInterrupted
			}
			result = <-finished
		}
	}

	onlySignal := result.err == nil || errors.Is(result.err, context.Canceled) || errors.Is(result.err, context.Cause(ctx))
	switch endless := a.endless.Load(); {
	case ctx.Err() == nil, endless && !onlySignal:
		return result.command, result.err
	case endless:
		return result.command, nil
	case onlySignal:
		return result.command, errInterrupted
	}
	return result.command, fmt.Errorf("%w: %w", errInterrupted, result.err)
}

// interruptibleReader stops waiting for input when ctx ends, so that a command can clean up.
type interruptibleReader struct {
	ctx    context.Context
	source io.Reader
	// pipe is made by the first Read, since a command that needs no input must leave it to others.
	pipe *io.PipeReader
}

func (r *interruptibleReader) Read(buffer []byte) (int, error) {
	if r.pipe == nil {
		var writer *io.PipeWriter
		r.pipe, writer = io.Pipe()
		context.AfterFunc(r.ctx, func() { writer.CloseWithError(r.ctx.Err()) })
		go func() {
			_, err := io.Copy(writer, r.source)
			writer.CloseWithError(err)
		}()
	}
	return r.pipe.Read(buffer)
}
