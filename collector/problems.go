package collector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/streams"
)

// problems holds the faults that need an operator. Each shows in the collector's log, in a metric and in `decklog status`.
type problems struct {
	log zerolog.Logger

	mu      sync.Mutex
	present map[checkup.Cause]checkup.Problem
	// lastSequence is where the log ended when it was last looked at.
	lastSequence uint64
}

func newProblems(log zerolog.Logger) *problems {
	return &problems{log: log, present: map[checkup.Cause]checkup.Problem{}}
}

// set begins or rewords a problem or, with a nil error, ends it.
func (p *problems) set(cause checkup.Cause, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	problem, known := p.present[cause]
	if err == nil {
		if known {
			delete(p.present, cause)
			p.log.Info().Str("problem", string(cause)).Msg("the problem has ended")
		}
		return
	}
	if !known {
		problem = checkup.Problem{Cause: cause, Since: time.Now().UTC()}
		p.log.Error().Str("problem", string(cause)).Msg(err.Error())
	}
	problem.Message = err.Error()
	p.present[cause] = problem
}

func (p *problems) has(cause checkup.Cause) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, present := p.present[cause]
	return present
}

func (p *problems) list() []checkup.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.present), func(a, b checkup.Problem) int { return cmp.Compare(a.Cause, b.Cause) })
}

// observeWrite is told the outcome of each write to the log.
func (p *problems) observeWrite(err error) {
	if err == nil {
		p.set(checkup.Disk, nil)
	} else if errors.Is(err, streams.ErrNotStoring) {
		p.set(checkup.Disk, streams.ErrNotStoring)
	}
}

// observeEnd is told the log's last sequence. A collector with nothing to write learns from it that NATS stores again.
func (p *problems) observeEnd(sequence uint64) {
	p.mu.Lock()
	moved := sequence != p.lastSequence
	p.lastSequence = sequence
	p.mu.Unlock()
	if moved {
		p.set(checkup.Disk, nil)
	}
}

// sealObserver returns the function that one sealer tells each outcome. A failure or two are part of any NATS restart.
func (p *problems) sealObserver() func(error) {
	const tolerated = 2
	failures := 0
	return func(err error) {
		if err == nil {
			failures = 0
			p.set(checkup.Sealing, nil)
			return
		}
		failures++
		if failures > tolerated {
			p.set(checkup.Sealing, fmt.Errorf("sealing keeps failing, so new records cannot be verified: %w", err))
		}
	}
}
