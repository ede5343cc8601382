package ui

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/record"
)

// health is what an open page asks for every few seconds.
type health struct {
	// coverage is that of the present alone.
	coverage
	// Rights changes when the kinds that the viewer may not list do. The page then drops what it shows.
	Rights string `json:"rights"`
}

// collectorsFellSilent reports whether no collector answers now, though one did before. Silence
// alone proves nothing: an earlier release never answers, and NATS may not pass the question on.
func (s *Server) collectorsFellSilent(ctx context.Context) bool {
	if s.config.Conn == nil || s.checkupDenied.Load() {
		return false
	}
	reports, err := checkup.Ask(ctx, s.config.Conn, s.history.Source.Log(), 0)
	if errors.Is(err, checkup.ErrDenied) {
		s.checkupDenied.Store(true)
	}
	if len(reports) > 0 {
		s.checkupAnswered.Store(true)
	}
	return err == nil && len(reports) == 0 && s.checkupAnswered.Load()
}

func (s *Server) health(ctx context.Context, r request) (result health, err error) {
	if result.coverage, err = s.coverageSince(ctx, r, time.Now()); err != nil || s.reviewer == nil {
		return result, err
	}
	kinds, err := s.history.Kinds(ctx, r.namespace)
	if err != nil {
		return result, err
	}
	// The coverage has just had each of these reviewed.
	var denied strings.Builder
	for _, kind := range kinds {
		allowed, err := r.viewer.mayKnowOf(ctx, r.namespace, kind.Kind)
		if err != nil {
			return result, err
		}
		if !allowed {
			denied.WriteString(kind.String() + "\n")
		}
	}
	result.Rights = record.NewID(r.namespace, denied.String())
	return result, nil
}
