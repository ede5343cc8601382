package collector

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/collector/internal/worker"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// wholeGroup is the resource of the note about a group that cannot be discovered.
const wholeGroup = "*"

// plan is the work of all collectors together.
type plan struct {
	watches map[tracker.Watch]worker.Spec
	// unwatched has the states of the kinds that have no worker to report them.
	unwatched []progress.KindNote
	// discovered is when the discovery began that it follows from.
	discovered time.Time
}

// makePlan decides what to watch from what the cluster serves and what the log last said.
func (c *Collector) makePlan(served catalog.Snapshot, known map[tracker.Watch]record.Coverage) plan {
	p := plan{watches: map[tracker.Watch]worker.Spec{}, discovered: served.Began}
	planned := map[tracker.Watch]bool{}
	leave := func(kind record.Coverage, state record.CoverageState, reason string, since time.Time) {
		kind.State, kind.Reason = state, reason
		p.unwatched = append(p.unwatched, progress.KindNote{Coverage: kind, Since: since})
	}
	remove := func(kind record.Coverage, reason string) { leave(kind, record.Removed, reason, time.Time{}) }
	add := func(kind catalog.Kind, gone bool) {
		watch := tracker.Watch{Kind: kind.Kind, Namespace: kind.Namespace}
		planned[watch] = true
		// The watch on CRDs can lose a name a moment before discovery loses its kind.
		kind.Custom = kind.Custom || known[watch].Custom && known[watch].State != record.Removed
		if reason := c.exclusion(kind); reason != "" {
			leave(kind.Coverage, record.Excluded, reason, cmp.Or(kind.Created, kind.Appeared))
		} else {
			p.watches[watch] = c.specFor(kind, gone)
		}
	}
	// The log says nothing of kinds without a namespace until some are asked for.
	notesClusterScope := len(c.selection.clusterScoped) > 0
	for watch := range known {
		notesClusterScope = notesClusterScope || watch.Namespace == subjects.ClusterScope
	}
	for _, kind := range served.Kinds {
		if kind.Namespace != subjects.ClusterScope {
			for _, kind.Namespace = range c.selection.scopes() {
				add(kind, false)
			}
		} else if notesClusterScope {
			add(kind, false)
		}
	}
	for group, version := range served.Failed {
		kind := subjects.Kind{Group: group, Resource: wholeGroup}
		planned[tracker.Watch{Kind: kind}] = true
		reason := fmt.Sprintf("the API group does not answer: repair or delete the APIService %s.%s", version, group)
		leave(record.Coverage{Kind: kind}, record.Failing, reason, served.LastAnswered(group))
	}
	for watch, kind := range known {
		_, groupFailed := served.Failed[kind.Group]
		switch {
		case planned[watch] || kind.State == record.Removed:
		case kind.Resource == wholeGroup:
			remove(kind, "the API group no longer fails")
		case watch.Namespace != subjects.ClusterScope && !slices.Contains(c.selection.scopes(), watch.Namespace):
			remove(kind, "--namespaces has changed")
		case kind.State == record.Excluded && !groupFailed:
			remove(kind, "it is no longer served")
		case kind.State != record.Excluded:
			// Its worker asks the API server before it believes that the kind is gone.
			kind.State, kind.Reason = "", ""
			add(catalog.Kind{Coverage: kind}, !groupFailed)
		}
	}
	return p
}

// exclusion returns why a kind is not recorded, or "" if it is.
func (c *Collector) exclusion(kind catalog.Kind) string {
	matches := func(p catalog.Pattern) bool { return p.Matches(kind.Coverage) }
	included := slices.ContainsFunc(c.selection.include, matches)
	switch {
	case kind.Kind == namespaceKind:
		return ""
	case kind.Unwatchable:
		return "it cannot be listed and watched"
	case kind.Kind == eventAlias:
		return "these are the same objects as the core events"
	case slices.ContainsFunc(c.selection.exclude, matches):
		return "left out by --exclude"
	case kind.Namespace == subjects.ClusterScope:
		if !slices.ContainsFunc(c.selection.clusterScoped, matches) {
			return "not named by --cluster-scoped"
		}
	case kind.Kind == eventKind && !included && !c.config.Events:
		return "Kubernetes Events are recorded only with --events"
	case kind.Kind != eventKind && !included && len(c.selection.include) > 0:
		return "not named by --include"
	}
	return ""
}

func (c *Collector) specFor(kind catalog.Kind, gone bool) worker.Spec {
	spec := worker.Spec{Kind: kind, Gone: gone, Policy: manifest.Policy{
		Kind: kind.Kind, APIVersion: schema.GroupVersion{Group: kind.Group, Version: kind.Version}.String(), KindName: kind.KindName,
		Key: c.key, KeepManagedFields: c.config.KeepManagedFields,
	}}
	c.rules.applyTo(&spec.Policy, kind.Coverage)
	if kind.Kind == namespaceKind && kind.Namespace != "" {
		spec.Reason = "polled every 10s, because watching takes cluster-wide rights"
	}
	if kind.Kind == leaseKind && !c.config.KeepHeartbeats {
		spec.SkipHeartbeats, spec.Reason = true, "updates that only renew a Lease are recorded only with --keep-heartbeats"
	}
	if kind.Kind == nodeKind && !c.config.KeepHeartbeats {
		spec.SkipHeartbeats, spec.Reason = true, "updates that only show a Node to be alive are recorded only with --keep-heartbeats"
	}
	return spec
}

// warnOfUnmatched points out likely typing mistakes. They are not errors, since a CRD may yet arrive.
func (c *Collector) warnOfUnmatched(served catalog.Snapshot) {
	check := func(flag, remedy string, fits func(catalog.Kind) bool, patterns ...catalog.Pattern) {
		for _, pattern := range patterns {
			matched := false
			for _, kind := range served.Kinds {
				matched = matched || fits(kind) && pattern.Matches(kind.Coverage)
			}
			if !matched {
				c.config.Log.Warn().Str("flag", flag).Str("type", string(pattern)).Msg(remedy)
			}
		}
	}
	const (
		noNamespaced = "no namespaced kind has this name yet; compare it with kubectl api-resources --namespaced"
		noOther      = "no cluster-scoped kind has this name yet; compare it with kubectl api-resources --namespaced=false"
	)
	namespaced := func(kind catalog.Kind) bool { return kind.Namespace != subjects.ClusterScope }
	recordable := func(kind catalog.Kind) bool { return namespaced(kind) || len(c.selection.clusterScoped) > 0 }
	check("--include", noNamespaced, namespaced, c.selection.include...)
	check("--exclude", noNamespaced, recordable, c.selection.exclude...)
	check("--cluster-scoped", noOther, func(kind catalog.Kind) bool { return !namespaced(kind) }, c.selection.clusterScoped...)
	for _, r := range c.selection.redactions {
		check("--redact", noNamespaced, recordable, r.kinds)
	}
}
