package tracker_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// These are the margins that docs/guarantees.md states.
const (
	// gapMargin is how much earlier than its outage a gap may begin, and how much later it may end.
	gapMargin = 150 * time.Second
	// lateMargin is how late a change may be seen, on a watch that stays open, without a delay being declared.
	lateMargin = 75 * time.Second
)

type outage struct{ from, to time.Time }

// noteOutage extends the last outage to now if a fault is in force, or has just begun or ended.
func (s *simulation) noteOutage(happened bool) {
	c := s.cluster
	// Real collectors share the kinds, so two on one kind are a fault too.
	working := slices.DeleteFunc(slices.Clone(s.collectors), func(c *collector) bool { return len(c.sessions) == 0 || c.stopping })
	lasting := len(working) != 1 || c.down || len(c.forbidden)+len(c.hung)+len(c.lagsFrom) > 0 || c.staleBookmarks ||
		s.stream.down || s.stream.full || s.stream.lostAcks > 0 || s.writeDelay+s.noteDelay > 0 ||
		slices.ContainsFunc(s.collectors, func(c *collector) bool { return c.paused })
	switch last := len(s.outages) - 1; {
	case last >= 0 && s.outages[last].to.IsZero():
		if !lasting {
			s.outages[last].to = s.now
		}
	case lasting:
		s.outages = append(s.outages, outage{from: s.now})
	case happened:
		s.outages = append(s.outages, outage{s.now, s.now})
	}
}

// checkGapWidths demands that every moment of a gap is near an outage. One that a comparison found cannot be dated so well.
func (s *simulation) checkGapWidths() (err error) {
	outages := slices.Concat(s.outages, s.lostTimes)
	slices.SortFunc(outages, func(a, b outage) int { return a.from.Compare(b.from) })
	for _, gap := range s.intervals(record.Gap) {
		reached := gap.From
		for _, o := range outages {
			if !o.from.Add(-gapMargin).After(reached) {
				reached = slices.MaxFunc([]time.Time{reached, cmp.Or(o.to, s.now).Add(gapMargin)}, time.Time.Compare)
			}
		}
		racedOptIn := strings.Contains(gap.Reason, "recording started") && gap.To.Sub(gap.From) < 10*time.Second
		// A restore that only the comparison found must reach back to the comparison before it.
		compared := strings.Contains(gap.Reason, "comparison") || strings.Contains(gap.Reason, "restore") && gap.To.Sub(gap.From) > 5*time.Hour
		if reached.Before(gap.To) && !racedOptIn && !compared {
			err = errors.Join(err, fmt.Errorf("the gap in %s from %s to %s is wider than its outage (%s)",
				gap.Kind, gap.From.Sub(epoch), gap.To.Sub(epoch), gap.Reason))
		}
	}
	return err
}

// answer is the log as a reader saw it, who was told that it was complete for the ConfigMaps of "shop" in a window.
type answer struct {
	entries      []entry
	since, until time.Time
}

// ask is a reader who asks about the half minute that ended a while ago. The verdict is that of package history.
func (s *simulation) ask(ago time.Duration) {
	until := s.now.Add(-ago)
	query := history.Query{
		Namespace: "shop", Kinds: []subjects.Kind{kindNamed(configmaps)},
		Since: history.Moment{Time: until.Add(-30 * time.Second)}, Until: history.Moment{Time: until},
	}
	s.askForState(until)
	for range 2 {
		source := snapshot{slices.Clip(s.stream.entries), s.now}
		if warnings, err := (&history.Log{Source: source}).Check(context.Background(), query); err == nil && len(warnings) == 0 {
			s.answers = append(s.answers, answer{source.entries, query.Since.Time, until})
			return
		}
		s.confirmAll()
	}
}

// askForState is a reader who asks what the ConfigMaps of "shop" were at a moment.
func (s *simulation) askForState(at time.Time) {
	source := snapshot{slices.Clip(s.stream.entries), s.now}
	query := history.Query{Namespace: "shop", Kinds: []subjects.Kind{kindNamed(configmaps)}}
	warnings, err := (&history.Log{Source: source}).CheckState(context.Background(), query, history.Moment{Time: at})
	if err == nil && len(warnings) == 0 {
		s.states = append(s.states, answer{entries: source.entries, until: at})
	}
}

// checkStates demands that a state without a warning shows each object as it really was, if it had not just changed.
// After a restore there is no one truth about the past, and the log cannot know of a namespace that is back without opting in.
func (s *simulation) checkStates() (err error) {
	if slices.ContainsFunc(s.cluster.truth, func(c *change) bool { return c.rolledBack }) {
		return nil
	}
	for _, a := range s.states {
		truth, shown, wanted := map[string]*change{}, map[string]*entry{}, false
		for _, c := range s.cluster.truth {
			switch {
			case c.time.After(a.until):
			case c.kind == configmaps && c.namespace == "shop":
				truth[subjectOf(c)] = c
			case c.kind == namespaces && c.name == "shop":
				wanted = c.wanted && c.origin != journal.Deleted
			}
		}
		for i := range a.entries {
			if e := &a.entries[i]; !e.Time.After(a.until) {
				shown[e.Subject] = e
			}
		}
		for subject, c := range truth {
			e := shown[subject]
			live := e != nil && e.Type != record.Deleted
			right := live && s.shown(e) == c || !live && c.origin == journal.Deleted
			if wanted && !right && a.until.Sub(c.time) > lateMargin {
				err = errors.Join(err, fmt.Errorf("the state at %s lacks %s, and has no warning", a.until.Sub(epoch), c))
			}
		}
	}
	return err
}

// checkAnswers demands that each change in a window that drew no warning was in the log by then, and dated well enough.
func (s *simulation) checkAnswers() (err error) {
	promised := s.promised()
	for _, a := range s.answers {
		for _, c := range s.cluster.truth {
			if !promised[c] || c.kind != configmaps || c.namespace != "shop" || c.time.Before(a.since) || c.time.After(a.until) {
				continue
			}
			if !slices.ContainsFunc(a.entries, func(e entry) bool {
				inTime := !e.Time.After(a.until) || e.Time.Sub(c.time) < lateMargin
				return isChange(&e) && e.ResourceVersion == strconv.Itoa(c.revision) && s.shown(&e) == c && inTime
			}) {
				err = errors.Join(err, fmt.Errorf("an answer up to %s lacks %s, and has no warning", a.until.Sub(epoch), c))
			}
		}
	}
	return err
}

// snapshot is the model's stream at one moment, as a [history.Source].
type snapshot struct {
	entries []entry
	now     time.Time
}

func (s snapshot) Log() subjects.Log { return log }

func (s snapshot) Info(context.Context) (history.Info, error) {
	return history.Info{First: 1, Last: uint64(len(s.entries)), Until: s.now}, nil
}

func (s snapshot) Scan(_ context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		// Comparing the start first spares most of the slow matching.
		start, _, _ := strings.Cut(strings.TrimSuffix(scan.Filter, ">"), "*")
		for i := range s.entries {
			e := &s.entries[i]
			if e.Sequence < scan.From || scan.To != 0 && e.Sequence > scan.To || !strings.HasPrefix(e.Subject, start) {
				continue
			}
			if server.SubjectMatchesFilter(e.Subject, scan.Filter) && !yield(e.encode(), nil) {
				return
			}
		}
	}
}

func (e *entry) encode() history.Message {
	if e.encoded == nil {
		r := e.Record
		if e.note != nil {
			r, _ = record.NewNote(e.Subject, e.Type, e.Time, e.note)
		}
		e.encoded = &history.Message{Subject: e.Subject, Sequence: e.Sequence, Stored: e.stored, Header: r.Header(), Data: r.Data}
	}
	return *e.encoded
}
