package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// collectGarbageAt sets GOGC, unless the user has.
func collectGarbageAt(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// useOneProcessor sets GOMAXPROCS, unless the user has. A change passes through
// five goroutines, and waking a thread for each costs more than their work.
func useOneProcessor() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
}
