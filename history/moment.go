package history

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/record"
)

// Moment is a point in the log: a time or a stream sequence. The zero value
// leaves a window open, and as the moment of a state it is now.
type Moment struct {
	Time     time.Time
	Sequence uint64
}

// IsZero reports whether neither field is set.
func (m Moment) IsZero() bool { return m.Sequence == 0 && m.Time.IsZero() }

// String returns a form that [ParseMoment] reads.
func (m Moment) String() string {
	switch {
	case m.Sequence != 0:
		return "seq:" + strconv.FormatUint(m.Sequence, 10)
	case m.IsZero():
		return "now"
	}
	return m.Time.Format(time.RFC3339Nano)
}

// includes reports whether r is at or before m.
func (m Moment) includes(r *record.Record) bool {
	return (m.Sequence == 0 || r.Sequence <= m.Sequence) && (m.Time.IsZero() || !r.Time.After(m.Time))
}

// reachedBy reports whether r is at or after m.
func (m Moment) reachedBy(r *record.Record) bool {
	return r.Sequence >= m.Sequence && (m.Time.IsZero() || !r.Time.Before(m.Time))
}

// ParseMoment reads RFC 3339, a local "2026-12-25 14:30", a date, "yesterday
// 14:00", an age ("90m", "3d", "2h ago"), "now" or "seq:1234". Ages count back
// from now, and local means now's location. A date is the start of that day.
func ParseMoment(text string, now time.Time) (Moment, error) {
	m, _, err := parseMoment(text, now)
	return m, err
}

// ParseUntil is [ParseMoment] for the end of a window: a date includes all of that day.
func ParseUntil(text string, now time.Time) (Moment, error) {
	m, wholeDay, err := parseMoment(text, now)
	if wholeDay {
		year, month, day := m.Time.Date()
		m.Time = startOfDay(year, month, day+1, now.Location()).Add(-time.Nanosecond)
	}
	return m, err
}

// startOfDay allows for zones whose clocks skip midnight.
func startOfDay(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if start.Hour() == 23 {
		return start.Add(time.Hour)
	}
	return start
}

func parseMoment(text string, now time.Time) (m Moment, wholeDay bool, err error) {
	tidy := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if digits, ok := strings.CutPrefix(tidy, "seq:"); ok {
		if m.Sequence, err = strconv.ParseUint(strings.TrimSpace(digits), 10, 63); err != nil || m.Sequence == 0 {
			return Moment{}, false, fmt.Errorf("%q is not a sequence: write seq: and a number from 1 up, such as seq:1234", text)
		}
		return m, false, nil
	}
	switch age, err := parseAge(text); {
	case err == nil:
		return Moment{Time: now.Add(-age)}, false, nil
	case errors.Is(err, units.ErrMonths):
		return Moment{}, false, fmt.Errorf("%q %w: write m for minutes, or days, such as 90d", text, units.ErrMonths)
	}
	if clockOnly.MatchString(tidy) {
		tidy = "today " + tidy
	}
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	tidy = strings.NewReplacer("today", today, "yesterday", yesterday, " utc", "z", " gmt", "z").Replace(tidy)
	tidy = strings.ToUpper(strings.Replace(tidy, "t", " ", 1))
	if date, err := time.Parse("2006-1-2", tidy); err == nil && date.Year() > 1 {
		return Moment{Time: startOfDay(date.Year(), date.Month(), date.Day(), now.Location())}, true, nil
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			if t, err := time.ParseInLocation("2006-1-2 "+clock+zone, tidy, now.Location()); err == nil && t.Year() > 1 {
				return Moment{Time: t}, false, nil
			}
		}
	}
	problem := "is not a moment"
	if dayOrMonthFirst.MatchString(tidy) {
		problem = "is ambiguous, as countries order day and month differently"
	}
	return Moment{}, false, fmt.Errorf(`%q %s: write RFC 3339 (2026-12-25T14:30:00Z), a local time ("2026-12-25 14:30"), `+
		`a date (2026-12-25), an age (90m, 3d, "2h ago") or seq:1234`, text, problem)
}

var (
	clockOnly       = regexp.MustCompile(`^\d{1,2}:\d\d`)
	dayOrMonthFirst = regexp.MustCompile(`^\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b`)
)

// parseAge reads "now", or a duration that may be written as "-2h" or "2h ago".
func parseAge(text string) (time.Duration, error) {
	words := strings.Fields(text)
	if last := len(words) - 1; last > 0 && strings.EqualFold(words[last], "ago") {
		words = words[:last]
	}
	age := strings.TrimPrefix(strings.Join(words, " "), "-")
	switch {
	case strings.EqualFold(strings.TrimSpace(text), "now"):
		return 0, nil
	case age == "0":
		return 0, errors.New("a bare number could be meant as a sequence")
	}
	return units.ParseDuration(age)
}
