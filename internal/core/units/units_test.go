package units_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/core/units"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "90m": 90 * time.Minute, "1h30m": 90 * time.Minute, " 1.5 Hours ": 90 * time.Minute, "3d": 3 * day,
		"90 days": 90 * day, "1 week, 1 day": 8 * day, "250ms": 250 * time.Millisecond,
	} {
		if got, err := units.ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "-1h", "3 months", "6M", "d", "1h x", "999y"} {
		if got, err := units.ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestWrittenDurationsReadBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		want := time.Duration(rng.Int64N(100*86400)) * time.Second
		if got, err := units.ParseDuration(units.Duration(want)); err != nil || got != want {
			t.Fatalf("%v came back as %v, %v", want, got, err)
		}
	}
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "1048576": 1 << 20, "500MB": 500e6, "10Gi": 10 << 30, "1.5 GiB": 3 << 29, "2k": 2000, "7 b": 7} {
		if got, err := units.ParseBytes(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "1,5GB", "10 gigs", "5i", "1x", "99999999PB"} {
		if got, err := units.ParseBytes(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
