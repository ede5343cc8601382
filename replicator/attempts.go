package replicator

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/replicator/internal/plan"
)

const (
	// trustWriteFor is how long a write counts as done while the feed does not show it.
	trustWriteFor = 30 * time.Second

	// Each time a copy is restored, its score rises. Above maxRestoreScore, the next restoration is delayed.
	// A deletion counts less than an edit, because people delete a copy repeatedly to try things, while controllers edit.
	deletionScore, editScore, maxRestoreScore = 1, 5, 30
	// forgetRestoresAfter is how long a copy must be left alone for its score to be dropped.
	forgetRestoresAfter = time.Minute
	maxRestoreBackoff   = 5 * time.Minute
)

// attempts remembers this replica's recent writes and failures, which the feed does not show. Losing it costs a few requests.
type attempts struct {
	mu       sync.Mutex
	bySource map[plan.Ref]*sourceAttempts
	// slow holds, for each source, the copies whose write has outlasted its reconciliation.
	slow map[plan.Ref]map[plan.Ref]bool
}

// sourceAttempts holds for one version of a source. Its maps are keyed by the copy.
type sourceAttempts struct {
	version string
	// writes holds the copies that were just written, or found as they should be.
	writes   map[plan.Ref]recentWrite
	failures map[plan.Ref]failure
	restores map[plan.Ref]restoreRate
}

type recentWrite struct {
	resourceVersion string
	at              time.Time
}

// failure is why a copy could not be written, and when to try again.
type failure struct {
	plan.Notice
	wanted bool
	pause  time.Duration
	due    time.Time
}

// restoreRate slows the restoring of a copy that another writer keeps changing.
type restoreRate struct {
	score   int
	backoff time.Duration
	until   time.Time
}

func newAttempts() *attempts {
	return &attempts{bySource: map[plan.Ref]*sourceAttempts{}, slow: map[plan.Ref]map[plan.Ref]bool{}}
}

// setSlow keeps reconciliations away from a copy while an earlier one's write is under way.
func (m *attempts) setSlow(source, place plan.Ref, slow bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slow {
		put(m.slow, source, place, true)
	} else {
		drop(m.slow, source, place)
	}
}

func (m *attempts) of(source plan.Ref) *sourceAttempts {
	if m.bySource[source] == nil {
		m.bySource[source] = &sourceAttempts{
			writes: map[plan.Ref]recentWrite{}, failures: map[plan.Ref]failure{}, restores: map[plan.Ref]restoreRate{},
		}
	}
	return m.bySource[source]
}

// triage splits predictions into steps that need no request and copies to check against the API server now.
// A retry checks only the failures that are due, and any other reconciliation leaves failures to the retry.
// awaitsFeed is set if a copy counts as correct only because of a write that the feed does not show yet.
func (m *attempts) triage(
	source *plan.Source, predictions []prediction, retry bool, now time.Time,
) (decided []plan.Step, toCheck []prediction, awaitsFeed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.of(source.Ref)
	if a.version != source.Object.Version() {
		a.version = source.Object.Version()
		clear(a.writes)
		clear(a.restores)
		for place, s := range a.failures {
			s.pause, s.due = 0, now
			a.failures[place] = s
		}
	}
	maps.DeleteFunc(a.restores, func(_ plan.Ref, f restoreRate) bool { return now.Sub(f.until) > forgetRestoresAfter })
	writes, failures := a.writes, a.failures
	a.writes, a.failures = map[plan.Ref]recentWrite{}, map[plan.Ref]failure{}
	decided = make([]plan.Step, 0, len(predictions))
	for _, g := range predictions {
		write, written := writes[g.Place]
		feedIsBehind := written && now.Sub(write.at) < trustWriteFor && (g.seen == "" || plan.Older(g.seen, write.resourceVersion))
		last, failed := failures[g.Place]
		if until := a.restores[g.Place].until; now.Before(until) && g.Wanted {
			last, failed = failure{Notice: contested, wanted: true, due: until}, true
		}
		switch {
		case !g.Action.Writes():
		case m.slow[source.Ref][g.Place]:
			if failed {
				a.failures[g.Place], g.Notice = last, last.Notice
			}
		case feedIsBehind && g.Wanted:
			a.writes[g.Place], g.Action, awaitsFeed = write, plan.Keep, true
		case failed && (!retry || now.Before(last.due)):
			a.failures[g.Place] = last
			g.Action, g.Wanted, g.Notice = plan.Skip, last.wanted, last.Notice
		case failed:
			a.failures[g.Place] = last
			fallthrough
		case !retry:
			toCheck = append(toCheck, g)
			continue
		}
		decided = append(decided, g.Step)
	}
	return decided, toCheck, awaitsFeed
}

var contested = plan.Notice{Reason: plan.ReasonContested,
	Message: "something keeps changing the copy, so it is restored less and less often: " +
		"find the other writer in its managedFields, such as another replicator or a GitOps tool, and stop it"}

// record takes in the results of a reconciliation, and returns when the source's next retry is due, or the zero time.
func (m *attempts) record(source *plan.Source, results []result, now time.Time) (due time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.of(source.Ref)
	for _, r := range results {
		earlier := a.failures[r.Place]
		delete(a.failures, r.Place)
		switch {
		case r.Reason == plan.ReasonFailed || r.Reason == plan.ReasonConflict:
			// Someone else's object is not in the feed, so only trying again shows that it has gone.
			pause := min(max(2*earlier.pause, firstPause), longestPause)
			a.failures[r.Place] = failure{Notice: r.Notice, wanted: r.Wanted, pause: pause, due: now.Add(pause)}
		case r.resourceVersion != "" && a.version == source.Object.Version():
			a.writes[r.Place] = recentWrite{r.resourceVersion, now}
			if r.restored {
				a.restores[r.Place] = a.restores[r.Place].after(r.Action, now)
			}
		}
	}
	for place, s := range a.failures {
		if !m.slow[source.Ref][place] && (due.IsZero() || s.due.Before(due)) {
			due = s.due
		}
	}
	if source.Policy == nil && len(a.failures) == 0 {
		delete(m.bySource, source.Ref)
	}
	return due
}

func (f restoreRate) after(restoration plan.Action, now time.Time) restoreRate {
	if restoration == plan.Create {
		f.score += deletionScore
	} else {
		f.score += editScore
	}
	if f.score > maxRestoreScore {
		f.backoff = min(max(2*f.backoff, time.Second), maxRestoreBackoff)
	}
	f.until = now.Add(f.backoff)
	return f
}

// retryNow makes a source's failures in a namespace due at once.
func (m *attempts) retryNow(source plan.Ref, namespace string, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a := m.bySource[source]; a != nil {
		for place, s := range a.failures {
			if place.Namespace == namespace {
				s.due = now
				a.failures[place] = s
			}
		}
	}
}

// forgetWrites is called when the feed is read anew, because it may then never show those writes.
func (m *attempts) forgetWrites() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range m.bySource {
		clear(a.writes)
	}
}

func (m *attempts) sources() []plan.Ref {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.bySource))
}

// count adds the places in conflict to conflicts, and counts those that fail for another reason.
func (m *attempts) count(conflicts map[[2]plan.Ref]bool) (failing int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for source, a := range m.bySource {
		for place, s := range a.failures {
			if s.Reason == plan.ReasonFailed {
				failing++
			} else {
				conflicts[[2]plan.Ref{source, place}] = true
			}
		}
	}
	return failing
}
