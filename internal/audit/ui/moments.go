package ui

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// listing is a namespace at a moment, or what differs between two.
type listing struct {
	Objects []row    `json:"objects"`
	Caveats []string `json:"caveats,omitempty"`
}

// row points at one record.
type row struct {
	object
	Sequence uint64      `json:"sequence"`
	Type     record.Type `json:"type"`
	Time     int64       `json:"time"`
	// Verdict is added, removed, replaced or changed. Before is the record compared against, if any.
	Verdict string `json:"verdict,omitempty"`
	Before  uint64 `json:"before,omitempty"`
}

func rowOf(e *history.Entry) row {
	return row{object: objectOf(&e.Record), Sequence: e.Sequence, Type: e.Type, Time: e.Time.UnixMilli()}
}

func (r request) moment(name string, parse func(string, time.Time) (history.Moment, error)) (history.Moment, error) {
	if r.query.Get(name) == "" {
		return history.Moment{}, nil
	}
	moment, err := parse(r.query.Get(name), time.Now())
	if err != nil {
		return moment, badRequest("%w", err)
	}
	return moment, nil
}

// awaitRebuild waits for a turn at holding a namespace's manifests in memory.
func (s *Server) awaitRebuild(ctx context.Context) (release func(), err error) {
	select {
	case s.rebuilds <- struct{}{}:
		return func() { <-s.rebuilds }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) state(ctx context.Context, r request) (listing, error) {
	result := listing{Objects: []row{}}
	at, err := r.moment("at", history.ParseUntil)
	if err != nil {
		return result, err
	}
	release, err := s.awaitRebuild(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	query := history.Query{Namespace: r.namespace}
	entries, err := s.history.State(ctx, query, at)
	if err == nil {
		entries, err = permitted(ctx, r.viewer.mayList, r.namespace, entries, func(e history.Entry) subjects.Kind { return e.Address.Object.Kind })
	}
	if err != nil {
		return result, err
	}
	for i := range entries {
		result.Objects = append(result.Objects, rowOf(&entries[i]))
	}
	result.Caveats, err = s.caveats(ctx, r, at)
	return result, err
}

func (s *Server) compare(ctx context.Context, r request) (listing, error) {
	result := listing{Objects: []row{}}
	since, err := r.moment("since", history.ParseMoment)
	if err != nil {
		return result, err
	}
	until, err := r.moment("until", history.ParseUntil)
	if err != nil {
		return result, err
	}
	if since.IsZero() || until.Sequence != 0 && since.Sequence > until.Sequence || !until.Time.IsZero() && since.Time.After(until.Time) {
		return result, badRequest("the first moment must come before the second")
	}
	release, err := s.awaitRebuild(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	differences, err := s.history.Compare(ctx, history.Query{Namespace: r.namespace, Since: since, Until: until})
	if err == nil {
		differences, err = permitted(ctx, r.viewer.mayList, r.namespace, differences, func(d history.Difference) subjects.Kind { return cmp.Or(d.After, d.Before).Address.Object.Kind })
	}
	if err != nil {
		return result, err
	}
	for _, d := range differences {
		row := rowOf(cmp.Or(d.After, d.Before))
		if row.Verdict = verdictOn(d); d.Before != nil && d.After != nil {
			row.Before = d.Before.Sequence
		}
		if row.Verdict != "" {
			result.Objects = append(result.Objects, row)
		}
	}
	result.Caveats, err = s.caveats(ctx, r, since, until)
	return result, err
}

// verdictOn is empty for an object that was changed and then changed back.
func verdictOn(d history.Difference) string {
	switch {
	case d.Before == nil:
		return "added"
	case d.After == nil:
		return "removed"
	case d.Before.UID != d.After.UID:
		return "replaced"
	}
	if fields, err := diff.Fields(d.Before.Data, d.After.Data); err == nil && len(fields) == 0 && d.Before.Omitted+d.After.Omitted == "" {
		return ""
	}
	return "changed"
}

// caveats says why the states at some moments may be incomplete, as far as that concerns the viewer's kinds.
func (s *Server) caveats(ctx context.Context, r request, moments ...history.Moment) ([]string, error) {
	query, err := s.visibleTo(ctx, r)
	if err != nil {
		return nil, err
	}
	var caveats []string
	for _, moment := range moments {
		warnings, err := s.history.CheckState(ctx, query, moment)
		if err != nil {
			return nil, err
		}
		for _, warning := range warnings {
			if text := sentence(warning.Text); !slices.Contains(caveats, text) {
				caveats = append(caveats, text)
			}
		}
	}
	return caveats, nil
}

// visibleTo returns a query for the kinds that a viewer may list. A warning can
// name an object, so one about other kinds must never be made.
func (s *Server) visibleTo(ctx context.Context, r request) (history.Query, error) {
	query := history.Query{Namespace: r.namespace}
	if s.reviewer == nil {
		return query, nil
	}
	kinds, err := s.kindsToTry(ctx, "")
	if err != nil {
		return query, err
	}
	// Events hold no state, and history warns that they are left out only if a query names them.
	kinds = slices.DeleteFunc(kinds, func(kind subjects.Kind) bool { return kind.Resource == "events" })
	query.Kinds, err = permitted(ctx, r.viewer.mayList, r.namespace, kinds, func(kind subjects.Kind) subjects.Kind { return kind })
	// No kinds at all would mean every kind. Anyone let in knows the namespace's name.
	query.Kinds = append(query.Kinds, subjects.NamespaceObject(r.namespace).Kind)
	return query, err
}
