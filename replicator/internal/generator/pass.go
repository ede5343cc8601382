package generator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

const (
	conditionReady = "Ready"
	// A conflict is tried again between these bounds, since someone else's Secret is not in the feed.
	firstRetry, lastRetry = time.Second, time.Minute
	// maxMessage is well inside a condition's limit.
	maxMessage = 2048
)

// The reasons of the Ready condition.
const (
	reasonReady         = "Synced"
	reasonInvalid       = "InvalidSpec"
	reasonRefused       = "Refused"
	reasonConflict      = "Conflict"
	reasonInput         = "InputUnavailable"
	reasonWriteFailed   = "WriteFailed"
	reasonCopiesPending = "CopiesNotInSync"
)

// refusal is a failure that a person must mend. Its message goes into the
// status, and from there into the audit log, so it never quotes a value or a template.
type refusal struct{ reason, message string }

func (r *refusal) Error() string { return r.message }

func refuse(reason, format string, args ...any) error {
	return &refusal{reason: reason, message: fmt.Sprintf(format, args...)}
}

// Pass is one look at a Secret, between its generation and the report on its copies.
type Pass struct {
	// Secret is the Secret as its generator left it, or only the metadata of
	// one that no generator may write and that is no source. If it is nil, read it.
	Secret *corev1.Secret
	// KeepCopies forbids deleting copies because the Secret is absent or has
	// lost its annotations: a generator may bring them back.
	KeepCopies bool
	// Unread is why the generators cannot be listed. It is then not known whether one makes the Secret.
	Unread error
	// Again, if not zero, is when to look again although nothing changed.
	Again time.Duration

	cluster  *apiclient.Cluster
	outcomes []outcome
}

// Copies is how a Secret's copies stand after the replicator's work.
type Copies struct {
	Wanted, InSync int
	// Problem says why some are missing or were refused. It must hold no value,
	// and stay the same while its cause does: each change is a write.
	Problem string
}

// outcome is what became of one generator. It keeps no values.
type outcome struct {
	generator *v1alpha1.SecretGenerator
	secretUID string
	state     state
	err       error
}

func (p *Pass) note(g *v1alpha1.SecretGenerator, secret *corev1.Secret, err error) {
	o := outcome{generator: g, err: err}
	if secret != nil {
		o.secretUID = string(secret.UID)
		o.state, _ = readState(secret)
	}
	p.outcomes = append(p.outcomes, o)

	if !o.state.Due.IsZero() {
		p.lookAgainIn(max(time.Until(o.state.Due), time.Millisecond))
	}
	if refused, ok := errors.AsType[*refusal](err); ok && (refused.reason == reasonConflict || refused.reason == reasonInvalid) {
		// Waiting for as long as it has been failing is a backoff that needs no memory.
		delay := firstRetry
		if ready := meta.FindStatusCondition(g.Status.Conditions, conditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
			delay = min(max(time.Since(ready.LastTransitionTime.Time), firstRetry), lastRetry)
		}
		p.lookAgainIn(delay)
	}
}

func (p *Pass) lookAgainIn(delay time.Duration) { p.Again = min(cmp.Or(p.Again, delay), delay) }

// Finish writes the status of each generator that names the Secret, where it has changed.
func (p *Pass) Finish(ctx context.Context, copies Copies) error {
	var failures []error
	for _, o := range p.outcomes {
		updated := *o.generator
		updated.Status = o.status(copies)
		if equality.Semantic.DeepEqual(updated.Status, o.generator.Status) {
			continue
		}
		err := apiclient.IgnoreAbsent(p.cluster.WriteStatus(ctx, &updated))
		// A conflict means that the generator has changed, and that change brings another pass.
		if err != nil && !apierrors.IsConflict(err) {
			failures = append(failures, fmt.Errorf("write the status of generator %s/%s: %w", updated.Namespace, updated.Name, err))
		}
	}
	return errors.Join(failures...)
}

func (o outcome) status(copies Copies) v1alpha1.Status {
	g := o.generator
	status := g.Status
	status.ObservedGeneration, status.Conditions = g.Generation, slices.Clone(status.Conditions)
	if o.err == nil {
		status.SecretName, status.SecretUID = secretName(g), o.secretUID
		status.LastRotationTime, status.NextRotationTime = optionalTime(o.state.Rotated), optionalTime(o.state.Due)
	}
	if status.SecretName == secretName(g) {
		status.CopiesWanted, status.CopiesInSync = copies.Wanted, copies.InSync
	}

	ready := metav1.Condition{Type: conditionReady, Status: metav1.ConditionFalse, ObservedGeneration: g.Generation}
	counts := fmt.Sprintf("%d of %d copies are in sync", copies.InSync, copies.Wanted)
	switch refused, isRefusal := errors.AsType[*refusal](o.err); {
	case isRefusal:
		ready.Reason, ready.Message = refused.reason, refused.message
	case o.err != nil:
		ready.Reason, ready.Message = reasonWriteFailed, o.err.Error()
	case copies.Problem != "":
		ready.Reason, ready.Message = reasonCopiesPending, counts+": "+copies.Problem
	case copies.InSync < copies.Wanted:
		ready.Reason, ready.Message = reasonCopiesPending, counts+"; see the Events of Secret "+status.SecretName
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonReady, "the Secret is up to date, and "+counts
	}
	ready.Message = fmt.Sprintf("%.*s", maxMessage, ready.Message)
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func optionalTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t}
}
