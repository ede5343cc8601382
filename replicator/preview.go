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
	"github.com/decklog/decklog/replicator/internal/objectfile"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// ErrClusterUnreadable means that [Preview] could not reach the cluster, or was refused.
var ErrClusterUnreadable = errors.New("cannot read the cluster")

// Manifests is a file of Kubernetes objects, as YAML or JSON.
type Manifests struct {
	// Name is what findings call the file.
	Name    string
	Content []byte
	// Namespace is that of the objects that name none.
	Namespace string
}

// Finding is one thing that the replicator would do or say.
type Finding struct {
	// Action is create, update, replace, adopt, delete or keep for a copy; refuse,
	// conflict or leave for what is not written; and otherwise error, warning or note.
	Action string `json:"action"`
	// Kind and Source, as <namespace>/<name>, are empty for a finding about a file.
	Kind   string `json:"kind,omitempty"`
	Source string `json:"source,omitempty"`
	// Target is the copy's <namespace>/<name>, in Context if that is set.
	Target  string `json:"target,omitempty"`
	Context string `json:"context,omitempty"`
	// Position is <file>:<line>.
	Position string `json:"position,omitempty"`
	Message  string `json:"message,omitempty"`
}

// Preview returns what a replicator with config would do, and writes nothing.
// Given files, it reports on what they hold, as if they had been applied. With
// a nil config.Kube they are the whole cluster. NATS is not used.
func Preview(ctx context.Context, config Config, files []Manifests) ([]Finding, error) {
	rules, err := config.Rules.compile()
	if err != nil {
		return nil, err
	}
	p := &preview{rules: rules, given: map[plan.Ref]bool{}, givenNamespaces: map[string]bool{}}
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

	wanted := func(source plan.Ref) bool { return files == nil || p.given[source] }
	for _, outcome := range p.world.Settle(rules) {
		source := outcome.Source
		if wanted(source.Ref) {
			p.addNotices(source.Ref, "", slices.Concat(outcome.Notices, unknownContexts(source, p.remotes)))
		}
		for _, step := range outcome.Steps {
			if wanted(source.Ref) || p.given[step.Place] || p.givenNamespaces[step.Place.Namespace] {
				p.addStep(source.Ref, "", step)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.remotes)) {
		p.planRemote(ctx, p.remotes[name], wanted)
	}
	slices.SortStableFunc(p.findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Kind, b.Kind)) })
	return p.findings, ctx.Err()
}

type preview struct {
	rules   *policy.Rules
	remotes map[string]*remote
	world   plan.World
	// identity is empty if no cluster was read.
	identity string
	// given and givenNamespaces hold what came from files.
	given           map[plan.Ref]bool
	givenNamespaces map[string]bool
	findings        []Finding
}

func (p *preview) readFile(given Manifests) error {
	file, err := objectfile.Read(given.Content, given.Namespace)
	if err != nil {
		return err
	}
	for _, fault := range file.Faults {
		p.findings = append(p.findings, Finding{Action: "error", Position: fmt.Sprintf("%s:%d", given.Name, fault.Line), Message: fault.Message})
	}
	if file.Others > 0 {
		p.findings = append(p.findings, Finding{Action: "note", Position: given.Name,
			Message: fmt.Sprintf("only Secrets, ConfigMaps and Namespaces are planned; other objects passed over: %d", file.Others)})
	}
	if len(file.Objects)+len(file.Namespaces)+len(file.Faults)+file.Others == 0 {
		p.findings = append(p.findings, Finding{Action: "warning", Position: given.Name, Message: "it holds no object: check the command that wrote it"})
	}
	for _, object := range file.Objects {
		p.world.Objects[object.Ref], p.given[object.Ref] = object, true
	}
	for _, namespace := range file.Namespaces {
		p.world.Namespaces[namespace.Name], p.givenNamespaces[namespace.Name] = namespace, true
	}
	return nil
}

// assumeNamespaces adds those that the files take for granted.
func (p *preview) assumeNamespaces() {
	for ref, object := range p.world.Objects {
		names := []string{ref.Namespace}
		if asked, _ := policy.Parse(object.Annotations); asked != nil {
			names = append(names, asked.Literals()...)
		}
		for _, name := range names {
			if !p.givenNamespaces[name] {
				p.world.Namespaces[name] = policy.Namespace{Name: name, Labels: map[string]string{"kubernetes.io/metadata.name": name}}
			}
		}
	}
}

// readCluster puts the live objects under those of the files.
func (p *preview) readCluster(ctx context.Context, config Config) error {
	cluster, err := apiclient.New(config.Kube)
	if err != nil {
		return err
	}
	if p.identity, err = cluster.Identity(ctx); err != nil {
		return err
	}
	namespaces, err := cluster.Namespaces(ctx)
	if err != nil {
		return err
	}
	for name, given := range p.world.Namespaces {
		// Applying a manifest leaves the labels and annotations that it does not mention.
		given.Labels, given.Annotations = labels.Merge(namespaces[name].Labels, given.Labels), labels.Merge(namespaces[name].Annotations, given.Annotations)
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
		given.UID, given.Manager = live.UID, live.Manager
		return
	}
	if live.Live = nil; !policy.IsSource(live.Annotations) && live.Claims() == nil {
		// Of anything else, it only matters that the place is taken.
		live.Data, live.BinaryData = nil, nil
	}
	p.world.Objects[live.Ref] = live
}

func (p *preview) planRemote(ctx context.Context, m *remote, wanted func(plan.Ref) bool) {
	var sources []plan.Ref
	for ref, object := range p.world.Objects {
		if asked, _ := policy.Parse(object.Annotations); asked != nil && slices.Contains(asked.Contexts, m.name) {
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
		p.findings = append(p.findings, Finding{
			Action: actionFor(notice.Reason), Kind: source.KindName(), Source: source.String(), Context: kubeContext, Message: notice.Message,
		})
	}
}

func (p *preview) addStep(source plan.Ref, kubeContext string, step plan.Step) {
	action := string(step.Action)
	if step.Action == plan.Skip {
		action = actionFor(step.Reason)
	}
	p.findings = append(p.findings, Finding{Action: action, Kind: source.KindName(), Source: source.String(), Target: step.Place.String(), Context: kubeContext, Message: step.Message})
}

func actionFor(reason plan.Reason) string {
	switch reason {
	case plan.ReasonInvalid:
		return "error"
	case plan.ReasonRefused:
		return "refuse"
	case plan.ReasonConflict:
		return "conflict"
	case plan.ReasonLeftAlone:
		return "leave"
	case plan.ReasonSelectorRead:
		return "note"
	}
	return "warning"
}
