package ui

import (
	"context"
	"errors"
	"slices"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// listingReviews is roughly the most reviews that one list of namespaces costs.
// With many namespaces it tries only the common kinds; the rest open by name.
const listingReviews = 2000

// commonKinds are those that most Roles grant, so they are tried first.
func commonKinds() []subjects.Kind {
	return []subjects.Kind{{Resource: "pods"}, {Resource: "configmaps"}, {Group: "apps", Resource: "deployments"}, {Resource: "secrets"}}
}

// kindsToTry returns the common kinds, and then all others that the log knows of.
func (s *Server) kindsToTry(ctx context.Context, namespace string) ([]subjects.Kind, error) {
	known, err := s.history.Kinds(ctx, namespace)
	kinds := commonKinds()
	for _, kind := range known {
		if !slices.Contains(kinds, kind.Kind) {
			kinds = append(kinds, kind.Kind)
		}
	}
	return kinds, err
}

// admits says whether a viewer may list any kind in a namespace.
func (s *Server) admits(ctx context.Context, v *viewer, namespace string) (bool, error) {
	if allowed, err := v.mayListAny(ctx, namespace, commonKinds()); allowed || err != nil {
		return allowed, err
	}
	kinds, err := s.kindsToTry(ctx, "")
	if err != nil {
		return false, err
	}
	return v.mayListAny(ctx, namespace, kinds)
}

type session struct {
	Cluster string `json:"cluster"`
	// User is empty where no token is asked for.
	User       string           `json:"user,omitempty"`
	Namespaces []namespaceState `json:"namespaces"`
}

type namespaceState struct {
	Name      string `json:"name"`
	Recording bool   `json:"recording"`
}

func (s *Server) session(ctx context.Context, r request) (session, error) {
	result := session{Cluster: string(s.history.Source.Log()), User: r.viewer.user.Username, Namespaces: []namespaceState{}}
	namespaces, err := s.history.Namespaces(ctx)
	if err != nil || len(namespaces) == 0 {
		return result, err
	}
	if s.reviewer != nil {
		kinds, err := s.kindsToTry(ctx, "")
		if err != nil {
			return result, err
		}
		kinds = kinds[:min(len(kinds), max(len(commonKinds()), listingReviews/len(namespaces)))]
		namespaces, err = keep(ctx, namespaces, func(ctx context.Context, namespace history.Namespace) (bool, error) {
			return r.viewer.mayListAny(ctx, namespace.Name, kinds)
		})
		if err != nil {
			return result, err
		}
	}
	for _, namespace := range namespaces {
		result.Namespaces = append(result.Namespaces, namespaceState{Name: namespace.Name, Recording: isRecording(namespace)})
	}
	return result, nil
}

func isRecording(namespace history.Namespace) bool {
	return len(namespace.Periods) > 0 && namespace.Periods[len(namespace.Periods)-1].To.IsZero()
}

type coverage struct {
	Recording bool           `json:"recording"`
	Collector collectorState `json:"collector"`
	// Retention is in milliseconds, or 0 for ever.
	Retention int64          `json:"retention"`
	Kinds     []kindCoverage `json:"kinds"`
	Gaps      []gap          `json:"gaps"`
}

type collectorState struct {
	// State is alive, stopped, silent or unknown.
	State string `json:"state"`
	Seen  int64  `json:"seen,omitempty"`
}

type kindCoverage struct {
	Resource string               `json:"resource"`
	Kind     string               `json:"kind"`
	State    record.CoverageState `json:"state"`
	Reason   string               `json:"reason,omitempty"`
}

func (s *Server) coverage(ctx context.Context, r request) (coverage, error) {
	result := coverage{Kinds: []kindCoverage{}, Gaps: []gap{}}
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
	result.Retention, result.Recording, result.Collector = info.Retention.Milliseconds(), isRecording(namespace), collectorStateOf(collectors)

	kinds, err := s.history.Kinds(ctx, r.namespace)
	if err == nil {
		kinds, err = permitted(ctx, r.viewer.mayKnowOf, r.namespace, kinds, func(kind record.Coverage) subjects.Kind { return kind.Kind })
	}
	if err != nil {
		return result, err
	}
	for _, kind := range kinds {
		if kind.State != "" {
			result.Kinds = append(result.Kinds, kindCoverage{Resource: kind.String(), Kind: kind.KindName, State: kind.State, Reason: sentence(kind.Reason)})
		}
	}

	intervals, err := s.history.Gaps(ctx)
	if err == nil {
		intervals, err = permitted(ctx, r.viewer.mayKnowOf, r.namespace, intervals, func(interval history.Interval) subjects.Kind { return interval.Kind })
	}
	for _, interval := range intervals {
		// What went wrong before the recording began takes nothing from it.
		if len(namespace.Periods) > 0 && interval.To.Before(namespace.Periods[0].From) {
			continue
		}
		result.Gaps = append(result.Gaps, gapOf(interval.Sequence, interval.Type, interval.Interval))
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
