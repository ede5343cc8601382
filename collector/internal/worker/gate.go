package worker

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// OptIn says which namespaces are recorded beside those that ask for it.
type OptIn struct {
	All      bool
	Selector labels.Selector
	// Named, if set, are the only ones.
	Named []string
}

// read reports whether a Namespace is opted in, and returns any value that is neither true nor false.
func (o OptIn) read(namespace []byte) (wanted bool, unclear string) {
	var metadata struct{ Labels, Annotations map[string]string }
	_ = json.Unmarshal(manifest.Field(namespace, "metadata"), &metadata) // The API server has validated it.
	wanted = o.All || o.Selector != nil && o.Selector.Matches(labels.Set(metadata.Labels))
	for _, marks := range []map[string]string{metadata.Labels, metadata.Annotations} {
		for _, key := range []string{"watch-namespace", "decklog.io/watch"} {
			value, set := marks[key]
			if tidy := strings.ToLower(strings.TrimSpace(value)); tidy == "true" {
				wanted = true
			} else if set && tidy != "false" {
				unclear = key + "=" + value
			}
		}
	}
	return wanted, unclear
}

const (
	// answerPatience is how long events wait for an opted-in namespace's "started".
	answerPatience = time.Minute
	// lookUpAfter is how long events wait for the watch to show their namespace, before the API server is asked.
	lookUpAfter = 500 * time.Millisecond
	// replayPatience is how long after a start the replay of Namespaces may still show one that has come and gone.
	replayPatience = 2 * startPatience
)

// Gate follows the cluster's namespaces. The log says which are recorded; the
// gate says which are about to be, so that their events can wait.
type Gate struct {
	optIn   OptIn
	kube    *kube.Client
	log     zerolog.Logger
	opened  time.Time
	changed wake.Signal

	mu         sync.RWMutex
	namespaces map[string]namespaceState
	listed     bool
}

type namespaceState struct {
	tracker.Intent
	// unclear is an opt-in value that is neither true nor false.
	unclear string
	gone    time.Time
}

// NewGate returns a gate, which Run keeps informed.
func NewGate(optIn OptIn, client *kube.Client, log zerolog.Logger) *Gate {
	return &Gate{optIn: optIn, kube: client, log: log, opened: time.Now(), namespaces: map[string]namespaceState{}}
}

func namespacesTarget() kube.Target {
	return kube.Target{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, MetadataOnly: true}
}

// Run follows the cluster's namespaces until ctx ends, and calls report with each outcome.
func (g *Gate) Run(ctx context.Context, silence time.Duration, report func(error)) {
	if len(g.optIn.Named) > 0 {
		return
	}
	listed := func(names map[string]bool) {
		report(nil)
		g.keep(names)
	}
	mirror := kube.Mirror{Listed: listed, Changed: func(event kube.Event) { g.note(event, nil) }}
	for failures := 0; ctx.Err() == nil; failures++ {
		err := g.kube.Follow(ctx, namespacesTarget(), silence, mirror)
		// A watch that breaks is routine. It is the list that shows what is wrong.
		if ctx.Err() == nil && (kube.IsUnreachable(err) || apierrors.IsForbidden(err)) {
			report(err)
		}
		wake.Sleep(ctx, wake.Backoff(failures, 2*time.Second), nil)
	}
}

func (g *Gate) keep(names map[string]bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.namespaces, func(name string, _ namespaceState) bool { return !names[name] })
	anyWanted := false
	for _, known := range g.namespaces {
		anyWanted = anyWanted || known.Wanted
	}
	if !g.listed && !anyWanted {
		g.log.Warn().Msg("no namespace is opted in yet; to record one: kubectl annotate namespace NAME watch-namespace=true")
	}
	g.listed = true
}

// note takes in a namespace. A look-up gives what was known when it asked, and yields if the watch has said more since.
func (g *Gate) note(event kube.Event, asked *namespaceState) {
	defer g.changed.Fire()
	g.mu.Lock()
	defer g.mu.Unlock()
	name, now := event.Identity.Name, time.Now()
	before, known := g.namespaces[name]
	if asked != nil && known && (before.gone.IsZero() || before != *asked) {
		return
	}
	after := namespaceState{Intent: tracker.Intent{AwaitedUntil: before.AwaitedUntil}}
	if event.Type != watch.Deleted {
		after.Wanted, after.unclear = g.optIn.read(event.Object)
	} else {
		after.gone = now
		maps.DeleteFunc(g.namespaces, func(_ string, old namespaceState) bool { return !old.gone.IsZero() && now.Sub(old.gone) > time.Hour })
	}
	if after.Wanted && !before.Wanted {
		after.AwaitedUntil = now.Add(answerPatience)
	} else if !known && event.Type == watch.Deleted {
		after.AwaitedUntil = g.opened.Add(replayPatience)
	}
	if after.unclear != "" && after.unclear != before.unclear {
		g.log.Warn().Str("namespace", name).Str("found", after.unclear).
			Msg(`this opt-in value is neither "true" nor "false", so it has no effect; set it to "true" to record the namespace`)
	}
	g.namespaces[name] = after
}

// intent returns what the cluster says about the namespace of an event. If that is not known yet, it finds out.
func (g *Gate) intent(ctx context.Context, event tracker.Event) (tracker.Intent, error) {
	if len(g.optIn.Named) > 0 || event.Identity.Namespace == subjects.ClusterScope {
		// These are watched only because a flag asks for them.
		return tracker.Intent{Wanted: true, AwaitedUntil: time.Now().Add(answerPatience)}, nil
	}
	name := event.Identity.Namespace
	state, known := g.state(name)
	if !known {
		limited, cancel := context.WithTimeout(ctx, lookUpAfter)
		defer cancel()
		_ = g.changed.Until(limited, func() bool {
			state, known = g.state(name)
			return known
		})
	}
	// A new object in a deleted namespace is old news, or else the namespace is back.
	if known && (state.gone.IsZero() || event.Origin != journal.Added) {
		return state.Intent, nil
	}
	err := g.lookUp(ctx, name, state)
	state, _ = g.state(name)
	return state.Intent, err
}

func (g *Gate) state(namespace string) (state namespaceState, known bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	state, known = g.namespaces[namespace]
	return state, known
}

func (g *Gate) lookUp(ctx context.Context, namespace string, asked namespaceState) error {
	target := namespacesTarget()
	target.FieldSelector = "metadata.name=" + namespace
	answer := kube.Event{Type: watch.Deleted, Identity: manifest.Identity{Name: namespace}}
	_, err := g.kube.List(ctx, target, func(item []byte) error {
		answer.Type, answer.Object = watch.Added, append([]byte(nil), item...)
		return nil
	})
	if err == nil {
		g.note(answer, &asked)
	}
	return err
}
