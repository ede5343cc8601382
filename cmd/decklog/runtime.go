package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/decklog/decklog/internal/core/wake"
)

// saveMemory prepares a service to run for long. It sets GOGC, unless the user has.
func saveMemory(gcPercent int) {
	unmapIdleCode()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// fitProcessors keeps GOMAXPROCS at 1 while that is plenty, unless the user has set it. A
// change or a copy passes through several goroutines, and waking a thread for each costs more than their work.
func fitProcessors(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") != "" {
		return
	}
	const period, useful = time.Second, 4
	most := min(runtime.GOMAXPROCS(1), useful)
	// The runtime updates this at each garbage collection, which is often enough under load.
	used := []metrics.Sample{{Name: "/cpu/classes/user:cpu-seconds"}}
	for before := 0.0; wake.Sleep(ctx, period, nil); before = used[0].Value.Float64() {
		metrics.Read(used)
		switch load := (used[0].Value.Float64() - before) / period.Seconds(); {
		case load > 0.5:
			runtime.GOMAXPROCS(most)
		case load < 0.25:
			runtime.GOMAXPROCS(1)
		}
	}
}
