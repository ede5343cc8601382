package replicator

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/decklog/decklog/replicator/internal/plan"
)

// Copy is how one copy stands or, without a Target, something about its source.
type Copy struct {
	// Kind is Secret or ConfigMap. Source and Target are <namespace>/<name>, the latter in Context if that is set.
	Kind    string `json:"kind"`
	Source  string `json:"source"`
	Target  string `json:"target,omitempty"`
	Context string `json:"context,omitempty"`
	// Pull is set if the target asks for the data, and stays its owner's.
	Pull bool `json:"pull,omitempty"`
	// State is in-step, missing, stale, not-adopted, unwanted, refused, conflict, left-over,
	// not-updated or retained for a copy, and no-copies, refused, invalid or warning for a source.
	State string `json:"state"`
	// Fault is set if something is not as it was asked for.
	Fault   bool   `json:"fault"`
	Message string `json:"message,omitempty"`
}

// stateFor translates what would be done into how things stand.
var stateFor = map[string]string{
	"keep": "in-step", "create": "missing", "update": "stale", "replace": "stale", "adopt": "not-adopted",
	"delete": "unwanted", "release": "unwanted", "refuse": "refused", "conflict": "conflict", "leave": "left-over",
	"error": "invalid", "warning": "warning",
}

// Copies reads the cluster and tells how every copy stands under config's rules. It writes nothing, and NATS is not used.
func Copies(ctx context.Context, config Config) ([]Copy, error) {
	p, err := newPreview(ctx, config, nil)
	if err != nil {
		return nil, err
	}
	outcomes := p.plan(ctx, func(plan.Ref) bool { return true })
	var copies []Copy
	sources := map[[2]string]*plan.Source{}
	for _, outcome := range outcomes {
		source := outcome.Source
		sources[[2]string{source.KindName(), source.String()}] = source
		if len(outcome.Steps)+len(outcome.Idle)+len(outcome.Notices) == 0 && source.Policy != nil && source.Policy.Contexts == nil {
			copies = append(copies, Copy{Kind: source.KindName(), Source: source.String(), State: "no-copies"})
		}
		for _, idleCopy := range outcome.Idle {
			idle := Copy{Kind: source.KindName(), Source: source.String(), Target: idleCopy.String(), State: "retained"}
			if dialect := idleCopy.Dialect(); !p.rules.Dialects.Obeys(dialect) {
				idle.Message = "it is looked after only with --dialects " + string(dialect)
			} else if source.Object != nil {
				idle.Message = "the source does not send it there under these flags"
			}
			if idle.Message != "" {
				idle.State, idle.Fault = "not-updated", true
			}
			copies = append(copies, idle)
		}
	}
	for _, f := range p.findings {
		if state := stateFor[f.Action]; state != "" {
			copies = append(copies, Copy{
				Kind: f.Kind, Source: f.Source, Target: f.Target, Context: f.Context, Pull: f.Pull,
				State: state, Fault: isFault(f, sources[[2]string{f.Kind, f.Source}]), Message: f.Message,
			})
		}
	}
	slices.SortStableFunc(copies, func(a, b Copy) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Target, b.Target))
	})
	return copies, ctx.Err()
}

// isFault spares what is normal: a remark on a source, and a namespace that declines what a glob or a selector offers to many.
func isFault(f Finding, source *plan.Source) bool {
	switch f.Action {
	case "keep":
		return false
	case "warning":
		return f.Target != "" || f.Context != "" || f.reason == plan.ReasonUnknownContext || f.reason == plan.ReasonMissingKey
	case "refuse":
		namespace, _, _ := strings.Cut(f.Target, "/")
		return f.Target == "" || f.Pull || f.Context != "" || slices.Contains(source.Policy.Literals(), namespace)
	}
	return true
}
