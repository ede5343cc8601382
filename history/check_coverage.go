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

// notState reports whether a kind is left out because it holds no state, so
// that only a query that names it misses anything.
func notState(kind record.Coverage) bool {
	return kind.State == record.Excluded && kind.Resource == "events" && !kind.Custom
}

// lapses returns the lapses of the query's kinds, oldest first.
func (c *checker) lapses(ctx context.Context) ([]lapse, error) {
	var lapses []lapse
	// A kind is noted either for the whole cluster or by namespace, and each supersedes the other.
	open := map[subjects.Kind]map[string]lapse{}
	for r, err := range c.Records(ctx, Scan{Filter: c.Source.Log().Section(subjects.Kinds)}) {
		if err != nil {
			return nil, err
		}
		kind, ok := note[record.Coverage](c.Log, r)
		if !ok || !c.concerns(kind.Kind) || !appliesTo(kind, c.query.Namespace) {
			continue
		}
		if open[kind.Kind] == nil {
			open[kind.Kind] = map[string]lapse{}
			if len(c.query.Kinds) == 1 && !c.query.Since.IsZero() && kind.Custom && c.info.First <= 1 {
				lapses = append(lapses, lapse{record.Coverage{Kind: kind.Kind, State: "not yet discovered"}, span{to: r.Time}})
			}
		}
		current := lapse{kind, span{from: r.Time}}
		for scope, earlier := range open[kind.Kind] {
			if !appliesTo(kind, scope) {
				continue
			}
			delete(open[kind.Kind], scope)
			if scope == kind.Namespace && earlier.State == kind.State {
				current.from = earlier.from
				continue
			}
			earlier.to = r.Time
			lapses = append(lapses, earlier)
		}
		if kind.State == record.Excluded || kind.State == record.Failing {
			open[kind.Kind][kind.Namespace] = current
		}
	}
	for _, scopes := range open {
		lapses = slices.AppendSeq(lapses, maps.Values(scopes))
	}
	slices.SortFunc(lapses, func(a, b lapse) int {
		if order := a.from.Compare(b.from); order != 0 {
			return order
		}
		return compareKinds(a.Coverage, b.Coverage)
	})
	return lapses, nil
}
