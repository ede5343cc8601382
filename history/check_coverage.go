package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// lapse is a time during which a kind was not recorded.
type lapse struct {
	record.Coverage
	span
}

func (c *checker) coverage(ctx context.Context) error {
	lapses, err := c.lapses(ctx)
	if err != nil {
		return unlessDenied(err)
	}
	// One flag or one missing right can leave out dozens of kinds.
	var grouped []Warning
	for _, l := range lapses {
		if !c.window.overlaps(l.span) || len(c.query.Kinds) == 0 && notState(l.Coverage) {
			continue
		}
		reason := string(l.State) + because(l.Reason)
		i := slices.IndexFunc(grouped, func(w Warning) bool { return w.Text == reason && l.overlaps(span{w.From, w.To}) })
		if i < 0 {
			i, grouped = len(grouped), append(grouped, Warning{Cause: NotCovered, Namespace: l.Namespace, From: l.from, To: l.to, Text: reason})
		}
		w := &grouped[i]
		w.Kinds = appendNew(w.Kinds, l.Kind)
		if w.Namespace != l.Namespace {
			w.Namespace = ""
		}
		if open := w.To.IsZero() || l.to.IsZero(); open {
			w.To = time.Time{}
		} else {
			w.To = later(w.To, l.to)
		}
	}
	for _, w := range grouped {
		w.Text = fmt.Sprintf("%s not covered %s: %s", listKinds(w.Kinds, 4), span{w.From, w.To}, w.Text)
		c.warnings = append(c.warnings, w)
	}
	return nil
}

// notState reports whether a kind is left out because it holds no state, such
// as Events and access reviews. Only a query that names it misses anything.
func notState(kind record.Coverage) bool {
	return kind.State == record.Excluded && (kind.Resource == "events" && !kind.Custom || kind.Unwatchable)
}

// coverageFilters spares a question about one kind the notes on all others, which lie all over the log.
func (c *checker) coverageFilters() (filters []string) {
	log := c.Source.Log()
	if len(c.query.Kinds) != 1 || c.query.Namespace == "" {
		return []string{log.Section(subjects.Kinds)}
	}
	for _, kind := range []subjects.Kind{c.query.Kinds[0], groupOf(c.query.Kinds[0])} {
		filters = append(filters, log.Coverage(kind, ""), log.Coverage(kind, c.query.Namespace))
	}
	return filters
}

// lapses returns the lapses of the query's kinds, oldest first.
func (c *checker) lapses(ctx context.Context) ([]lapse, error) {
	var lapses []lapse
	open := map[string]lapse{}
	// A custom kind may have been in use for a moment before the collector found it.
	undiscovered := len(c.query.Kinds) == 1 && !c.query.Since.IsZero() && c.info.First <= 1
	for r, err := range c.merged(ctx, time.Time{}, c.coverageFilters()) {
		if err != nil {
			return nil, err
		}
		kind, ok := note[record.Coverage](c.Log, r)
		if !ok || !c.concerns(kind.Kind) || !appliesTo(kind, c.query.Namespace) {
			continue
		}
		if undiscovered && kind.Custom {
			lapses = append(lapses, lapse{record.Coverage{Kind: kind.Kind, State: "not yet discovered"}, span{to: r.Time}})
		}
		undiscovered = false
		current := lapse{kind, span{from: r.Time}}
		if earlier, ok := open[r.Subject]; ok && earlier.State == kind.State {
			current.from = earlier.from
		} else if ok {
			earlier.to = r.Time
			lapses = append(lapses, earlier)
		}
		if delete(open, r.Subject); kind.State == record.Excluded || kind.State == record.Failing {
			open[r.Subject] = current
		}
	}
	lapses = slices.AppendSeq(lapses, maps.Values(open))
	slices.SortFunc(lapses, func(a, b lapse) int {
		if order := a.from.Compare(b.from); order != 0 {
			return order
		}
		return compareKinds(a.Coverage, b.Coverage)
	})
	return lapses, nil
}
