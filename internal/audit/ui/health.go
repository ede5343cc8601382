package ui

import (
	"context"
	"strings"
	"time"

	"github.com/decklog/decklog/record"
)

// health is what an open page asks for every few seconds.
type health struct {
	// coverage is that of the present alone.
	coverage
	// Rights changes when the kinds that the viewer may not list do. The page then drops what it shows.
	Rights string `json:"rights"`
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
