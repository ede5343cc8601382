package replicator

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/plan"
)

const (
	// eventRepeat is how often a problem that lasts is reported again. The API server keeps an Event for an hour.
	eventRepeat = 20 * time.Minute
	// eventPause gathers a burst of reconciliations into one write of each Event.
	eventPause = time.Second
	maxMessage = 1024
)

// events keeps one Kubernetes Event per object and reason, however many targets it concerns.
type events struct {
	cluster *apiclient.Cluster
	log     zerolog.Logger
	wake    chan struct{}

	mu      sync.Mutex
	pending map[eventKey]*pendingEvent
}

// subject is the object that an Event is about. Its uid is empty if it does not exist.
type subject struct {
	apiVersion, kind, namespace, name, uid string
	// pulling keeps the Events about an object's pull from replacing those about what it offers.
	pulling bool
}

func subjectOf(ref plan.Ref, uid string) subject {
	return subject{apiVersion: "v1", kind: ref.KindName(), namespace: ref.Namespace, name: ref.Name, uid: uid}
}

func pullerOf(step plan.Step) subject {
	puller := subjectOf(step.Place, step.PullerUID)
	puller.pulling = true
	return puller
}

type eventKey struct {
	subject
	context string
	reason  plan.Reason
}

type pendingEvent struct {
	message string
	count   int32
	at      time.Time
	unsent  bool
}

func newEvents(cluster *apiclient.Cluster, log zerolog.Logger) *events {
	return &events{cluster: cluster, log: log, wake: make(chan struct{}, 1), pending: map[eventKey]*pendingEvent{}}
}

// post is postOn for a source.
func (e *events) post(source *plan.Source, kubeContext string, notices []plan.Notice) {
	about := subjectOf(source.Ref, "")
	if source.Object != nil {
		about.uid = source.Object.UID
	}
	e.postOn(about, kubeContext, notices...)
}

// postOn queues an Event for each reason among the notices, unless the same was sent lately. It does not block.
func (e *events) postOn(about subject, kubeContext string, notices ...plan.Notice) {
	messages := map[plan.Reason][]string{}
	for _, notice := range notices {
		messages[notice.Reason] = append(messages[notice.Reason], notice.Message)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for reason, parts := range messages {
		slices.Sort(parts)
		message := strings.Join(parts, ". Also ")
		if kubeContext != "" {
			message = fmt.Sprintf("context %q: %s", kubeContext, message)
		}
		message = clip(message, maxMessage)
		key := eventKey{subject: about, context: kubeContext, reason: reason}
		if e.pending[key] == nil {
			e.pending[key] = new(pendingEvent)
		}
		if t := e.pending[key]; reason == plan.ReasonRestored || t.message != message || time.Since(t.at) > eventRepeat {
			*t = pendingEvent{message: message, count: t.count + 1, at: time.Now(), unsent: true}
			select {
			case e.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (e *events) run(ctx context.Context) {
	// Waking each hour drops old Events even if no new one comes.
	for wake.Sleep(ctx, time.Hour, e.wake) {
		for key, t := range e.takeUnsent() {
			e.send(ctx, key, t)
		}
		wake.Sleep(ctx, eventPause, nil)
	}
}

func (e *events) takeUnsent() map[eventKey]pendingEvent {
	e.mu.Lock()
	defer e.mu.Unlock()
	unsent := map[eventKey]pendingEvent{}
	for key, t := range e.pending {
		if t.unsent {
			unsent[key], t.unsent = *t, false
		} else if time.Since(t.at) > time.Hour {
			delete(e.pending, key)
		}
	}
	return unsent
}

func (e *events) send(ctx context.Context, key eventKey, t pendingEvent) {
	level, eventType := zerolog.WarnLevel, corev1.EventTypeWarning
	if key.reason == plan.ReasonRestored || key.reason == plan.ReasonSelectorRead {
		level, eventType = zerolog.InfoLevel, corev1.EventTypeNormal
	}
	log := e.log.With().Str("kind", key.kind).Str("source", key.namespace+"/"+key.name).Str("reason", string(key.reason)).Logger()
	log.WithLevel(level).Msg(t.message)
	if key.uid == "" && key.reason != plan.ReasonGenerator {
		// The source is gone for good, and nobody would look for an Event on it.
		return
	}
	// Replicas arrive at the same name, and so share the Event.
	stem := strings.TrimRight(key.name[:min(len(key.name), 200)], ".-")
	identity := key.uid + string(key.reason) + key.context
	if key.pulling {
		identity = "pull " + identity
	}
	name := fmt.Sprintf("%s.%.8x", stem, sha256.Sum256([]byte(identity)))
	err := e.cluster.PutEvent(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.namespace, Name: name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: key.apiVersion, Kind: key.kind, Namespace: key.namespace, Name: key.name, UID: types.UID(key.uid),
		},
		Type: eventType, Reason: string(key.reason), Message: t.message, Count: t.count,
		FirstTimestamp: metav1.NewTime(t.at), LastTimestamp: metav1.NewTime(t.at),
		Source: corev1.EventSource{Component: "decklog-replicator"}, ReportingController: "decklog.io/replicator",
	})
	if err != nil && ctx.Err() == nil {
		log.Warn().Err(err).Msg("cannot write the Event; check that the replicator may create and patch events")
		e.mu.Lock()
		defer e.mu.Unlock()
		// The next reconciliation sends it again.
		e.pending[key].at = time.Time{}
	}
}
