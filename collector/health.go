package collector

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/decklog/decklog/collector/internal/kube"
)

// part is something that can fail by itself: one of these, or a watch.
type part string

const (
	partDiscovery    part = "discovery"
	partNamespaces   part = "namespaces"
	partLog          part = "log"
	partFeed         part = "feed"
	partHousekeeping part = "housekeeping"
)

// repeatAfter is how long the same message is not logged again.
const repeatAfter = 5 * time.Minute

// health collects what is failing. Hundreds of watches that fail for one cause make one message.
type health struct {
	log zerolog.Logger

	mu       sync.Mutex
	problems map[part]error
	logged   map[string]time.Time
}

func newHealth(log zerolog.Logger) *health {
	return &health{log: log, problems: map[part]error{}, logged: map[string]time.Time{}}
}

func (h *health) set(p part, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.problems, p)
		return
	}
	h.problems[p] = err
	cause := err.Error()
	if kube.IsUnreachable(err) {
		cause = "unreachable"
	}
	if h.isNews(cause) {
		h.log.Error().Err(err).Msg("not ready; still trying")
	}
}

// warn logs a failure that leaves the collector ready.
func (h *health) warn(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.isNews(err.Error()) {
		h.log.Warn().Msg(err.Error())
	}
}

func (h *health) isNews(cause string) bool {
	maps.DeleteFunc(h.logged, func(_ string, at time.Time) bool { return time.Since(at) > repeatAfter })
	if _, logged := h.logged[cause]; logged {
		return false
	}
	h.logged[cause] = time.Now()
	return true
}

// problem returns one of the present failures, the same each time, or nil.
func (h *health) problem() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.problems) == 0 {
		return nil
	}
	return h.problems[slices.Min(slices.Collect(maps.Keys(h.problems)))]
}

// reachesCluster reports whether the API server answers, as far as is known.
func (h *health) reachesCluster() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	// These ask about no kind in particular, so one slow kind does not count.
	general := []part{partDiscovery, partNamespaces, partLog, partFeed}
	return !slices.ContainsFunc(general, func(p part) bool { return kube.IsUnreachable(h.problems[p]) })
}
