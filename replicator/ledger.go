package replicator

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/decklog/decklog/replicator/internal/plan"
)

const (
	// echoPatience is how long a write is trusted while the feed does not show it.
	echoPatience = 30 * time.Second

	// Each restoration adds to a place's score, and past the allowance the next
	// one waits. People delete a copy repeatedly to try things; controllers edit.
	deletionScore, editScore, fightAllowance = 1, 5, 30
	fightForgotten                           = time.Minute
	longestTruce                             = 5 * time.Minute
)

// ledger is what this replica has learnt that the feed does not show. Losing it costs a few requests.
type ledger struct {
	mu       sync.Mutex
	accounts map[plan.Ref]*account
}

// account holds for one version of a source.
type account struct {
	version string
	// settled holds the places that were just written, or found as they should be.
	settled  map[plan.Ref]receipt
	setbacks map[plan.Ref]setback
	fights   map[plan.Ref]fight
	// badMessage is set until a bad feed message about the source has been reported.
	badMessage bool
}

type receipt struct {
	resourceVersion string
	at              time.Time
}

type setback struct {
	plan.Notice
	wanted bool
	pause  time.Duration
	due    time.Time
}

type fight struct {
	score int
	truce time.Duration
	until time.Time
}

func newLedger() *ledger { return &ledger{accounts: map[plan.Ref]*account{}} }

func (l *ledger) account(source plan.Ref) *account {
	if l.accounts[source] == nil {
		l.accounts[source] = &account{settled: map[plan.Ref]receipt{}, setbacks: map[plan.Ref]setback{}, fights: map[plan.Ref]fight{}}
	}
	return l.accounts[source]
}

// triage splits guesses into steps that stand as they are and places to look at now.
// A retry looks only at setbacks that are due, and any other pass leaves setbacks to it.
// trusting is set if a step stands only on a receipt.
func (l *ledger) triage(source *plan.Source, guesses []guess, retry bool, now time.Time) (standing []plan.Step, suspects []guess, trusting bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(source.Ref)
	if a.version != source.Object.Version() {
		a.version = source.Object.Version()
		clear(a.settled)
		clear(a.fights)
		for place, s := range a.setbacks {
			s.pause, s.due = 0, now
			a.setbacks[place] = s
		}
	}
	maps.DeleteFunc(a.fights, func(_ plan.Ref, f fight) bool { return now.Sub(f.until) > fightForgotten })
	settled, setbacks := a.settled, a.setbacks
	a.settled, a.setbacks = map[plan.Ref]receipt{}, map[plan.Ref]setback{}
	standing = make([]plan.Step, 0, len(guesses))
	for _, g := range guesses {
		done, isSettled := settled[g.Place]
		failure, failed := setbacks[g.Place]
		if until := a.fights[g.Place].until; now.Before(until) && g.Wanted {
			failure, failed = setback{Notice: contested(), wanted: true, due: until}, true
		}
		switch {
		case !g.Action.Writes():
		case isSettled && g.Wanted && now.Sub(done.at) < echoPatience && (g.seen == "" || plan.Older(g.seen, done.resourceVersion)):
			a.settled[g.Place], g.Action, trusting = done, plan.Keep, true
		case failed && (!retry || now.Before(failure.due)):
			a.setbacks[g.Place] = failure
			g.Action, g.Wanted, g.Notice = plan.Skip, failure.wanted, failure.Notice
		case failed:
			a.setbacks[g.Place] = failure
			fallthrough
		case !retry:
			suspects = append(suspects, g)
			continue
		}
		standing = append(standing, g.Step)
	}
	return standing, suspects, trusting
}

func contested() plan.Notice {
	return plan.Notice{Reason: plan.ReasonContested,
		Message: "something keeps changing the copy, so it is restored less and less often: find the other writer in its managedFields and stop it"}
}

// record takes in a pass's results, and returns when the source's next retry is due, or the zero time.
func (l *ledger) record(source *plan.Source, results []result, now time.Time) (due time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(source.Ref)
	for _, r := range results {
		earlier := a.setbacks[r.Place]
		delete(a.setbacks, r.Place)
		switch {
		case r.Reason == plan.ReasonFailed || r.Reason == plan.ReasonConflict:
			// Someone else's object is not in the feed, so only trying again shows that it has gone.
			pause := min(max(2*earlier.pause, firstPause), longestPause)
			a.setbacks[r.Place] = setback{Notice: r.Notice, wanted: r.Wanted, pause: pause, due: now.Add(pause)}
		case r.resourceVersion != "" && a.version == source.Object.Version():
			a.settled[r.Place] = receipt{r.resourceVersion, now}
			if r.restored {
				a.fights[r.Place] = a.fights[r.Place].after(r.Action, now)
			}
		}
	}
	for _, s := range a.setbacks {
		if due.IsZero() || s.due.Before(due) {
			due = s.due
		}
	}
	if source.Policy == nil && len(a.setbacks) == 0 {
		delete(l.accounts, source.Ref)
	}
	return due
}

func (f fight) after(restoration plan.Action, now time.Time) fight {
	if restoration == plan.Create {
		f.score += deletionScore
	} else {
		f.score += editScore
	}
	if f.score > fightAllowance {
		f.truce = min(max(2*f.truce, time.Second), longestTruce)
	}
	f.until = now.Add(f.truce)
	return f
}

// forgive makes a source's setbacks in a namespace due at once.
func (l *ledger) forgive(source plan.Ref, namespace string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[source]; a != nil {
		for place, s := range a.setbacks {
			if place.Namespace == namespace {
				s.due = now
				a.setbacks[place] = s
			}
		}
	}
}

// dropReceipts is for a feed that is read anew, and may never show the writes that they cover.
func (l *ledger) dropReceipts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		clear(a.settled)
	}
}

func (l *ledger) noteBadMessage(source plan.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.account(source).badMessage = true
}

func (l *ledger) takeBadMessage(source plan.Ref) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(source)
	bad := a.badMessage
	a.badMessage = false
	return bad
}

func (l *ledger) sources() []plan.Ref {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.accounts))
}

// census adds the places in conflict to conflicts, and counts those that fail for another reason.
func (l *ledger) census(conflicts map[[2]plan.Ref]bool) (failing int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for source, a := range l.accounts {
		for place, s := range a.setbacks {
			if s.Reason == plan.ReasonFailed {
				failing++
			} else {
				conflicts[[2]plan.Ref{source, place}] = true
			}
		}
	}
	return failing
}
