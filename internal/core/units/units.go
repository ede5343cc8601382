// Package units reads and writes durations and sizes as people type them.
package units

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var quantity = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)[\s,]*`)

// months matches a lone capital M. Read as minutes, a retention of 6M would erase the log.
var months = regexp.MustCompile(`^\s*[\d.]+\s*M\s*$`)

// ErrMonths is wrapped by the error for a duration such as 6M.
var ErrMonths = errors.New("could mean minutes or months")

var durationUnits = map[string]time.Duration{
	"ms": time.Millisecond,
	"s":  time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": day, "day": day,
	"w": 7 * day, "week": 7 * day,
	"y": 365 * day, "year": 365 * day,
}

// ParseDuration reads forms such as "90m", "1h30m", "3d", "2 weeks" and "0", up to 100 years.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	if months.MatchString(text) {
		return 0, fmt.Errorf("%q %w: write m for minutes, or days, such as 180d", text, ErrMonths)
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		match := quantity.FindStringSubmatch(rest)
		if match == nil {
			return 0, notADuration(text)
		}
		unit, known := durationUnits[match[2]]
		if !known {
			unit, known = durationUnits[strings.TrimSuffix(match[2], "s")]
		}
		amount, err := strconv.ParseFloat(match[1], 64)
		if total += amount * float64(unit); err != nil || !known || total > float64(100*365*day) {
			return 0, notADuration(text)
		}
		rest = rest[len(match[0]):]
	}
	return time.Duration(total), nil
}

func notADuration(text string) error {
	return fmt.Errorf("%q is not a duration: write a number and a unit (s, m, h, d, w, y), such as 90m, 12h or 30d, up to 100y", text)
}

// Duration writes d in its largest units, such as "90d" or "1h30m", in a form that [ParseDuration] reads.
func Duration(d time.Duration) string {
	var text string
	for _, unit := range []string{"d", "h", "m", "s", "ms"} {
		if count := d / durationUnits[unit]; count > 0 {
			text += strconv.FormatInt(int64(count), 10) + unit
			d %= durationUnits[unit]
		}
	}
	return cmp.Or(text, "0s")
}

// ParseBytes reads forms such as "1048576", "500MB", "10Gi" and "1.5 GiB". An "i" makes the unit a power of 1024.
func ParseBytes(text string) (int64, error) {
	tidy := strings.ToLower(strings.TrimSpace(text))
	if match := quantity.FindStringSubmatch(tidy); match != nil && match[0] == tidy {
		prefix, binary := strings.CutSuffix(strings.TrimSuffix(match[2], "b"), "i")
		base, power := 1000.0, 0
		if binary {
			base = 1024
		}
		if len(prefix) == 1 {
			power = strings.Index("kmgtp", prefix) + 1
		}
		amount, err := strconv.ParseFloat(match[1], 64)
		size := amount * math.Pow(base, float64(power))
		if err == nil && size < math.MaxInt64/2 && (power > 0 || prefix == "" && !binary) {
			return int64(size), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size: write bytes or a number and a unit, such as 500MB or 10Gi", text)
}

// Bytes writes a size for people, such as "1.5 GiB".
func Bytes(size int64) string {
	if size < 1024 {
		return fmt.Sprintf("%d B", size)
	}
	amount, power := float64(size)/1024, 0
	for ; amount >= 1024; power++ {
		amount /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", amount, "KMGTPE"[power])
}
