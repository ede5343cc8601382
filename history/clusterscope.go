package history

import (
	"context"
	"slices"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ClusterScoped returns those of q.Kinds that have no namespace. There are none if q names a namespace.
func (l *Log) ClusterScoped(ctx context.Context, q Query) (kinds []subjects.Kind, err error) {
	if len(q.Kinds) == 0 || subjects.KubernetesNamespace(q.Namespace) != "" {
		return nil, nil
	}
	notes, err := l.latest(ctx, l.Source.Log().NamespaceSection(subjects.Kinds, subjects.ClusterScope), false)
	for _, r := range notes {
		if noted, ok := note[record.Coverage](l, r); ok && slices.Contains(q.Kinds, noted.Kind) {
			kinds = append(kinds, noted.Kind)
		}
	}
	return kinds, unlessDenied(err)
}

// clusterScope says since when kinds without a namespace have been recorded. They have no
// Namespace object to mark that, only the recording's note.
func (l *Log) clusterScope(ctx context.Context) ([]Namespace, error) {
	for r, err := range l.Records(ctx, Scan{Filter: l.Source.Log().Recording(subjects.ClusterScope)}) {
		if err != nil {
			return nil, err
		}
		if recording, ok := note[record.Recording](l, r); ok {
			return []Namespace{{Name: subjects.ClusterScope, Periods: []Period{{From: recording.From}}}}, nil
		}
	}
	return nil, nil
}

// scopes returns the namespaces whose recordings bear on the question, among which may be [subjects.ClusterScope].
func (c *checker) scopes(ctx context.Context) (scopes []Namespace, err error) {
	if c.query.Namespace != "" {
		return c.namespaces(ctx, c.query.Namespace)
	}
	clusterScoped := 0
	for _, w := range c.facts.Watches {
		if w.Namespace == subjects.ClusterScope && c.question.Concerns(w.Kind) {
			clusterScoped++
		}
	}
	if clusterScoped > 0 {
		if scopes, err = c.clusterScope(ctx); err != nil || clusterScoped == len(c.query.Kinds) {
			return scopes, err
		}
	}
	namespaces, err := c.namespaces(ctx, "")
	return append(namespaces, scopes...), err
}

// hasGap reports whether a record of a gap or a delay bears on the query. A damaged one may.
func (q *Query) hasGap(r *record.Record) bool {
	interval, err := record.Note[record.Interval](*r)
	return q.hasKind(r.Address.Object.Kind) && (err != nil || interval.Concerns(q.Namespace))
}
