package replicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// ErrClusterUnreadable means that [Preview] could not reach the cluster, or was refused.
var ErrClusterUnreadable = errors.New("cannot read the cluster")

// Finding is one thing that the replicator would do or say.
type Finding struct {
	// Action is create, update, replace, adopt, delete, release or keep for a copy; refuse,
	// conflict or leave for what is not written; and otherwise error, warning or note.
	Action string `json:"action"`
	// Kind and Source, as <namespace>/<name>, are empty for a finding about a file.
	Kind   string `json:"kind,omitempty"`
	Source string `json:"source,omitempty"`
	// Target is the copy's <namespace>/<name>, in Context if that is set.
	Target  string `json:"target,omitempty"`
	Context string `json:"context,omitempty"`
	// Pull is set if the target asks for the source's data.
	Pull bool `json:"pull,omitempty"`
	// Position is <file>:<line>.
	Position string `json:"position,omitempty"`
	Message  string `json:"message,omitempty"`

	reason plan.Reason
}

// Preview returns what a replicator with config would do, and writes nothing.
// Given files, it reports on what they hold, as if they had been applied. With
// a nil config.Kube they are the whole cluster. NATS is not used.
func Preview(ctx context.Context, config Config, files []Manifests) ([]Finding, error) {
	p, err := newPreview(ctx, config, files)
	if err != nil {
		return nil, err
	}
	p.plan(ctx, func(ref plan.Ref) bool { return files == nil || p.given[ref] != nil })
	if files == nil && p.cluster != nil && p.rules.Dialects.Obeys(policy.Mittwald) {
		p.findUnsupported(ctx, p.cluster)
	}
	slices.SortStableFunc(p.findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Kind, b.Kind)) })
	return p.findings, ctx.Err()
}

// newPreview reads the files and the cluster.
func newPreview(ctx context.Context, config Config, files []Manifests) (*preview, error) {
	rules, err := config.Rules.compile()
	if err != nil {
		return nil, err
	}
	p := &preview{rules: rules, given: map[plan.Ref]*givenObject{}, givenNamespaces: map[string]bool{}}
	p.world = plan.World{Namespaces: map[string]policy.Namespace{}, Objects: map[plan.Ref]*plan.Object{}}
	if p.remotes, err = newRemotes(config.Contexts); err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := p.readFile(file); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	if config.Kube == nil {
		p.assumeNamespaces()
	} else if err := p.readCluster(ctx, config); err != nil {
		return nil, fmt.Errorf("%w: %w; check --kubeconfig, and that you may list namespaces, Secrets and ConfigMaps", ErrClusterUnreadable, err)
	}
	p.assumeKeys()
	return p, nil
}

// plan adds the findings about the wanted objects.
func (p *preview) plan(ctx context.Context, wanted func(plan.Ref) bool) []plan.Outcome {
	outcomes, planned := p.world.Settle(p.rules), map[plan.Ref]bool{}
	for _, outcome := range outcomes {
		source := outcome.Source
		if wanted(source.Ref) {
			p.addNotices(source.Ref, "", slices.Concat(outcome.Notices, unknownContexts(source, p.remotes)))
		}
		for _, step := range outcome.Steps {
			planned[step.Place] = true
			if wanted(source.Ref) || wanted(step.Place) || p.givenNamespaces[step.Place.Namespace] {
				p.addStep(source.Ref, "", step)
			}
		}
	}
	p.addUnobeyed(wanted, planned)
	for _, name := range slices.Sorted(maps.Keys(p.remotes)) {
		p.planRemote(ctx, p.remotes[name], wanted)
	}
	return outcomes
}

type preview struct {
	rules   *policy.Rules
	remotes map[string]*remote
	world   plan.World
	// cluster is nil, and identity empty, if no cluster was read.
	cluster  *apiclient.Cluster
	identity string
	// given and givenNamespaces hold what came from files.
	given           map[plan.Ref]*givenObject
	givenNamespaces map[string]bool
	findings        []Finding
}

// readCluster puts the live objects under those of the files.
func (p *preview) readCluster(ctx context.Context, config Config) error {
	cluster, err := apiclient.New(config.Kube)
	if err != nil {
		return err
	}
	p.cluster = cluster
	if p.identity, err = cluster.Identity(ctx); err != nil {
		return err
	}
	namespaces, err := cluster.Namespaces(ctx)
	if err != nil {
		return err
	}
	for name, given := range p.world.Namespaces {
		// Applying a manifest leaves the labels and annotations that it does not mention.
		given.Labels = labels.Merge(namespaces[name].Labels, given.Labels)
		given.Annotations = labels.Merge(namespaces[name].Annotations, given.Annotations)
		namespaces[name] = given
	}
	p.world.Namespaces = namespaces
	for _, kind := range []feed.Kind{feed.Secrets, feed.ConfigMaps} {
		if err := cluster.Each(ctx, apiclient.Query{Kind: kind, PageSize: 250}, p.addLive); err != nil {
			return err
		}
	}
	return nil
}

func (p *preview) addLive(live *plan.Object) {
	if given := p.world.Objects[live.Ref]; given != nil {
		p.layOver(given, live)
		return
	}
	if live.Live = nil; !takesPart(live) && live.Annotations[policy.Adopt] == "" {
		// Of anything else, it only matters that the place is taken.
		live.Data, live.BinaryData = nil, nil
	}
	p.world.Objects[live.Ref] = live
}

func (p *preview) planRemote(ctx context.Context, m *remote, wanted func(plan.Ref) bool) {
	var sources []plan.Ref
	for ref, object := range p.world.Objects {
		if asked, _ := p.rules.Dialects.Parse(object.Annotations); asked != nil && slices.Contains(asked.Contexts, m.name) {
			sources = append(sources, ref)
		}
	}
	var unreadable error
	if p.identity == "" {
		unreadable = errors.New("no cluster was read")
	} else if found, err := m.findCopies(ctx, p.identity); apierrors.IsForbidden(err) || err == nil {
		sources = append(sources, found...)
	} else {
		unreadable = err
	}
	slices.SortFunc(sources, plan.Ref.Compare)
	for _, ref := range slices.DeleteFunc(slices.Compact(sources), func(ref plan.Ref) bool { return !wanted(ref) }) {
		err := unreadable
		if err == nil {
			err = p.planRemoteSource(ctx, m, ref)
		}
		if err != nil {
			p.addNotices(ref, m.name, []plan.Notice{{Reason: plan.ReasonFailed, Message: "the copy there cannot be planned: " + err.Error()}})
		}
	}
}

func (p *preview) planRemoteSource(ctx context.Context, m *remote, ref plan.Ref) error {
	source, targets, err := m.targets(ctx, plan.NewSource(ref, p.world.Objects[ref], p.rules), p.identity, p.remotes, p.rules)
	for _, t := range targets {
		existing, err := m.cluster.Get(ctx, t.place)
		if err != nil {
			return err
		}
		if step := source.Step(t.namespace, t.place, existing); step.Action != "" {
			p.addStep(ref, m.name, step)
		}
	}
	return err
}

func (p *preview) addNotices(source plan.Ref, kubeContext string, notices []plan.Notice) {
	for _, notice := range notices {
		if p.cluster == nil && notice.Reason == plan.ReasonNothingMatched {
			notice.Message = "among the namespaces in the files, " + notice.Message
		}
		p.findings = append(p.findings, findingOf(source, kubeContext, notice))
	}
}

func (p *preview) addStep(source plan.Ref, kubeContext string, step plan.Step) {
	finding := findingOf(source, kubeContext, step.Notice)
	finding.Target, finding.Pull = step.Place.String(), step.Pull
	if step.Action != plan.Skip {
		finding.Action = string(step.Action)
	} else if step.Pull && p.cluster == nil && p.given[source] == nil {
		finding.Action, finding.Message = "warning", "the source is not in the files, so the pull is not planned: add it, or plan with a cluster"
	}
	p.findings = append(p.findings, finding)
}

func findingOf(source plan.Ref, kubeContext string, notice plan.Notice) Finding {
	action := cmp.Or(actionFor[notice.Reason], "warning")
	return Finding{
		Action: action, Kind: source.KindName(), Source: source.String(), Context: kubeContext, Message: notice.Message, reason: notice.Reason,
	}
}

var actionFor = map[plan.Reason]string{
	plan.ReasonInvalid:      "error",
	plan.ReasonRefused:      "refuse",
	plan.ReasonConflict:     "conflict",
	plan.ReasonImmutable:    "conflict",
	plan.ReasonLeftAlone:    "leave",
	plan.ReasonSelectorRead: "note",
}
