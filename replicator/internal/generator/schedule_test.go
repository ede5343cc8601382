package generator

import (
	"testing"
	"time"
)

func TestSchedules(t *testing.T) {
	now := time.Date(2026, 12, 25, 14, 30, 0, 5, time.FixedZone("far east", 11*3600))
	for schedule, want := range map[string]string{
		"30d":                             "2027-01-24T03:30:00Z",
		" @every 12h ":                    "2026-12-25T15:30:00Z",
		"@every 2 weeks":                  "2027-01-08T03:30:00Z",
		"0 3 * * SUN":                     "2026-12-27T03:00:00Z",
		"@monthly":                        "2027-01-01T00:00:00Z",
		"CRON_TZ=Europe/Berlin 0 3 * * 0": "2026-12-27T02:00:00Z",
	} {
		if got, err := nextRotation(schedule, now); err != nil || got.Format(time.RFC3339Nano) != want {
			t.Errorf("%q gives %v, %v; want %s", schedule, got, err, want)
		}
	}
	for _, schedule := range []string{"0", "30", "soon", "@every 0s", "@every -1h", "TZ=UTC @every 1ms", "TZ=UTC", "TZ=Nowhere 0 3 * * *",
		"0 0 30 2 *", "* * * * * *", "@"} {
		if got, err := nextRotation(schedule, now); err == nil {
			t.Errorf("%q gives %v; want a refusal", schedule, got)
		}
	}
}
