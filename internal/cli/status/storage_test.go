package status

import (
	"fmt"
	"testing"

	"github.com/decklog/decklog/history"
)

func TestDaysLeft(t *testing.T) {
	// Each log holds 1,000 messages of 1,000 bytes, and has grown by 100 a day.
	for want, info := range map[string]history.Info{
		"no limit":   {},
		"30 days":    {MaxBytes: 4_000_000},
		"levels off": {MaxBytes: 4_000_000, Retention: 20 * day},
		"10 days":    {MaxBytes: 2_000_000, Retention: 20 * day},
		"full":       {MaxBytes: 1_000_900},
	} {
		info.Messages, info.Bytes = 1000, 1_000_000
		s, got := forecast(info, 700, 7*day), "levels off"
		switch {
		case s.Full:
			got = "full"
		case s.DaysLeft != nil:
			got = fmt.Sprintf("%.0f days", *s.DaysLeft)
		case s.MaxBytes == 0:
			got = "no limit"
		}
		if got != want || s.BytesPerDay != 100_000 {
			t.Errorf("got %s at %d bytes a day, want %s", got, s.BytesPerDay, want)
		}
	}
}
