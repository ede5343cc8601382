package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Namespace says when a namespace was recorded.
type Namespace struct {
	Name string `json:"name"`
	// Periods has at least one, oldest first.
	Periods []Period `json:"periods"`
}

// Period is one unbroken recording of a namespace.
type Period struct {
	From time.Time `json:"from"`
	// To is zero while the recording goes on.
	To time.Time `json:"to,omitzero"`
	// Cut is true if the recording began before From, in records that are no longer there.
	Cut bool `json:"cut,omitempty"`
	// Deleted is true if it ended because the namespace was deleted, not because it opted out.
	Deleted bool `json:"deleted,omitempty"`
}

// Namespaces returns every namespace that the log has records of, by name.
func (l *Log) Namespaces(ctx context.Context) ([]Namespace, error) { return l.namespaces(ctx, "") }

// Namespace returns one namespace, or when [subjects.ClusterScope] was recorded. If the log has none of that name, the error
// wraps [ErrUnknown] and lists the near matches.
func (l *Log) Namespace(ctx context.Context, name string) (Namespace, error) {
	found, err := l.namespaces(ctx, name)
	if err != nil {
		return Namespace{}, err
	}
	if len(found) > 0 && name != "" {
		return found[0], nil
	}
	if name == subjects.ClusterScope {
		return Namespace{}, fmt.Errorf("%w cluster-scoped objects; to record some, give the collector --cluster-scoped", ErrUnknown)
	}
	all, err := l.Namespaces(ctx)
	if unlessDenied(err) != nil {
		return Namespace{}, err
	}
	names := map[string]string{}
	for _, namespace := range all {
		names[namespace.Name] = namespace.Name
	}
	hint := suggest(strings.ToLower(name), names)
	if hint == "" && len(all) > 0 && len(all) <= 10 {
		hint = " (it has " + strings.Join(slices.Sorted(maps.Keys(names)), ", ") + ")"
	}
	return Namespace{}, fmt.Errorf("%w namespace %q%s; to record one, annotate it with watch-namespace=true", ErrUnknown, name, hint)
}

func (l *Log) namespaces(ctx context.Context, name string) ([]Namespace, error) {
	if name == subjects.ClusterScope {
		return l.clusterScope(ctx)
	}
	periods := map[string][]Period{}
	for r, err := range l.Records(ctx, Scan{Filter: l.Source.Log().Filter(subjects.NamespaceObject(name)), HeadersOnly: true}) {
		if err != nil {
			return nil, err
		}
		periods[r.Address.Object.Namespace] = extend(periods[r.Address.Object.Namespace], &r)
	}
	// Records that expire, or an export of some kinds, can leave objects without their Namespace.
	if len(periods) == 0 && name != "" {
		for r, err := range l.Records(ctx, Scan{Filter: l.Source.Log().Namespace(name), HeadersOnly: true}) {
			if err != nil {
				return nil, err
			}
			periods[name] = []Period{{From: r.Time, Cut: true}}
			break
		}
	}
	var namespaces []Namespace
	for name, periods := range periods {
		namespaces = append(namespaces, Namespace{Name: name, Periods: periods})
	}
	slices.SortFunc(namespaces, func(a, b Namespace) int { return cmp.Compare(a.Name, b.Name) })
	return namespaces, nil
}

func extend(periods []Period, r *record.Record) []Period {
	if len(periods) == 0 || r.Type == record.Started && !periods[len(periods)-1].To.IsZero() {
		periods = append(periods, Period{From: r.Time, Cut: r.Type != record.Started})
	}
	switch last := &periods[len(periods)-1]; r.Type {
	case record.Stopped:
		last.To = r.Time
	case record.Deleted:
		last.Deleted = true
	default:
		last.Deleted = last.Deleted && !last.To.IsZero()
	}
	return periods
}
