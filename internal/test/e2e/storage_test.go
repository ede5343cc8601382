package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

const (
	storageLog = subjects.Log("default")
	// storagePayload makes a manifest of storageBig oversized.
	storagePayload = "max_payload: 8192"
	storageBig     = 20_000
)

// storageRig is a NATS server and one namespace whose ConfigMaps and Secrets are recorded.
type storageRig struct {
	t              *testing.T
	nats           *testenv.NATS
	js             jetstream.JetStream
	namespace, key string
}

func newStorageRig(t *testing.T, namespace string) *storageRig {
	r := &storageRig{t: t, nats: testenv.NewNATS(t, storagePayload), namespace: namespace}
	r.js = r.nats.Connect(t)
	return r
}

func (r *storageRig) try(args string) testenv.Result {
	r.t.Helper()
	return testenv.Decklog(r.t, append(strings.Fields(args), "--nats-url", r.nats.URL)...)
}

// run checks a command's status, and that it says each text.
func (r *storageRig) run(status int, args string, texts ...string) testenv.Result {
	r.t.Helper()
	result := r.try(args)
	for _, text := range append(texts, "") {
		if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, text) {
			r.t.Fatalf("decklog %s: want status %d and %q, got %+v", args, status, text, result)
		}
	}
	return result
}

func (r *storageRig) await(args, text string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		if result := r.try(args); !strings.Contains(result.Stdout, text) {
			return fmt.Errorf("decklog %s: no %q in %.2000v", args, text, fmt.Sprint(result))
		}
		return nil
	})
}

func (r *storageRig) collect() *testenv.Process {
	r.t.Helper()
	if r.key == "" {
		r.key = filepath.Join(r.t.TempDir(), "key")
		r.run(0, "keygen -f "+r.key)
	}
	listen := testenv.FreeAddress()
	collector := testenv.StartDecklog(r.t, "collector", "--kubeconfig", testenv.Shared(r.t).Kubeconfig, "--nats-url", r.nats.URL,
		"--namespaces", r.namespace, "--include", "configmaps,secrets", "--key-file", r.key, "--listen", listen)
	collector.AwaitReady(r.t, listen)
	return collector
}

func (r *storageRig) put(name, value string) *corev1.ConfigMap {
	r.t.Helper()
	client := testenv.Shared(r.t).Client.CoreV1().ConfigMaps(r.namespace)
	wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"v": value}}
	stored, err := client.Update(r.t.Context(), wanted, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = client.Create(r.t.Context(), wanted, metav1.CreateOptions{})
	}
	testenv.Must(r.t, err)
	return stored
}

// values returns the ConfigMaps that `get` shows with more arguments, and its warnings.
func (r *storageRig) values(more string) (values map[string]string, warnings string) {
	r.t.Helper()
	result := r.run(0, "get cm -o json -n "+r.namespace+" "+more)
	var list corev1.ConfigMapList
	testenv.Must(r.t, json.Unmarshal([]byte(result.Stdout), &list))
	values = map[string]string{}
	for _, item := range list.Items {
		if value, ours := item.Data["v"]; ours {
			values[item.Name] = value
		}
	}
	return values, result.Stderr
}

func (r *storageRig) info() *jetstream.StreamInfo {
	r.t.Helper()
	stream, err := r.js.Stream(r.t.Context(), storageLog.Stream())
	testenv.Must(r.t, err)
	return stream.CachedInfo()
}

func storageTime(t time.Time) string { return t.Format(time.RFC3339Nano) }

func TestSetupChangesOnlyWhatItIsAsked(t *testing.T) {
	t.Parallel()
	r := newStorageRig(t, "")
	r.run(0, "setup", "retention for ever, size limit none, replicas 1")
	_, err := r.js.Publish(t.Context(), storageLog.Heartbeat(), make([]byte, 5000))
	testenv.Must(t, err)

	r.run(1, "setup --retention 90d --max-bytes 1Gi", "--shorten-retention")
	if config := r.info().Config; config.MaxAge != 0 || config.MaxBytes > 0 {
		t.Fatalf("a refused setup changed the stream: %+v", config)
	}
	r.run(0, "setup --retention 90d --shorten-retention --max-bytes 10Mi", "retention 90d, size limit 10.0 MiB")
	r.run(0, "setup --retention 1y", "retention 365d, size limit 10.0 MiB")
	r.run(1, "setup --retention 364d", "--shorten-retention")
	r.run(1, "setup --max-bytes 4000", "give --max-bytes at least")
	r.run(1, "setup --max-bytes 900Ti", "lower --max-bytes")
	r.run(1, "setup --replicas 3", "not part of a cluster")
	r.run(2, "setup --retention 90", "such as")
	r.run(0, "setup", "retention 365d, size limit 10.0 MiB, replicas 1")
	r.run(0, "setup --retention forever --max-bytes 0", "retention for ever, size limit none")
	if info := r.info(); info.State.Msgs != 1 || info.Config.MaxAge != 0 || !info.Config.DenyDelete || !info.Config.DenyPurge || info.Config.Discard != jetstream.DiscardNew {
		t.Fatalf("%+v", info)
	}
}

func TestRetentionKeepsTheStateOfUnchangedObjects(t *testing.T) {
	t.Parallel()
	// Long enough for a busy machine to write the snapshots in time.
	const retention = 12 * time.Second
	r := newStorageRig(t, testenv.Shared(t).CreateNamespace(t, "retention", nil, nil))
	big := strings.Repeat("x", storageBig)
	r.put("still", "never changed")
	r.put("big", big)
	r.collect()
	r.await("get cm -n "+r.namespace, "still")
	began, original := time.Now(), r.info().State.LastSeq
	// The running collector has to notice by itself.
	r.run(0, "setup --shorten-retention --retention "+retention.String())
	time.Sleep(retention)
	r.put("moving", "first")
	r.await("get cm -n "+r.namespace, "moving")
	between := time.Now()
	r.put("moving", "second")
	testenv.Eventually(t, func() error {
		if r.info().State.FirstSeq <= original {
			return errors.New("the first records have not expired")
		}
		return nil
	})

	// An export stands still, so it can be asked about the very edge of the retention.
	export := filepath.Join(t.TempDir(), "export")
	r.run(0, "export -n "+r.namespace+" -f "+export)
	edge := time.Now().Add(-retention)
	for _, more := range []string{"", "--at 10s", "--at " + storageTime(edge) + " -f " + export} {
		if values, warnings := r.values(more); values["still"] != "never changed" || values["big"] != big {
			t.Fatalf("get %s: %.100v\n%s", more, values, warnings)
		}
	}
	if values, _ := r.values("--at " + storageTime(between) + " -f " + export); values["moving"] != "first" {
		t.Fatalf("between two changes: %.100v", values)
	}
	r.run(1, "get cm --strict -n "+r.namespace+" --at "+storageTime(began), "past the retention")
	r.run(0, "verify --public-key "+r.key+".pub", "Expired:")
	r.run(0, "verify --public-key "+r.key+".pub -f "+export, "Intact:")
	if changes := r.run(0, "history cm/still -n "+r.namespace+" --change created,updated,deleted -o json").Stdout; changes != "" {
		t.Fatalf("writing an object again looks like a change: %s", changes)
	}
}

func TestAFullLogRefusesLoudlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := newStorageRig(t, testenv.Shared(t).CreateNamespace(t, "full", nil, nil))
	collector := r.collect()
	r.put("filler", "start")
	r.await("get cm -n "+r.namespace, "filler")
	used := r.info().State.Bytes
	room := used/2 + 20_000
	r.run(0, fmt.Sprint("setup --max-bytes ", used+room))
	r.run(0, "status", "days left")

	want := []string{"start"}
	for i := range room/3000 + 5 {
		want = append(want, fmt.Sprint(i, strings.Repeat("x", 3000)))
		r.put("filler", want[len(want)-1])
	}
	collector.AwaitOutput(t, "decklog setup --max-bytes")
	r.run(0, "status", "0 days left", "raise the limit")
	if first := r.info().State.FirstSeq; first != 1 {
		t.Fatalf("a full log dropped its first %d messages", first-1)
	}

	r.run(0, "setup --max-bytes 0")
	want = append(want, "the end")
	r.put("filler", "the end")
	r.await("get cm/filler -o json -n "+r.namespace, "the end")
	var got []string
	for line := range strings.Lines(r.run(0, "history cm/filler -o json -n "+r.namespace).Stdout) {
		var event struct{ Data corev1.ConfigMap }
		testenv.Must(t, json.Unmarshal([]byte(line), &event))
		got = append(got, event.Data.Data["v"])
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %.5q, want %.5q", got, want)
	}
	collector.Stop()
	r.run(0, "verify --public-key "+r.key+".pub", "Unsealed:    0 messages")
}
