package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

var storageFixture = flag.String("store-fixture", "", "new folder in which TestBackupAndRestore leaves its log, to be kept in testdata/stored")

// The files of a stored log. The private key is not among them.
const (
	storedDescription = "backup.json"
	storedSnapshot    = "stream.snapshot"
	storedExport      = "export.jsonl.gz"
	storedKey         = "key.pub"
	storedSeal        = "newest-seal.txt"
	storedNamespace   = "namespace.txt"
)

func (r *storageRig) note(subject string, kind record.Type, body any) {
	r.t.Helper()
	note, err := record.NewNote(subject, kind, time.Now(), body)
	testenv.Must(r.t, err)
	_, err = r.js.PublishMsg(r.t.Context(), &nats.Msg{Subject: subject, Header: note.Header(), Data: note.Data})
	testenv.Must(r.t, err)
}

// store records a little of everything, and leaves a backup and an export of it in dir.
func (r *storageRig) store(dir string) {
	t, client := r.t, testenv.Shared(r.t).Client.CoreV1()
	r.put("settings", "one")
	collector := r.collect()
	r.await("get cm -n "+r.namespace, "settings")
	began := time.Now()
	changed := r.put("settings", "two")
	object := subjects.Object{Namespace: r.namespace, Kind: subjects.Kind{Resource: "configmaps"}, Name: "settings"}
	r.note(storageLog.Actor(object), record.ActorNote, record.Actor{
		User: "alice", Verb: "update", Source: record.FromImport, Began: began, Ended: time.Now(),
		Effect: record.Updated, UID: string(changed.UID), Version: changed.ResourceVersion,
	})
	r.note(storageLog.Gap(subjects.Kind{Resource: "secrets"}), record.Gap, record.Interval{Kind: subjects.Kind{Resource: "secrets"}, From: began, To: time.Now(), Reason: "a drill"})
	r.put("gone.soon", "last words")
	testenv.Must(t, client.ConfigMaps(r.namespace).Delete(t.Context(), "gone.soon", metav1.DeleteOptions{}))
	r.put("big", strings.Repeat("x", storageBig))
	_, err := client.Secrets(r.namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": "hunter2"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	r.await("get cm -n "+r.namespace, "big")
	r.await("get secrets -n "+r.namespace, "login")
	collector.Stop()

	r.run(0, "export -n "+r.namespace+" -f "+filepath.Join(dir, storedExport))
	var report struct{ NewestSeal string }
	testenv.Must(t, json.Unmarshal([]byte(r.run(0, "verify -o json --public-key "+r.key+".pub").Stdout), &report))
	key, err := os.ReadFile(r.key + ".pub")
	testenv.Must(t, err)
	backup := testenv.BackUp(t, r.js, storageLog.Stream())
	for name, content := range map[string][]byte{
		storedDescription: backup.Description, storedSnapshot: backup.Snapshot, storedKey: key,
		storedSeal: []byte(report.NewestSeal + "\n"), storedNamespace: []byte(r.namespace + "\n"),
	} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
}

// storageRestore restores what store left, on a new server, and checks that all of it reads and verifies.
// It returns the command that verifies it.
func storageRestore(t *testing.T, dir string) (r *storageRig, verify string) {
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(dir, name))
		testenv.Must(t, err)
		return content
	}
	r = newStorageRig(t, strings.TrimSpace(string(read(storedNamespace))))
	testenv.Restore(t, r.js, storageLog.Stream(), testenv.Backup{Description: read(storedDescription), Snapshot: read(storedSnapshot)})
	verify = fmt.Sprintf("verify --public-key %s --seal %s", filepath.Join(dir, storedKey), read(storedSeal))
	for _, from := range []string{"", " -f " + filepath.Join(dir, storedExport)} {
		r.run(0, verify+from, "Intact:", "is in the chain")
		if values, _ := r.values(from); len(values) != 2 || values["settings"] != "two" || values["big"] != strings.Repeat("x", storageBig) {
			t.Fatalf("get%s: %.50v", from, values)
		}
		r.run(0, "history -o json -n "+r.namespace+from, `"v":"one"`, `"user":"alice"`, "last words", "io.decklog.v1.deleted", "hmac-sha256:", "a drill")
	}
	return r, verify
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	original := newStorageRig(t, testenv.Shared(t).CreateNamespace(t, "backup", nil, nil))
	original.store(dir)
	if *storageFixture != "" {
		testenv.Must(t, os.CopyFS(*storageFixture, os.DirFS(dir)))
	}

	// What was recorded after the backup is lost with the server.
	collector := original.collect()
	original.put("settings", "three")
	original.await("get cm/settings -o json -n "+original.namespace, "three")
	collector.Stop()
	var lost struct{ NewestSeal string }
	testenv.Must(t, json.Unmarshal([]byte(original.run(0, "verify -o json --public-key "+original.key+".pub").Stdout), &lost))
	original.nats.Kill()
	original.put("settings", "four")

	restored, verify := storageRestore(t, dir)
	restored.key = original.key
	restored.run(0, "setup")
	collector = restored.collect()
	restored.await("get cm/settings -o json -n "+restored.namespace, "four")
	collector.Stop()
	// The cursors came back with the backup, so the collector finds the changes again or declares a gap.
	result := restored.run(0, "history cm/settings -o json -n "+restored.namespace)
	if strings.Count(result.Stdout, `"v":"three"`) != 1 && !strings.Contains(result.Stdout, `"inferred":`) {
		t.Fatalf("a change is missing in silence: %+v", result)
	}
	restored.run(0, verify, "Unsealed:    0 messages")
	restored.run(1, "verify --public-key "+restored.key+".pub --seal "+lost.NewestSeal, "cut off")
}

// Each folder of testdata/stored is what one release wrote. They are never written again.
func TestLogsOfEarlierReleasesStillWork(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob("testdata/stored/*")
	if err != nil || !slices.Contains(dirs, filepath.FromSlash("testdata/stored/format-1")) {
		t.Fatalf("found %v, %v", dirs, err)
	}
	for _, dir := range dirs {
		r, verify := storageRestore(t, dir)
		// The cluster that the log belongs to is gone. This hands it to the test's.
		r.note(storageLog.Identity(), record.IdentityNote, struct{}{})
		testenv.Shared(t).Kubectl(t, fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, r.namespace), "apply", "-f", "-")
		collector := r.collect()
		value := testenv.UniqueName("appended")
		r.put("settings", value)
		r.await("get cm/settings -o json -n "+r.namespace, value)
		collector.Stop()
		r.run(0, "history cm/settings -o json -n "+r.namespace, `"v":"one"`, `"v":"two"`, value)
		r.run(0, verify+" --public-key "+r.key+".pub", "Unsealed:    0 messages", "is in the chain")
	}
}
