package wake

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestBackoffGrowsAndStaysWithinItsLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		limit, chance := time.Millisecond+time.Duration(random.Int64N(int64(24*time.Hour))), random.Float64()
		var last time.Duration
		for failures := range 100 {
			wait := BackoffFrom(250*time.Millisecond, failures, limit, chance)
			if wait <= 0 || wait < last || wait > limit {
				t.Fatalf("failure %d, limit %s: %s after %s", failures, limit, wait, last)
			}
			last = wait
		}
		if last < limit/2 {
			t.Fatalf("limit %s: it stays at %s", limit, last)
		}
	}
}
