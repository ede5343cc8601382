package worker

import (
	"context"
	"sync"
	"time"
	"unique"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

const (
	// searchTime is how many seconds' worth of requests all kinds together may spend on searching after one outage.
	searchTime = 60
	// rememberedRevisions is how many of the latest explained revisions are kept, at least.
	rememberedRevisions = 20_000
	// A search in the background waits until no kind has recovered anything for settleTime, since
	// what they find shortens it. It does not wait if it has fewRevisions or less to look at.
	settleTime   = 3 * time.Second
	fewRevisions = 4
)

// Healer is what all kinds share while they heal: a rate, a budget, and the revisions that are accounted for.
type Healer struct {
	rate, budget *rate.Limiter
	// searches lets only two run at a time, so that most of the rate is left for kinds that are waiting.
	searches *semaphore.Weighted
	counted  func()

	mu                sync.Mutex
	explained, older  explanations
	lastWaitedRequest time.Time
	// steps has each watch's last step that found changes. It outlasts the workers, which end with the NATS connection.
	steps map[tracker.Watch]heal.Step
}

// explanations says which watch each revision belongs to.
type explanations map[uint64]unique.Handle[tracker.Watch]

// NewHealer returns a healer that makes at most perSecond requests a second, and calls counted for each.
func NewHealer(perSecond int, counted func()) *Healer {
	return &Healer{
		rate:     rate.NewLimiter(rate.Limit(perSecond), perSecond),
		budget:   rate.NewLimiter(rate.Limit(perSecond)/5, searchTime*perSecond),
		searches: semaphore.NewWeighted(2), counted: counted, explained: explanations{}, steps: map[tracker.Watch]heal.Step{},
	}
}

// Explain notes that a version is a write to a kind in the cluster's main etcd. It does nothing on a nil healer.
func (h *Healer) Explain(kind subjects.Kind, version string) {
	if h != nil {
		h.explain(heal.Revision(version), tracker.Watch{Kind: kind})
	}
}

// explain notes that a revision of the cluster's main etcd is a write that one watch sees.
func (h *Healer) explain(revision uint64, watch tracker.Watch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.explained) >= rememberedRevisions {
		h.explained, h.older = explanations{}, h.explained
	}
	h.explained[revision] = unique.Make(watch)
}

// forget follows an etcd restore, after which revisions are used again.
func (h *Healer) forget() {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.explained, h.older = explanations{}, nil
	}
}

// explainedByOther ignores what the same watch found before, since it may have failed to record that.
func (h *Healer) explainedByOther(revision uint64, watch tracker.Watch) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	owner, known := h.explained[revision]
	if !known {
		owner, known = h.older[revision]
	}
	return known && owner.Value() != watch
}

func (h *Healer) lastStep(watch tracker.Watch) heal.Step {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.steps[watch]
}

func (h *Healer) setLastStep(watch tracker.Watch, step heal.Step) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps[watch] = step
}

// admit waits for the next request's turn. waited is true if a kind is not being watched meanwhile.
func (h *Healer) admit(ctx context.Context, waited bool) error {
	err := h.rate.Wait(ctx)
	h.counted()
	if waited {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lastWaitedRequest = time.Now()
	}
	return err
}

// awaitSearch waits until a search in the background is worth starting.
func (h *Healer) awaitSearch(ctx context.Context, healing *heal.Healing) error {
	for giveUp := time.Now().Add(10 * settleTime); len(healing.Unexplained()) > fewRevisions && time.Now().Before(giveUp); {
		h.mu.Lock()
		settled := time.Since(h.lastWaitedRequest) > settleTime
		h.mu.Unlock()
		if settled || !wake.Sleep(ctx, settleTime/10, nil) {
			break
		}
	}
	return h.searches.Acquire(ctx, 1)
}
