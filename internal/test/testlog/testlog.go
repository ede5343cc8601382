// Package testlog writes a log as a collector would, for tests of readers that
// need exact times, gaps or damage.
package testlog

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Writer appends to a new log. It is not safe for concurrent use.
type Writer struct {
	Log    subjects.Log
	Stream *streams.Stream
	// Now is the time of the next record. It starts a day ago, and each record moves it on by a second.
	Now time.Time

	t       testing.TB
	heads   map[string]record.Record
	version int
	// recordings has each namespace's latest note, and lastRecording the sequence of the newest.
	recordings    map[string]record.Recording
	lastRecording uint64
}

// New creates the log of a cluster.
func New(t testing.TB, js jetstream.JetStream, cluster string) *Writer {
	t.Helper()
	stream, err := streams.OpenLog(t.Context(), js, subjects.Log(cluster))
	testenv.Must(t, err)
	return &Writer{
		Log: subjects.Log(cluster), Stream: stream, Now: time.Now().Add(-24 * time.Hour).Truncate(time.Second),
		t: t, heads: map[string]record.Record{}, recordings: map[string]record.Recording{},
	}
}

// Clone returns a writer that goes on from the log as it is now, as after a restore.
func (w *Writer) Clone() *Writer {
	clone := *w
	clone.heads, clone.recordings = maps.Clone(w.heads), maps.Clone(w.recordings)
	return &clone
}

// Kind reads "configmaps" or "deployments.apps".
func Kind(text string) subjects.Kind {
	resource, group, _ := strings.Cut(text, ".")
	return subjects.Kind{Group: group, Resource: resource}
}

// Record builds the next record of the object at path, such as
// "shop/deployments.apps/web". Fields are JSON members to add to its manifest, or "".
func (w *Writer) Record(t record.Type, path, fields string) record.Record {
	w.t.Helper()
	parts := strings.SplitN(path, "/", 3)
	object := subjects.Object{Namespace: parts[0], Kind: Kind(parts[1]), Name: parts[2]}
	subject := w.Log.Object(object)
	w.version++
	head, version := w.heads[subject], strconv.Itoa(w.version)
	r := record.Record{
		Subject: subject, Address: subjects.Address{Log: w.Log, Object: object}, Type: t, ID: record.NewID(subject, version), Time: w.Now,
		APIVersion: strings.TrimPrefix(object.Kind.Group+"/v1", "/"), Kind: strings.ToUpper(parts[1][:1]) + strings.TrimSuffix(object.Kind.Resource[1:], "s"),
		UID: head.UID, ResourceVersion: version, Position: record.Position{Version: version}, Previous: head.Sequence,
	}
	if r.UID == "" || t == record.Created {
		r.UID = "uid-" + version
	}
	var manifest map[string]json.RawMessage
	var metadata struct {
		Name            string            `json:"name"`
		Namespace       string            `json:"namespace"`
		UID             string            `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels,omitempty"`
		OwnerReferences json.RawMessage   `json:"ownerReferences,omitempty"`
	}
	testenv.Must(w.t, json.Unmarshal([]byte("{"+fields+"}"), &manifest))
	if given, ok := manifest["metadata"]; ok {
		testenv.Must(w.t, json.Unmarshal(given, &metadata))
	}
	metadata.Name, metadata.Namespace, metadata.UID, metadata.ResourceVersion = object.Name, object.Namespace, r.UID, version
	manifest["apiVersion"], manifest["kind"], manifest["metadata"] = w.encode(r.APIVersion), w.encode(r.Kind), w.encode(metadata)
	r.Data = w.encode(manifest)
	return r
}

func (w *Writer) encode(value any) []byte {
	data, err := json.Marshal(value)
	testenv.Must(w.t, err)
	return data
}

// Store appends a record, and returns it with its sequence.
func (w *Writer) Store(r record.Record) record.Record {
	w.t.Helper()
	var err error
	r.Sequence, err = w.Stream.Publish(w.t.Context(), &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data})
	testenv.Must(w.t, err)
	w.heads[r.Subject], w.Now = r, w.Now.Add(time.Second)
	return r
}

// Put stores the record that [Writer.Record] builds.
func (w *Writer) Put(t record.Type, path, fields string) record.Record {
	w.t.Helper()
	return w.Store(w.Record(t, path, fields))
}

// Namespace stores a record of a Namespace object.
func (w *Writer) Namespace(t record.Type, name string) record.Record {
	w.t.Helper()
	return w.Put(t, name+"/namespaces/"+name, "")
}

// StoreInPieces appends a record as an oversized one. The result has the whole manifest.
func (w *Writer) StoreInPieces(r record.Record, pieceSize int) record.Record {
	w.t.Helper()
	whole, sum := r.Data, sha256.Sum256(r.Data)
	r.ManifestRef = &record.ManifestRef{ID: r.ID, Size: len(whole), SHA256: hex.EncodeToString(sum[:])}
	for data := range slices.Chunk(whole, pieceSize) {
		piece, err := record.NewNote(w.Log.Blob(r.Address.Object.Namespace, r.ID, r.ManifestRef.Pieces), record.Blob, r.Time, nil)
		testenv.Must(w.t, err)
		piece.Data = data
		w.Store(piece)
		r.ManifestRef.Pieces++
	}
	r.Data = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q}}`, r.APIVersion, r.Kind, r.Address.Object.Name)
	r = w.Store(r)
	r.Data = whole
	return r
}

// Note stores bookkeeping.
func (w *Writer) Note(subject string, t record.Type, body any) record.Record {
	w.t.Helper()
	r, err := record.NewNote(subject, t, w.Now, body)
	testenv.Must(w.t, err)
	return w.Store(r)
}

// Outage lets time pass, and then declares it a gap or a delay of each kind.
func (w *Writer) Outage(t record.Type, length time.Duration, kinds ...string) (from, to time.Time) {
	w.t.Helper()
	from, to = w.Now, w.Now.Add(length)
	w.Now = to
	for _, kind := range kinds {
		w.Note(w.Log.Gap(Kind(kind)), t, record.Interval{Kind: Kind(kind), From: from, To: to, Reason: "the collector was down"})
	}
	return from, to
}

// Cover describes a kind.
func (w *Writer) Cover(kind record.Coverage) record.Record {
	w.t.Helper()
	return w.Note(w.Log.Coverage(kind.Kind, kind.Namespace), record.CoverageNote, kind)
}

// Alive stores a heartbeat that outlasts the test.
func (w *Writer) Alive(collector string) {
	w.t.Helper()
	w.Note(w.Log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: collector, Version: "test", Next: time.Now().Add(time.Hour)})
}

// Foreign stores a message that is not a record.
func (w *Writer) Foreign(subject string, header nats.Header) {
	w.t.Helper()
	_, err := w.Stream.Publish(w.t.Context(), &nats.Msg{Subject: subject, Header: header, Data: []byte("hello")})
	testenv.Must(w.t, err)
}

// By stores the audit event of the request with which a user made a change.
func (w *Writer) By(user string, change record.Record) record.Record {
	w.t.Helper()
	w.Note(w.Log.Actor(change.Address.Object), record.ActorNote, record.Actor{
		User: user, Source: record.FromAudit, Began: change.Time, Ended: change.Time,
		SourceIPs: []string{"192.0.2.7"}, UserAgent: "kubectl/v1.34",
		Effect: change.Type, UID: change.UID, Version: change.ResourceVersion, Gone: change.Type == record.Deleted,
	})
	return change
}
