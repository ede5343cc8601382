package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/decklog/decklog/internal/core/wake"
)

// Pauses notices when the process has stood still, as in a frozen container. The
// changes that waited in its sockets meanwhile look no different from fresh ones.
type Pauses struct {
	// Both are in Unix milliseconds.
	awake, resumed atomic.Int64
}

const pauseLength = 5 * time.Second

// Run keeps watch until ctx ends.
func (p *Pauses) Run(ctx context.Context) {
	for running := true; running; running = wake.Sleep(ctx, time.Second, nil) {
		now := time.Now()
		if p.standingStill(now) {
			p.resumed.Store(now.UnixMilli())
		}
		p.awake.Store(now.UnixMilli())
	}
}

func (p *Pauses) standingStill(now time.Time) bool {
	awake := p.awake.Load()
	return awake != 0 && now.Sub(time.UnixMilli(awake)) > pauseLength
}

// JustEnded reports whether what arrives now may have waited out a pause.
func (p *Pauses) JustEnded(now time.Time) bool {
	return p.standingStill(now) || now.Sub(time.UnixMilli(p.resumed.Load())) < pauseLength
}
