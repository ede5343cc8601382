package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
)

func TestManyNamespacesAreSummedUp(t *testing.T) {
	start := time.Now()
	r := Report{Namespaces: []history.Namespace{{Name: "shop", Periods: []history.Period{{From: start}}}}}
	for i := range 1000 {
		period := history.Period{From: start, To: start.Add(time.Duration(i+1) * time.Second), Deleted: true}
		r.Namespaces = append(r.Namespaces, history.Namespace{Name: fmt.Sprint("pr-", i), Periods: []history.Period{period}})
	}
	lines := r.namespaceLines()
	if len(lines) != 2 || !strings.HasPrefix(lines[0], "shop: recorded since") ||
		!strings.HasPrefix(lines[1], "1000 deleted") || !strings.Contains(lines[1], "pr-999") {
		t.Errorf("got %d lines, which start with %q", len(lines), lines[:2])
	}
}
