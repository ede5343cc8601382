package ui

import (
	"cmp"
	"context"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// listing is a namespace at a moment, or what differs between two.
type listing struct {
	Objects []row `json:"objects"`
	// Since and Until are the moments asked for, in a form that means the same at any time and in any zone.
	Since string `json:"since,omitempty"`
	Until string `json:"until"`
	verdict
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
	// Neither the server's zone nor the browser's may decide what a link means.
	moment, err := parse(r.query.Get(name), time.Now().UTC())
	if err != nil {
		return moment, badRequest("%w", err)
	}
	return moment, nil
}

// pinned spells a moment, and gives "now" its time.
func pinned(m history.Moment) string {
	if m.IsZero() {
		m.Time = time.Now().UTC()
	}
	return m.String()
}

// inOrder reports whether since is not after until, also if only one of them is a sequence.
func (s *Server) inOrder(ctx context.Context, since, until history.Moment) (bool, error) {
	switch {
	case until.IsZero():
		return true, nil
	case since.Sequence != 0 && until.Sequence != 0:
		return since.Sequence <= until.Sequence, nil
	}
	from, fromErr := s.timeOf(ctx, since)
	to, toErr := s.timeOf(ctx, until)
	// The page knows a record's time only to the millisecond.
	return from.UnixMilli() <= to.UnixMilli(), cmp.Or(fromErr, toErr)
}

// timeOf dates a sequence by the first message from there on.
func (s *Server) timeOf(ctx context.Context, m history.Moment) (time.Time, error) {
	if m.Sequence == 0 {
		return m.Time, nil
	}
	for r, err := range s.history.Records(ctx, history.Scan{Filter: s.history.Source.Log().All(), From: m.Sequence, HeadersOnly: true}) {
		return r.Time, err
	}
	return time.Now(), nil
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
	result.verdict, err = s.check(ctx, r, func(q history.Query) ([]history.Warning, error) { return s.history.CheckState(ctx, q, at) })
	if err != nil {
		return result, err
	}
	release, err := s.awaitRebuild(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	query := history.Query{Namespace: r.namespace}
	result.Until = pinned(at)
	entries, err := s.history.State(ctx, query, at)
	if err == nil {
		kindOf := func(e history.Entry) subjects.Kind { return e.Address.Object.Kind }
		entries, err = permitted(ctx, r.viewer.mayList, r.namespace, entries, kindOf)
	}
	if err != nil {
		return result, err
	}
	for i := range entries {
		result.Objects = append(result.Objects, rowOf(&entries[i]))
	}
	return result, nil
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
	if ordered, err := s.inOrder(ctx, since, until); err != nil || !ordered || since.IsZero() {
		return result, cmp.Or(err, badRequest("the first moment must come before the second"))
	}
	result.verdict, err = s.check(ctx, r, func(q history.Query) ([]history.Warning, error) {
		q.Since, q.Until = since, until
		return s.history.CheckCompare(ctx, q)
	})
	if err != nil {
		return result, err
	}
	release, err := s.awaitRebuild(ctx)
	if err != nil {
		return result, err
	}
	defer release()
	result.Since, result.Until = pinned(since), pinned(until)
	differences, err := s.history.Compare(ctx, history.Query{Namespace: r.namespace, Since: since, Until: until})
	if err == nil {
		kindOf := func(d history.Difference) subjects.Kind { return cmp.Or(d.After, d.Before).Address.Object.Kind }
		differences, err = permitted(ctx, r.viewer.mayList, r.namespace, differences, kindOf)
	}
	if err != nil {
		return result, err
	}
	ends, err := s.deletions(ctx, r, since, differences)
	if err != nil {
		return result, err
	}
	for _, d := range differences {
		if err := ctx.Err(); err != nil {
			return result, err
		}
		row := rowOf(cmp.Or(d.After, ends[cmp.Or(d.Before, d.After).Subject], d.Before))
		if row.Verdict = verdictOn(d); d.Before != nil && d.After != nil {
			row.Before = d.Before.Sequence
		}
		if row.Verdict != "" {
			result.Objects = append(result.Objects, row)
		}
	}
	return result, nil
}

// deletions finds, by subject, the record that deleted each object that a comparison lists as removed.
func (s *Server) deletions(
	ctx context.Context, r request, since history.Moment, differences []history.Difference,
) (map[string]*history.Entry, error) {
	found, wanted := map[string]*history.Entry{}, map[string]uint64{}
	for _, d := range differences {
		if d.After == nil {
			wanted[d.Before.Subject] = d.Before.Sequence
		}
	}
	if len(wanted) == 0 {
		return found, nil
	}
	scan := history.Scan{Filter: s.history.Source.Log().Namespace(r.namespace), From: since.Sequence, HeadersOnly: true}
	if !since.Time.IsZero() {
		scan.StoredSince = since.Time.Add(-clockMargin)
	}
	for next, err := range s.history.Records(ctx, scan) {
		if err != nil {
			return nil, err
		}
		if last, ok := wanted[next.Subject]; ok && next.Sequence > last && next.Type == record.Deleted {
			found[next.Subject] = &history.Entry{Record: next}
			if delete(wanted, next.Subject); len(wanted) == 0 {
				break
			}
		}
	}
	return found, nil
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
