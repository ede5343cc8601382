package heal

import (
	"errors"
	"strconv"
	"time"

	"github.com/decklog/decklog/collector/internal/tracker"
)

// Answer heals as far as the kind must wait for, and returns the answer to [tracker.Heal].
// An error is a request that failed. If the answer is [tracker.StillSearching], call [Healing.Finish].
func (h *Healing) Answer(now func() time.Time) (tracker.Input, error) {
	err := h.recoverKnown()
	switch {
	case errors.Is(err, ErrCompacted):
		return tracker.Unhealed{Oldest: version(h.oldest()), Err: err}, nil
	case Final(err):
		return tracker.Unhealed{Oldest: version(h.step.To), Err: err}, nil
	case err != nil:
		return nil, err
	}
	// A short-lived object may have had the name of one that changed, and must be recorded before it.
	changed := len(h.changes) > 0
	answer := tracker.Healed{From: version(h.step.From), To: version(h.step.To), Partial: h.step.Partial}
	err = h.explainRest()
	if err == nil && changed {
		err = h.search()
	}
	// A kind that changed is likely to have had short-lived objects too. Those that
	// a sample finds explain revisions, which may bring the search within its budget.
	if errors.Is(err, errBudget) && changed {
		if err = h.sample(); err == nil {
			err = h.search()
		}
	}
	switch {
	case Final(err):
		answer.ShortLived = tracker.NotFound
	case err != nil:
		return nil, err
	case !changed && len(h.Unexplained()) >= 2:
		answer.ShortLived = tracker.StillSearching
	}
	answer.Events, answer.Skipped = h.events(now()), h.skipped()
	return answer, nil
}

// FoundChanges reports whether any change was recovered, even if a request failed afterwards.
func (h *Healing) FoundChanges() bool { return len(h.own) > 0 }

// Finish searches for short-lived objects.
func (h *Healing) Finish(now func() time.Time) tracker.Searched {
	err := h.search()
	return tracker.Searched{To: version(h.step.To), Complete: err == nil, Events: h.events(now())}
}

func (h *Healing) events(now time.Time) (events []tracker.Event) {
	for _, change := range h.take() {
		events = append(events, tracker.Event{Origin: change.Origin, Identity: change.Identity, Manifest: change.Manifest, Time: now})
	}
	return events
}

func version(revision uint64) string { return strconv.FormatUint(revision, 10) }
