package sealer_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/collector/internal/sealer"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ship is a log on a real server, which a test writes as a collector would.
type ship struct {
	t      testing.TB
	js     jetstream.JetStream
	log    subjects.Log
	key    *keys.Key
	stream *streams.Stream
	heads  map[string]uint64
}

func newShip(t testing.TB, js jetstream.JetStream) *ship {
	s := &ship{t: t, js: js, log: subjects.Log(testenv.UniqueName("ship")), key: keys.Generate(), heads: map[string]uint64{}}
	var err error
	s.stream, err = streams.OpenLog(t.Context(), js, s.log)
	testenv.Must(t, err)
	return s
}

func (s *ship) publish(r record.Record) uint64 {
	s.t.Helper()
	return s.raw(&nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data})
}

func (s *ship) raw(msg *nats.Msg) uint64 {
	s.t.Helper()
	sequence, err := s.stream.Publish(s.t.Context(), msg)
	testenv.Must(s.t, err)
	s.heads[msg.Subject] = sequence
	return sequence
}

func configMap(namespace, name string) subjects.Object {
	return subjects.Object{Namespace: namespace, Kind: subjects.Kind{Resource: "configmaps"}, Name: name}
}

func (s *ship) manifest(t record.Type, object subjects.Object, value string) record.Record {
	subject, kind := s.log.Object(object), "ConfigMap"
	if object.Kind.Resource == "namespaces" {
		kind = "Namespace"
	}
	return record.Record{
		Subject: subject, Address: subjects.Address{Log: s.log, Object: object}, Type: t, Time: time.Now(), Previous: s.heads[subject],
		ID: record.NewID(subject, strconv.FormatUint(s.heads[subject], 10)), APIVersion: "v1", Kind: kind, UID: "uid-" + object.Name,
		Data: fmt.Appendf(nil, `{"apiVersion":"v1","kind":%q,"metadata":{"name":%q,"namespace":%q},"data":{"v":%q}}`, kind, object.Name, object.Namespace, value),
	}
}

func (s *ship) write(t record.Type, namespace, name, value string) uint64 {
	s.t.Helper()
	return s.publish(s.manifest(t, configMap(namespace, name), value))
}

// writeInPieces stores a manifest as an oversized one is.
func (s *ship) writeInPieces(t record.Type, namespace, name, value string) uint64 {
	r := s.manifest(t, configMap(namespace, name), value)
	sum := sha256.Sum256(r.Data)
	r.ManifestRef = &record.ManifestRef{ID: r.ID, Pieces: 2, Size: len(r.Data), SHA256: hex.EncodeToString(sum[:])}
	for i, data := range [][]byte{r.Data[:20], r.Data[20:]} {
		piece, err := record.NewNote(s.log.Blob(namespace, r.ID, i), record.Blob, r.Time, nil)
		testenv.Must(s.t, err)
		piece.Data = data
		s.publish(piece)
	}
	r.Data = s.manifest(t, configMap(namespace, name), "").Data
	return s.publish(r)
}

func (s *ship) note(subject string, t record.Type, body any) uint64 {
	s.t.Helper()
	note, err := record.NewNote(subject, t, time.Now(), body)
	testenv.Must(s.t, err)
	return s.publish(note)
}

func (s *ship) heartbeat() uint64 {
	return s.note(s.log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "c", Next: time.Now().Add(time.Hour)})
}

func (s *ship) gap(from time.Time) uint64 {
	kind := configMap("", "").Kind
	return s.note(s.log.Gap(kind), record.Gap, record.Interval{Kind: kind, From: from, To: time.Now(), Reason: "the watch expired"})
}

func (s *ship) config() sealer.Config {
	return sealer.Config{JetStream: s.js, Log: s.log, Key: s.key, Interval: 10 * time.Millisecond}
}

func (s *ship) seal() {
	s.t.Helper()
	// Flush gives up after a few seconds, which a busy machine can use up.
	testenv.Eventually(s.t, func() error { return sealer.New(s.config()).Flush(s.t.Context()) })
}

func (s *ship) retain(retention time.Duration) {
	s.t.Helper()
	_, err := streams.Setup(s.t.Context(), s.js, string(s.log), streams.Changes{Retention: &retention, Shorten: true})
	testenv.Must(s.t, err)
}

func (s *ship) trust(more ...*keys.Key) evidence.Trust {
	trust := evidence.Trust{Keys: []ed25519.PublicKey{s.key.Public()}}
	for _, key := range more {
		trust.Keys = append(trust.Keys, key.Public())
	}
	return trust
}

func (s *ship) verify(trust evidence.Trust) *evidence.Report {
	s.t.Helper()
	report, err := evidence.VerifyLog(s.t.Context(), s.js, s.log, trust, nil)
	testenv.Must(s.t, err)
	return report
}

func (s *ship) mustVerify(more ...*keys.Key) *evidence.Report {
	s.t.Helper()
	report := s.verify(s.trust(more...))
	if !report.Intact {
		s.t.Fatalf("an honest log has faults: %v", report.Faults)
	}
	return report
}

func (s *ship) info() *jetstream.StreamInfo {
	s.t.Helper()
	stream, err := s.js.Stream(s.t.Context(), s.log.Stream())
	testenv.Must(s.t, err)
	return stream.CachedInfo()
}

// messages are a stream's, and after a rewrite nil stands for one that was deleted in place.
type messages = []*jetstream.RawStreamMsg

// rewrite does what an administrator of NATS can: it replaces the stream with an edited copy.
func (s *ship) rewrite(edit func(messages) messages) {
	s.t.Helper()
	ctx, config := s.t.Context(), s.info().Config
	var stored messages
	testenv.Must(s.t, s.stream.Walk(ctx, []string{s.log.All()}, 1, s.info().State.LastSeq, func(msg *jetstream.RawStreamMsg) bool {
		msg.Header.Del(jetstream.ExpectedLastSubjSeqHeader)
		stored = append(stored, msg)
		return true
	}))
	testenv.Must(s.t, s.js.DeleteStream(ctx, config.Name))
	open := config
	open.DenyDelete = false
	stream, err := s.js.CreateStream(ctx, open)
	testenv.Must(s.t, err)
	for _, msg := range edit(stored) {
		if msg == nil {
			testenv.Must(s.t, stream.DeleteMsg(ctx, s.raw(&nats.Msg{Subject: s.log.Heartbeat()})))
		} else {
			s.raw(&nats.Msg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
		}
	}
	_, err = s.js.UpdateStream(ctx, config)
	testenv.Must(s.t, err)
}

func wantFault(t *testing.T, report *evidence.Report, kind evidence.FaultKind, from, to uint64) {
	t.Helper()
	if report.Intact || len(report.Faults) == 0 {
		t.Fatalf("no fault was found: %+v", report)
	}
	if first := report.Faults[0]; first.Kind != kind || first.From != from || first.To != to {
		t.Fatalf("want %d to %d %s first, got %v", from, to, kind, report.Faults)
	}
}

func swap[T any](items []T, i, j int) []T {
	items = slices.Clone(items)
	items[i], items[j] = items[j], items[i]
	return items
}
