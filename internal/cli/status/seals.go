package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/checkup"
)

// AddSeals adds the state of the seals and the keys that made them, if the login may see them.
func (r *Report) AddSeals(ctx context.Context, source history.Stream) error {
	if r.hides("storage") {
		r.Hidden = append(r.Hidden, "seals")
		return nil
	}
	state, err := evidence.ReadState(ctx, source.JetStream, source.Log())
	if errors.Is(err, nats.ErrPermissionViolation) {
		r.Hidden = append(r.Hidden, "seals")
		return nil
	}
	r.Seals = &state
	return err
}

// noteLostKey adds a fault if the log has seals, but no running collector can add to them.
func (r *Report) noteLostKey(reports []checkup.Report) {
	hasKey := func(report checkup.Report) bool { return report.Flags["--key-file"] != "" }
	if r.Seals == nil || len(r.Seals.Keys) == 0 || len(reports) == 0 || slices.ContainsFunc(reports, hasKey) {
		return
	}
	r.Faults = append(r.Faults, Fault{Problem: checkup.Problem{
		Cause: "no-key", Since: r.Seals.Newest.Time, Message: "sealing has stopped, because no collector has a key: give them --key-file",
	}})
}

func (r *Report) sealLines() []string {
	switch {
	case r.Seals == nil:
		return nil
	case len(r.Seals.Keys) == 0:
		return []string{"none, so nothing can be verified; collectors seal only with --key-file, which `decklog keygen` makes"}
	}
	s := r.Seals
	return []string{fmt.Sprintf("up to seq:%d, %s; unsealed messages since: %d", s.SealedTo, ago(s.Newest.Time), s.Unsealed)}
}

func (r *Report) keyLines() (lines []string) {
	if r.Seals == nil {
		return nil
	}
	for _, key := range r.Seals.Keys {
		lines = append(lines, fmt.Sprintf("%s last sealed at %s", key.ID, render.Time(key.LastUsed)))
		lines = append(lines, strings.Split(strings.TrimSpace(key.PEM), "\n")...)
	}
	if lines != nil {
		lines = append(lines, "these are the keys that the log names; to verify it, use a copy kept outside NATS")
	}
	return lines
}
