package ui

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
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

// askForFreshNotes lets the next poll see that an outage is over. Unasked, the collectors take up to a minute to say so.
func (s *Server) askForFreshNotes(ctx context.Context) {
	if collectors, ok := s.history.Source.(history.Confirmer); ok {
		s.freshNotes.Do(func() {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			_ = collectors.Confirm(ctx) // The notes come whether or not anyone waits for the reply.
		})
	}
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
