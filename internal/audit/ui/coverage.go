package ui

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

type coverage struct {
	Recording bool           `json:"recording"`
	Collector collectorState `json:"collector"`
	// Behind is true if the log does not vouch for the present of a kind that it covers.
	Behind bool `json:"behind"`
	// Retention is in milliseconds, or 0 for ever.
	Retention int64          `json:"retention"`
	Kinds     []kindCoverage `json:"kinds"`
	// Holes are newest first.
	Holes []hole `json:"holes"`
	// CompleteTo ends the latest time that the log vouches for, or is 0.
	CompleteTo int64 `json:"completeTo,omitempty"`
}

type collectorState struct {
	// State is alive, stopped, silent or unknown.
	State string `json:"state"`
	Seen  int64  `json:"seen,omitempty"`
}

type kindCoverage struct {
	Resource string               `json:"resource"`
	Group    string               `json:"group"`
	Kind     string               `json:"kind"`
	State    record.CoverageState `json:"state"`
	Reason   string               `json:"reason,omitempty"`
}

// hole is a [history.Warning]. An open end is 0.
type hole struct {
	Cause history.Cause `json:"cause"`
	From  int64         `json:"from,omitempty"`
	To    int64         `json:"to,omitempty"`
	Text  string        `json:"text"`
}

func (s *Server) coverage(ctx context.Context, r request) (coverage, error) {
	return s.coverageSince(ctx, r, time.Time{})
}

func (s *Server) coverageSince(ctx context.Context, r request, since time.Time) (coverage, error) {
	result := coverage{Kinds: []kindCoverage{}, Holes: []hole{}}
	info, err := s.history.Source.Info(ctx)
	if err != nil {
		return result, err
	}
	namespace, err := s.history.Namespace(ctx, r.namespace)
	// That error names other namespaces, so it must not reach the viewer.
	if err != nil && !errors.Is(err, history.ErrUnknown) {
		return result, err
	}
	collectors, err := s.history.Collectors(ctx)
	if err != nil {
		return result, err
	}
	result.Retention, result.Recording = info.Retention.Milliseconds(), isRecording(namespace)
	result.Collector = collectorStateOf(collectors)
	if result.Collector.State == "alive" && s.collectorsFellSilent(ctx) {
		result.Collector.State = "silent"
	}

	kinds, err := s.history.Kinds(ctx, r.namespace)
	if err == nil {
		kinds, err = permitted(ctx, r.viewer.mayKnowOf, r.namespace, kinds, func(kind record.Coverage) subjects.Kind { return kind.Kind })
	}
	if err != nil {
		return result, err
	}
	covered := map[subjects.Kind]bool{}
	for _, kind := range kinds {
		covered[kind.Kind] = kind.State == record.Covered
		if kind.State != "" {
			result.Kinds = append(result.Kinds, kindCoverage{
				Resource: kind.String(), Group: kind.Group, Kind: kind.KindName, State: kind.State, Reason: sentence(kind.Reason),
			})
		}
	}

	query, _, err := s.visibleTo(ctx, r)
	if err != nil {
		return result, err
	}
	query.Since.Time = since
	verdict, err := s.history.Coverage(ctx, query)
	slices.SortStableFunc(verdict.Warnings, func(a, b history.Warning) int { return b.From.Compare(a.From) })
	for _, w := range verdict.Warnings {
		result.Holes = append(result.Holes, hole{
			Cause: w.Cause, From: max(0, w.From.UnixMilli()), To: max(0, w.To.UnixMilli()), Text: sentence(w.Text),
		})
		if w.To.IsZero() || w.To.After(time.Now()) {
			ofCoveredKind := slices.ContainsFunc(w.Kinds, func(k subjects.Kind) bool { return covered[k] })
			result.Behind = result.Behind || w.Cause == history.WrongClock || ofCoveredKind
			if ofCoveredKind {
				s.askForFreshNotes(ctx)
			}
		}
	}
	if last := len(verdict.Complete) - 1; last >= 0 {
		result.CompleteTo = verdict.Complete[last].To.UnixMilli()
	}
	return result, err
}

func collectorStateOf(collectors []history.Collector) collectorState {
	if len(collectors) == 0 {
		return collectorState{State: "unknown"}
	}
	last := slices.MaxFunc(collectors, func(a, b history.Collector) int { return a.Seen.Compare(b.Seen) })
	state := collectorState{State: "silent", Seen: last.Seen.UnixMilli()}
	if slices.ContainsFunc(collectors, func(c history.Collector) bool { return c.Alive }) {
		state.State = "alive"
	} else if last.Next.IsZero() {
		state.State = "stopped"
	}
	return state
}

// verdict qualifies an answer.
type verdict struct {
	// Caveats say why it may be incomplete.
	Caveats []string `json:"caveats,omitempty"`
	// Limited is true if the log has kinds that the viewer may not list.
	Limited bool `json:"limited,omitempty"`
}

// check runs one of history's checks on the kinds that the viewer may list.
func (s *Server) check(ctx context.Context, r request, run func(history.Query) ([]history.Warning, error)) (verdict, error) {
	query, limited, err := s.visibleTo(ctx, r)
	if err != nil {
		return verdict{}, err
	}
	warnings, err := run(query)
	return verdict{Caveats: caveatsOf(warnings), Limited: limited}, err
}

func caveatsOf(warnings []history.Warning) (caveats []string) {
	for _, warning := range warnings {
		caveats = append(caveats, sentence(warning.Text))
	}
	return caveats
}

// checkTimeline gives the verdict on the changes in a timeline's window.
func (s *Server) checkTimeline(ctx context.Context, r request) (verdict, error) {
	since, sinceErr := r.moment("since", history.ParseMoment)
	until, untilErr := r.moment("until", history.ParseUntil)
	if err := errors.Join(sinceErr, untilErr); err != nil {
		return verdict{}, err
	}
	known, err := s.history.Kinds(ctx, r.namespace)
	if err != nil {
		return verdict{}, err
	}
	return s.check(ctx, r, func(q history.Query) ([]history.Warning, error) {
		var chosen []subjects.Kind
		for _, kind := range known {
			// See kindNames in controls.js.
			names := []string{kind.KindName, kind.KindName + "." + cmp.Or(kind.Group, "core")}
			if kind.KindName != "" && slices.Contains(names, r.query.Get("kind")) && (len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind.Kind)) {
				chosen = append(chosen, kind.Kind)
			}
		}
		if len(chosen) > 0 {
			q.Kinds = chosen
		}
		q.Since, q.Until, q.User = since, until, r.query.Get("user")
		return s.history.Check(ctx, q)
	})
}

// visibleTo returns a query for the kinds that a viewer may list, and whether that leaves any
// out. A warning can name an object, so one about other kinds must never be made.
func (s *Server) visibleTo(ctx context.Context, r request) (query history.Query, limited bool, err error) {
	query.Namespace = r.namespace
	if s.reviewer == nil {
		return query, false, nil
	}
	known, err := s.history.Kinds(ctx, r.namespace)
	if err != nil {
		return query, false, err
	}
	var kinds []subjects.Kind
	for _, kind := range known {
		// Naming a kind that holds no state would bring a warning that the same question without names does not get.
		stateless := kind.State == record.Excluded && (kind.Unwatchable || kind.Resource == "events" && !kind.Custom)
		if !stateless && kind.Resource != "*" && !isNamespace(kind.Kind) {
			kinds = append(kinds, kind.Kind)
		}
	}
	allowed, err := permitted(ctx, r.viewer.mayList, r.namespace, kinds, func(kind subjects.Kind) subjects.Kind { return kind })
	// No kinds at all would mean every kind. Anyone let in knows the namespace's name.
	if query.Kinds = allowed; r.namespace != subjects.ClusterScope || len(allowed) == 0 {
		query.Kinds = append(allowed, subjects.NamespaceObject(r.namespace).Kind)
	}
	return query, len(allowed) < len(kinds), err
}
