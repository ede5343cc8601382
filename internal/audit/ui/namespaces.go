package ui

import (
	"context"
	"slices"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

// listingReviews is roughly the most reviews that one list of namespaces costs.
// With many namespaces it tries only the common kinds; the rest open by name.
const listingReviews = 2000

// commonKinds are those that most Roles grant, so they are tried first.
func commonKinds() []subjects.Kind {
	return []subjects.Kind{{Resource: "pods"}, {Resource: "configmaps"}, {Group: "apps", Resource: "deployments"}, {Resource: "secrets"}}
}

// kindsToTry returns the common kinds, and then all others that the log knows of in namespaces.
func (s *Server) kindsToTry(ctx context.Context, namespace string) ([]subjects.Kind, error) {
	known, err := s.history.Kinds(ctx, namespace)
	kinds := commonKinds()
	for _, kind := range known {
		if kind.Namespace != subjects.ClusterScope && !slices.Contains(kinds, kind.Kind) {
			kinds = append(kinds, kind.Kind)
		}
	}
	return kinds, err
}

// admits says whether a viewer may list any kind in a namespace.
func (s *Server) admits(ctx context.Context, v *viewer, namespace string) (bool, error) {
	if namespace == subjects.ClusterScope {
		return s.admitsToClusterScope(ctx, v)
	}
	if allowed, err := v.mayListAny(ctx, namespace, commonKinds()); allowed || err != nil {
		return allowed, err
	}
	kinds, err := s.kindsToTry(ctx, "")
	if err != nil {
		return false, err
	}
	return v.mayListAny(ctx, namespace, kinds)
}

func (s *Server) admitsToClusterScope(ctx context.Context, v *viewer) (bool, error) {
	known, err := s.history.Kinds(ctx, subjects.ClusterScope)
	if err != nil {
		return false, err
	}
	var kinds []subjects.Kind
	for _, kind := range known {
		if !kind.Unwatchable && kind.Resource != "*" {
			kinds = append(kinds, kind.Kind)
		}
	}
	return v.mayListAny(ctx, subjects.ClusterScope, kinds)
}

// clusterScope returns the entry for the objects without a namespace, if any are recorded that the viewer may list.
func (s *Server) clusterScope(ctx context.Context, v *viewer) ([]namespaceState, error) {
	if allowed, err := s.admitsToClusterScope(ctx, v); !allowed {
		return []namespaceState{}, err
	}
	return []namespaceState{{Name: subjects.ClusterScope, Recording: true}}, nil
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
	first, err := s.clusterScope(ctx, r.viewer)
	result := session{Cluster: string(s.history.Source.Log()), User: r.viewer.user.Username, Namespaces: first}
	if err != nil {
		return result, err
	}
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
