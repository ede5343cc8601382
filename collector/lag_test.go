package collector_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func watchesMaps(request *http.Request) bool {
	return strings.HasSuffix(request.URL.Path, "/configmaps") && request.URL.Query().Has("watch")
}

func answerExpired(w http.ResponseWriter) {
	fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
}

// expectGapAround waits for a gap in ConfigMaps that holds a moment.
func (r *rig) expectGapAround(t *testing.T, moment time.Time) {
	t.Helper()
	r.await(t, "_gap.core.configmaps", func(found []record.Record) error {
		var gaps []record.Interval
		for _, rec := range found {
			gap, err := record.Note[record.Interval](rec)
			if gaps = append(gaps, gap); err != nil || rec.Type == record.Gap && !gap.From.After(moment) && !gap.To.Before(moment) {
				return err
			}
		}
		return fmt.Errorf("no gap holds %s: %+v", moment.UTC(), gaps)
	})
}

func TestAGapBeginsBeforeTheBacklogThatWasLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps", "--heal=false")
	between := r.behindRelay(t)
	c := newChurn(r, r.namespace(t))
	r.start(t)

	var written atomic.Pointer[time.Time]
	var expire atomic.Bool
	between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		expired := watchesMaps(request) && expire.Swap(false)
		if expired {
			answerExpired(w)
		}
		return expired
	})
	// The watch trickles: it never pauses for long, and stays behind.
	between.paceWith(func(request *http.Request, _ []byte) bool {
		if !watchesMaps(request) {
			return true
		}
		time.Sleep(250 * time.Millisecond)
		if at := written.Load(); at == nil || time.Since(*at) < 2500*time.Millisecond {
			return true
		}
		between.pace.Store(nil)
		expire.Store(true)
		return false
	})
	c.write(t, 100)
	written.Store(new(time.Now()))
	r.expectGapAround(t, *written.Load())
}

func TestAWatchThatLagsBehindAnOptOutLeavesAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	recovered := make(chan struct{})
	r.behindRelay(t).spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		if !watchesMaps(request) {
			return false
		}
		lifetime, _ := time.ParseDuration(request.URL.Query().Get("timeoutSeconds") + "s")
		select {
		case <-recovered:
			return false
		case <-time.After(lifetime):
		case <-request.Context().Done():
		}
		return true
	})
	namespace := r.namespace(t)
	r.start(t)
	r.put(t, namespace, "a", "1")
	changed := time.Now()
	r.patchNamespace(t, namespace, `{"labels":null}`)
	r.expect(t, namespace, "started stopped")
	// The cursor says what was presumed, so even a successor knows that the change comes too late.
	r.collector.Kill()
	close(recovered)
	r.start(t)
	r.expectGapAround(t, changed)
}

func TestABacklogThatOutlastsAnOptOutLeavesAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	c := newChurn(r, r.namespace(t))
	r.start(t)
	between.paceWith(func(request *http.Request, frame []byte) bool {
		if watchesMaps(request) && bytes.Contains(frame, []byte(c.namespace)) {
			time.Sleep(500 * time.Millisecond)
		}
		return true
	})
	c.write(t, 100)
	changed := time.Now()
	r.patchNamespace(t, c.namespace, `{"labels":null}`)
	r.expectEnding(t, namespaceSubject(c.namespace), "stopped")
	between.pace.Store(nil)
	r.expectGapAround(t, changed)
}

func TestAnOptOutDuringTheRepairOfAGapLeavesAnother(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps", "--heal=false")
	between := r.behindRelay(t)
	namespace := r.namespace(t)
	r.namespace(t) // Its list goes on failing after the other has stopped.
	r.start(t)
	r.stop(t)
	earlier := len(r.records(t, "_gap.core.configmaps"))

	var expired atomic.Bool
	between.spoilWith(func(w http.ResponseWriter, request *http.Request) bool {
		switch {
		case watchesMaps(request) && !expired.Swap(true):
			answerExpired(w)
		case strings.Contains(request.URL.String(), "configmaps?limit=500"):
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})
	r.start(t)
	r.expectCoverage(t, "configmaps", record.Failing)
	r.put(t, namespace, "a", "1")
	changed := time.Now()
	r.patchNamespace(t, namespace, `{"labels":null}`)
	r.expectGapAround(t, changed)

	lists := func() int {
		return between.count(func(request string) bool { return strings.Contains(request, "configmaps?limit=500") })
	}
	before := lists()
	testenv.Eventually(t, func() error {
		if lists() < before+2 {
			return fmt.Errorf("the list was tried %d more times", lists()-before)
		}
		return nil
	})
	if got := story(r.records(t, "_gap.core.configmaps")[earlier:]); got != "gap gap" {
		t.Errorf("got %q, want a gap for the lost history and one for the opt-out", got)
	}
}

func TestANamespaceThatIsMadeAgainLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include", "configmaps")
	between := r.behindRelay(t)
	namespaces, name := r.plane.Client.CoreV1().Namespaces(), r.namespace(t)
	r.start(t)
	r.deleteEmptyNamespace(t, name)
	r.expectEnding(t, namespaceSubject(name), "stopped")

	between.paceWith(func(request *http.Request, frame []byte) bool {
		if strings.HasSuffix(request.URL.Path, "/namespaces") && bytes.Contains(frame, []byte(name)) {
			time.Sleep(time.Second)
		}
		return true
	})
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: r.label}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	r.put(t, name, "a", "1")
	r.put(t, name, "a", "2")
	r.remove(t, name, "a")
	r.expect(t, mapSubject(name, "a"), "created:1 updated:2 deleted:2")
}

func TestASuccessorDeclaresTheGapThatACursorOwes(t *testing.T) {
	t.Parallel()
	c := startChurn(t, testenv.Shared(t))
	c.stop(t)
	subject := rigLog.Cursor(subjects.Kind{Resource: "configmaps"}, "")
	cursors := c.records(t, strings.TrimPrefix(subject, strings.TrimSuffix(rigLog.All(), ">")))
	cursor, err := record.Note[record.Cursor](cursors[len(cursors)-1])
	testenv.Must(t, err)
	cursor.Owed = time.Now().Add(-time.Hour)
	note, err := record.NewNote(subject, record.CursorNote, time.Now(), cursor)
	testenv.Must(t, err)
	_, err = c.js.PublishMsg(t.Context(), &nats.Msg{Subject: subject, Header: note.Header(), Data: note.Data})
	testenv.Must(t, err)

	c.start(t)
	c.expectGapAround(t, cursor.Owed)
}
