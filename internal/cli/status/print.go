package status

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/units"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Print writes the report for people.
func (r *Report) Print(out io.Writer) error {
	var text strings.Builder
	for _, section := range []struct {
		heading string
		lines   []string
	}{
		{"Log", []string{fmt.Sprintf("%s (cluster %s)", r.Stream, r.Cluster)}},
		{"Collectors", r.collectorLines()},
		{"Current", r.currentLines()},
		{"Faults", r.faultLines()},
		{"Lag", r.lagLines()},
		{"Namespaces", r.namespaceLines()},
		{"Covered", r.coveredLines()},
		{"Not covered", r.uncoveredLines()},
		{"Redaction", r.redactionLines()},
		{"Gaps", r.gapLines()},
		{"Users", r.userLines()},
		{"Subscriptions", r.subscriptionLines()},
		{"Replication", r.Replication.lines()},
		{"Index", r.indexLines()},
		{"Seals", r.sealLines()},
		{"Keys", r.keyLines()},
		{"Storage", r.storageLines()},
	} {
		if r.hides(strings.ToLower(section.heading)) {
			section.lines = []string{"not visible to this NATS login"}
		}
		heading := section.heading + ":"
		for _, line := range section.lines {
			fmt.Fprintf(&text, "%-15s%s\n", heading, render.Safe(line))
			heading = ""
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func ago(t time.Time) string { return units.Duration(roughly(time.Since(t))) + " ago" }

func (r *Report) collectorLines() (lines []string) {
	running := slices.ContainsFunc(r.Collectors, func(c history.Collector) bool { return c.Alive })
	for _, c := range r.Collectors {
		switch {
		case c.Alive && c.Next.IsZero():
			lines = append(lines, fmt.Sprintf("%s (%s) is running, and has just answered", c.Collector, c.Version))
		case c.Alive:
			lines = append(lines, fmt.Sprintf("%s (%s) is running, last heartbeat %s", c.Collector, c.Version, ago(c.Seen)))
		case running:
		case c.Next.IsZero():
			lines = append(lines, fmt.Sprintf("%s stopped at %s (%s)", c.Collector, render.Time(c.Seen), ago(c.Seen)))
		default:
			lines = append(lines, fmt.Sprintf("%s has been silent since %s (%s)", c.Collector, render.Time(c.Seen), ago(c.Seen)))
		}
	}
	if !running {
		lines = append(lines, "none is running, so nothing is being recorded: start one, or see why it stopped")
	}
	return lines
}

func (r *Report) lagLines() []string {
	if r.Lag == nil {
		return []string{"no recent change"}
	}
	return []string{fmt.Sprintf("the newest change (seq:%d, %s) was stored %.3fs after it was seen",
		r.Lag.Sequence, ago(r.Lag.Seen), r.Lag.Seconds)}
}

func (r *Report) coveredLines() []string {
	var names, caveats []string
	for _, kind := range r.Kinds {
		if kind.State != record.Covered && kind.State != "" {
			continue
		}
		if names = append(names, kind.String()); kind.Reason != "" {
			caveats = append(caveats, kind.String()+": "+kind.Reason)
		}
	}
	names = slices.Compact(names)
	return slices.Concat([]string{fmt.Sprintf("%d kinds", len(names))}, wrap(names, ""), slices.Compact(caveats))
}

func (r *Report) uncoveredLines() (lines []string) {
	byReason := map[string][]string{}
	for _, kind := range r.Kinds {
		if kind.State == record.Covered || kind.State == "" {
			continue
		}
		reason, name := string(kind.State)+": "+cmp.Or(kind.Reason, "no reason was given"), kind.String()
		if subjects.KubernetesNamespace(kind.Namespace) != "" && kind.State == record.Failing {
			name += " in " + kind.Namespace
		}
		byReason[reason] = append(byReason[reason], name)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		lines = slices.Concat(lines, []string{reason}, wrap(slices.Compact(byReason[reason]), "  "))
	}
	return lines
}

func wrap(names []string, indent string) (lines []string) {
	const width = 84
	for _, name := range names {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(name) < width {
			lines[last] += " " + name
		} else {
			lines = append(lines, indent+name)
		}
	}
	return lines
}

func (r *Report) gapLines() (lines []string) {
	const most = 10
	if len(r.Gaps) == 0 {
		return []string{"none"}
	}
	if len(r.Gaps) > most {
		lines = append(lines, fmt.Sprintf("%d earlier ones are listed by -o json", len(r.Gaps)-most))
	}
	for _, gap := range r.Gaps[max(0, len(r.Gaps)-most):] {
		lines = append(lines, gap.Text)
	}
	return lines
}

func (r *Report) userLines() (lines []string) {
	for _, s := range r.Sources {
		webhook := "the " + string(s.Source) + " webhook "
		switch {
		case s.Source == record.FromImport:
			lines = append(lines, "audit logs were last imported "+ago(s.LastCall))
		case time.Now().After(s.Expires):
			lines = append(lines, webhook+"has not been served since before "+render.Time(s.Expires))
		case s.LastCall.IsZero():
			lines = append(lines, webhook+"is served, but has not been called since its collector started: see docs/actors.md")
		default:
			lines = append(lines, webhook+"is served, and had a call "+ago(s.LastCall))
		}
	}
	if lines == nil {
		return []string{"no source of names is set up, so changes show only their field manager: see docs/actors.md"}
	}
	return lines
}

func (r *Report) storageLines() []string {
	s := r.Storage
	if s == nil {
		return nil
	}
	size := fmt.Sprintf("%s in %d messages", units.Bytes(int64(s.Bytes)), s.Messages)
	if s.MaxBytes > 0 {
		size += fmt.Sprintf(", %d%% of the limit of %s", 100*s.Bytes/s.MaxBytes, units.Bytes(int64(s.MaxBytes)))
	}
	remedy := "raise the limit with `decklog setup --max-bytes`"
	if s.accountBinds() {
		size += fmt.Sprintf("; the NATS account has room for %s more", units.Bytes(int64(*s.AccountRoom)))
		remedy = "raise the NATS account's storage limit"
	}
	outlook := "no size limit is set, so only NATS's storage bounds it"
	switch {
	case s.Full:
		outlook = "FULL, 0 days left: new records are refused; " + remedy
	case s.DaysLeft != nil && *s.DaysLeft < 10:
		outlook = fmt.Sprintf("about %.1f days left at that rate; %s", *s.DaysLeft, remedy)
	case s.DaysLeft != nil:
		outlook = fmt.Sprintf("about %.0f days left at that rate", *s.DaysLeft)
	case s.MaxBytes > 0 || s.AccountRoom != nil:
		outlook = "it stays under the limit at that rate"
	}
	if free := s.free(); free < largeRecord && !s.Full {
		size += fmt.Sprintf("; only %s is free, so a larger record is refused and holds up its kind", units.Bytes(int64(free)))
	}
	if r.hides("account") {
		outlook += " (this login cannot see the NATS account's limit)"
	}
	growth := fmt.Sprintf("grew by %s a day over the last %s", units.Bytes(int64(s.BytesPerDay)), s.MeasuredOver)
	return []string{size, "retention: " + cmp.Or(s.Retention, "for ever"), growth, outlook}
}
