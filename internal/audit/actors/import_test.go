package actors

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/decklog/decklog/internal/test/testenv"
)

func gzipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text)) // A buffer takes everything.
	writer.Close()
	return out.String()
}

func TestEveryFormOfAuditLogIsRead(t *testing.T) {
	a, b := event("shop", "a", time.Now()), event("shop", "b", time.Now())
	lines := a + "\n" + b + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
	testenv.Must(t, err)
	subscription := func(event string) string {
		return gzipped(fmt.Sprintf(`{"messageType":"DATA_MESSAGE","logEvents":[{"id":"1","timestamp":1,"message":%q}]}`, event))
	}
	for form, text := range map[string]string{
		"lines":             lines,
		"Windows":           "\ufeff" + a + "\r\n\r\n" + b,
		"UTF-16":            utf16,
		"gzip":              gzipped(a+"\n") + gzipped(b),
		"a webhook's batch": batch(a, b),
		"an array":          "[" + a + "," + b + "]",
		"export to S3":      gzipped("2026-12-25T07:00:00.000Z " + a + "\n2026-12-25T07:00:01.000Z " + b + "\n"),
		"filter-log-events": fmt.Sprintf("{\n    \"events\": [\n        {\n \"message\": %q\n },\n {\"message\": %q}\n    ],\n    \"searchedLogStreams\": []\n}\n", a, b),
		"Logs Insights":     fmt.Sprintf("[\n  {\"@timestamp\": \"now\", \"@message\": %s},\n  {\"@message\": %q}\n]", a, b),
		"Firehose":          gzipped(gzipped(`{"messageType":"CONTROL_MESSAGE","logEvents":[{"message":"hello"}]}`) + subscription(a) + subscription(b)),
	} {
		var names []string
		err := readLog(strings.NewReader(text), func(_ int, event *auditEvent, fault error) error {
			if fault == nil {
				names = append(names, event.ObjectRef.Name)
			}
			return fault
		})
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		if !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("%s: read %q", form, names)
		}
	}
}

func TestImportKeepsWhatItCanAndAddsNothingTwice(t *testing.T) {
	t.Parallel()
	b, now := newBench(t), time.Now()
	text := strings.Join([]string{
		event("shop", "a", now), `{"auditID":"cut off`, event("other", "x", now), `{"level":"info"}`, event("shop", "a", now), event("shop", "b", now),
	}, "\n")
	run := func(text string) (Tally, []int, error) {
		importer, err := NewImporter(t.Context(), b.js, testLog, false)
		testenv.Must(t, err)
		var skipped []int
		err = importer.Import(t.Context(), strings.NewReader(text), func(line int, _ error) { skipped = append(skipped, line) })
		return importer.Tally, skipped, err
	}
	tally, skipped, err := run(text)
	if want := (Tally{Events: 4, Added: 2, Known: 1, Unrecorded: 1, Unreadable: 2}); err != nil || tally != want || !slices.Equal(skipped, []int{2, 4}) {
		t.Fatalf("got %+v, skipped lines %v, %v", tally, skipped, err)
	}
	damaged := gzipped(text + "\n" + event("shop", "c", now) + "\n")
	if tally, _, err = run(damaged[:len(damaged)-4]); err == nil || tally.Added != 1 || tally.Known != 3 || b.stored() != "a b c" {
		t.Errorf("from a gzip file that is cut short: %+v, %v, stored %q", tally, err, b.stored())
	}
}
