package main

import (
	"context"
	"errors"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/cli/status"
)

// replicationStatus is the status of an installation that only replicates. It returns noLog if this is none.
func replicationStatus(ctx context.Context, r *reading, format render.Format, strict bool, noLog error) error {
	stream, _ := r.source.(history.Stream) // Only a stream can lack its log.
	replication, err := status.ReadReplication(ctx, stream, true)
	if err != nil || replication == nil {
		return noLog
	}
	if format == render.Text {
		err = replication.Print(r.console)
	} else {
		err = r.printer.Document(map[string]*status.Replication{"replication": replication})
	}
	if problems := replication.Problems(); strict && len(problems) > 0 {
		return errors.New(strings.Join(problems, ", and "))
	}
	return err
}
