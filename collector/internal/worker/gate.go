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

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/ledger"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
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

func (o OptIn) wants(namespace []byte) bool {
	wanted, _ := o.read(namespace)
	return wanted
}

// recorded reports whether a kind whose cursor stands at turn is to record a namespace.
func recorded(note record.Recording, turn uint64) bool {
	return note.State == record.RecordingOn || note.State == record.RecordingDraining && note.Drained > turn
}

type verdict int

const (
	admitted verdict = iota
	unrecorded
	// unanswered means that the namespace has opted in, but its recording did not start in time.
	unanswered
)

const (
	// answerPatience is how long events wait for an opted-in namespace's "started".
	answerPatience = time.Minute
	// lookUpAfter is how long events wait for the watch to show their namespace, before the API server is asked.
	lookUpAfter = 500 * time.Millisecond
	// replayPatience is how long after a start the replay of Namespaces may still show one that has come and gone.
	replayPatience = 2 * startPatience
)

// Gate decides whether an event is recorded. The log says which namespaces are;
// the gate's own watch says which are about to be, so that their events wait.
type Gate struct {
	optIn   OptIn
	kube    *kube.Client
	ledger  *ledger.Ledger
	log     zerolog.Logger
	opened  time.Time
	changed wake.Signal

	mu         sync.RWMutex
	namespaces map[string]intent
	listed     bool
}

// intent is what the cluster says about a namespace.
type intent struct {
	wanted  bool
	unclear string
	// awaited is until when a recording may be about to start.
	awaited time.Time
	gone    time.Time
}

// NewGate returns a gate, which Run keeps informed.
func NewGate(optIn OptIn, client *kube.Client, l *ledger.Ledger, log zerolog.Logger) *Gate {
	return &Gate{optIn: optIn, kube: client, ledger: l, log: log, opened: time.Now(), namespaces: map[string]intent{}}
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
	for failures := 0; ctx.Err() == nil; failures++ {
		err := g.kube.Follow(ctx, namespacesTarget(), silence, kube.Mirror{Listed: listed, Changed: func(event kube.Event) { g.note(event, nil) }})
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
	maps.DeleteFunc(g.namespaces, func(name string, _ intent) bool { return !names[name] })
	anyWanted := false
	for _, known := range g.namespaces {
		anyWanted = anyWanted || known.wanted
	}
	if !g.listed && !anyWanted {
		g.log.Warn().Msg("no namespace is opted in yet; to record one: kubectl annotate namespace NAME watch-namespace=true")
	}
	g.listed = true
}

// note takes in a namespace. A look-up gives what was known when it asked, and yields if the watch has said more since.
func (g *Gate) note(event kube.Event, asked *intent) {
	defer g.changed.Fire()
	g.mu.Lock()
	defer g.mu.Unlock()
	name, now := event.Identity.Name, time.Now()
	before, known := g.namespaces[name]
	if asked != nil && known && (before.gone.IsZero() || before != *asked) {
		return
	}
	after := intent{awaited: before.awaited}
	if event.Type != watch.Deleted {
		after.wanted, after.unclear = g.optIn.read(event.Object)
	} else {
		after.gone = now
		maps.DeleteFunc(g.namespaces, func(_ string, old intent) bool { return !old.gone.IsZero() && now.Sub(old.gone) > time.Hour })
	}
	if after.wanted && !before.wanted {
		after.awaited = now.Add(answerPatience)
	} else if !known && event.Type == watch.Deleted {
		after.awaited = g.opened.Add(replayPatience)
	}
	if after.unclear != "" && after.unclear != before.unclear {
		g.log.Warn().Str("namespace", name).Str("found", after.unclear).Msg(`this opt-in value is neither "true" nor "false", so it has no effect; set it to "true" to record the namespace`)
	}
	g.namespaces[name] = after
}

// judge answers for an event of a kind whose cursor stands at turn. Kinds have
// no order among themselves, so it waits while the answer is not known.
func (g *Gate) judge(ctx context.Context, namespace string, turn uint64, added bool) (verdict, error) {
	// A new object in a deleted namespace is old news, or else the namespace is back.
	if added && !g.intent(namespace).gone.IsZero() && !recorded(g.ledger.Recording(namespace), turn) {
		if err := g.lookUp(ctx, namespace); err != nil {
			return unrecorded, err
		}
	}
	if v, wait := g.consider(namespace, turn); wait == 0 {
		return v, nil
	}
	for asked := time.Now(); ; {
		changed, turned := g.changed.Next(), g.ledger.Turned.Next()
		v, wait := g.consider(namespace, turn)
		if wait == 0 {
			return v, nil
		}
		if wait < 0 {
			if wait = lookUpAfter - time.Since(asked); wait <= 0 {
				if err := g.lookUp(ctx, namespace); err != nil {
					return v, err
				}
			}
		}
		select {
		case <-changed:
		case <-turned:
		case <-time.After(wait):
		case <-ctx.Done():
			return v, context.Cause(ctx)
		}
	}
}

// consider returns a verdict, or how long to wait for one, which is negative if the namespace is unknown.
func (g *Gate) consider(namespace string, turn uint64) (verdict, time.Duration) {
	note := g.ledger.Recording(namespace)
	if recorded(note, turn) {
		return admitted, 0
	}
	g.mu.RLock()
	cluster, known := g.namespaces[namespace]
	g.mu.RUnlock()
	if len(g.optIn.Named) > 0 {
		// Named namespaces are watched one by one, so this is one of them.
		return unanswered, answerPatience
	}
	if !known {
		return unrecorded, -1
	}
	if !cluster.awaited.IsZero() && (cluster.wanted || note.State == "") {
		if wait := time.Until(cluster.awaited); wait > 0 {
			return unanswered, wait
		}
	}
	if cluster.wanted {
		return unanswered, 0
	}
	return unrecorded, 0
}

func (g *Gate) intent(namespace string) intent {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.namespaces[namespace]
}

func (g *Gate) lookUp(ctx context.Context, namespace string) error {
	asked, target := g.intent(namespace), namespacesTarget()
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
