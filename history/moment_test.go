package history_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
)

func TestParseMoment(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	testenv.Must(t, err)
	now := time.Date(2026, 12, 25, 12, 0, 0, 0, zone)
	for want, texts := range map[string][]string{
		"2026-12-25T13:30:00Z":    {"2026-12-25T13:30:00Z", "2026-12-25t13:30z", "2026-12-25T14:30:00+01:00", "2026-12-25 14:30", " 2026-12-25  14:30:00 ", "2026-12-25T14:30", "2026-12-25 13:30 UTC", "2026-12-25 14:30:00 +0100", "14:30", "Today 14:30"},
		"2026-12-25T13:30:00.25Z": {"2026-12-25T13:30:00.25Z"},
		"2026-12-23T23:00:00Z":    {"2026-12-24", "yesterday"},
		"2026-12-25T09:30:00Z":    {"90m", "1h30m", "1.5h", "90 minutes ago", "1 hour, 30 mins ago", "-90m"},
		"2026-12-22T11:00:00Z":    {"3d", "3 Days ago"},
		"2026-12-25T11:00:00Z":    {"now", "0s"},
	} {
		for _, text := range texts {
			if m, err := history.ParseMoment(text, now); err != nil || m.Time.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %s, %v; want %s", text, m, err, want)
			}
		}
	}
	if m, err := history.ParseMoment("seq:00000000000000001234", now); err != nil || m.String() != "seq:1234" {
		t.Errorf("got %s, %v", m, err)
	}
	for text, want := range map[string]string{
		"03/04/2026": "ambiguous", "3.4.26 10:00": "ambiguous", "": "RFC 3339", "1234": "seq:1234", "2026-02-30": "RFC 3339", "3 months": "RFC 3339",
		"999999y": "RFC 3339", "0001-01-01": "RFC 3339", "1h30": "RFC 3339", "3M": "minutes or months", "seq:0": "from 1 up", "seq:-1": "from 1 up",
	} {
		if m, err := history.ParseMoment(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want an error with %q", text, m, err, want)
		}
	}
}

func TestUntilADateIncludesThatWholeDay(t *testing.T) {
	// Berlin's day has 25 hours, and the day after Santiago's has no midnight.
	for name, c := range map[string][2]string{
		"Europe/Berlin":    {"2026-10-25", "2026-10-25T23:59:59.999999999+01:00"},
		"America/Santiago": {"2026-09-05", "2026-09-05T23:59:59.999999999-04:00"},
	} {
		zone, err := time.LoadLocation(name)
		testenv.Must(t, err)
		if m, err := history.ParseUntil(c[0], time.Now().In(zone)); err != nil || m.String() != c[1] {
			t.Errorf("%s: got %s, %v; want %s", name, m, err, c[1])
		}
	}
}
