package collector_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

// command runs decklog on the rig's log, and checks its exit status and that its output has the texts.
func (r *rig) command(t *testing.T, args string, status int, texts ...string) error {
	t.Helper()
	result := testenv.Decklog(t, append(strings.Fields(args), "--nats-url", r.nats.URL)...)
	output := result.Stdout + result.Stderr
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%s: no %q in:\n%s", args, text, output)
		}
	}
	if result.Status != status {
		return fmt.Errorf("%s: status %d, want %d:\n%s", args, result.Status, status, output)
	}
	return nil
}

// readable stores a new ConfigMap, and returns which of data.a, data.b and the annotation "note" were recorded in clear.
func (r *rig) readable(t *testing.T, namespace string) string {
	t.Helper()
	name := testenv.UniqueName("map")
	_, err := r.plane.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"note": "clear"}},
		Data:       map[string]string{"a": "clear", "b": "clear"},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)
	body := r.expect(t, mapSubject(namespace, name), "created", "snapshot")[0].Data
	var found []string
	for _, path := range [][]string{{"data", "a"}, {"data", "b"}, {"metadata", "annotations", "note"}} {
		if manifest.Text(body, path...) == "clear" {
			found = append(found, path[len(path)-1])
		}
	}
	return strings.Join(found, " ")
}

func (r *rig) wantReadable(t *testing.T, namespace, want string) {
	t.Helper()
	if got := r.readable(t, namespace); got != want {
		t.Fatalf("%q are in clear, want %q", got, want)
	}
}

func TestNoCollectorRedactsLessThanTheLogSays(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	namespace := r.namespace(t)
	r.start(t, "--redact=configmaps:data.a")
	testenv.Must(t, r.command(t, "redactions --drop configmaps:data['a']", 1, "take it out of its --redact"))
	testenv.Must(t, r.command(t, "redactions --allow-annotation note", 1, "add it to its --harmless-annotations"))
	r.stop(t)

	lax := r.start(t, "--harmless-annotations=note")
	r.wantReadable(t, namespace, "b")
	lax.AwaitOutput(t, "rules that --redact lacks")
	lax.AwaitOutput(t, "--allow-annotation")

	// The running collector takes up a rule that another adds, and keeps it when that one has gone.
	r.start(t, "--redact=cm:data.b")
	r.stop(t)
	r.wantReadable(t, namespace, "")
	testenv.Must(t, r.command(t, "status", 0, "digested: configmaps:data.a", "digested: cm:data.b"))

	testenv.Must(t, r.command(t, "redactions --drop configmaps:data.c", 1, "has no rule"))
	testenv.Must(t, r.command(t, "redactions --reset", 1, "--drop"))
	testenv.Must(t, r.command(t, "redactions --drop ConfigMaps:{.data.a} --allow-annotation note", 0, "cm:data.b", "annotation: note"))
	testenv.Eventually(t, func() error {
		if got := r.readable(t, namespace); got != "a note" {
			return fmt.Errorf("%q are in clear", got)
		}
		return nil
	})
}

func TestRulesThatCannotBeReadStopRecording(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	namespace := r.namespace(t)
	testenv.Must(t, r.command(t, "setup", 0))
	_, err := r.js.Publish(t.Context(), redaction.Subject(rigLog), []byte("stray"))
	testenv.Must(t, err)
	r.launch(t, "--redact=configmaps:data.a").AwaitOutput(t, "redactions --reset")
	testenv.Must(t, r.command(t, "status --strict", 1, "redaction rules cannot be read"))
	stream, err := streams.InspectLog(t.Context(), r.js, rigLog)
	testenv.Must(t, err)
	if last, err := stream.Last(t.Context(), rigLog.Namespace(namespace)); last != nil || err != nil {
		t.Fatalf("recorded without the rules: %+v, %v", last, err)
	}
	testenv.Must(t, r.command(t, "redactions --reset", 0))
	r.collector.AwaitReady(t, r.listen)
	testenv.Must(t, r.command(t, "redactions", 0, "configmaps:data.a"))
}

func TestRulesOutlastTheRetentionAndALostLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Shared(t), "--include=configmaps")
	testenv.Must(t, r.command(t, "setup --retention 4s", 0))
	stream, err := streams.InspectLog(t.Context(), r.js, rigLog)
	testenv.Must(t, err)
	rules := redaction.Note{}.With(redaction.Rules{Fields: []string{"configmaps:data.a"}})
	r.start(t)
	var added uint64
	testenv.Eventually(t, func() error {
		var note record.Record
		stored, err := redaction.Read(t.Context(), stream, rigLog)
		if err == nil {
			note, err = stored.With(rules.Rules).Record(rigLog)
		}
		if err == nil {
			added, err = stream.Append(t.Context(), &note, stored.Sequence)
		}
		return err
	})
	testenv.Eventually(t, func() error {
		info, err := r.js.Stream(t.Context(), rigLog.Stream())
		if err == nil && info.CachedInfo().State.FirstSeq <= added {
			return errors.New("the first note has not expired yet")
		}
		return err
	})
	testenv.Must(t, r.command(t, "redactions", 0, "configmaps:data.a"))

	testenv.Must(t, r.js.DeleteStream(t.Context(), rigLog.Stream()))
	testenv.Eventually(t, func() error { return r.command(t, "redactions", 0, "configmaps:data.a") })
}
