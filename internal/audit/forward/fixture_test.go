package forward

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const testLog = subjects.Log("default")

var configMaps = subjects.Kind{Resource: "configmaps"}

// fixture is a real NATS server whose log the test writes itself.
type fixture struct {
	t       testing.TB
	nats    *testenv.NATS
	js      jetstream.JetStream
	stream  *streams.Stream
	written uint64
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, nats: testenv.NewNATS(t)}
	f.js = f.nats.Connect(t)
	return f
}

func (f *fixture) store(r record.Record) uint64 {
	f.t.Helper()
	var err error
	if f.stream == nil {
		f.stream, err = streams.OpenLog(f.t.Context(), f.js, testLog)
		testenv.Must(f.t, err)
	}
	last, err := f.stream.Last(f.t.Context(), r.Subject)
	testenv.Must(f.t, err)
	if last != nil {
		r.Previous = last.Sequence
	}
	sequence, err := f.stream.Append(f.t.Context(), &r, r.Previous)
	testenv.Must(f.t, err)
	return sequence
}

// change records a change of the ConfigMap "<namespace>/<name>".
func (f *fixture) change(t record.Type, path string) uint64 { return f.changeTo(t, path, "", "{}") }

// changeTo also gives it labels, as the members of a JSON object, and data.
func (f *fixture) changeTo(t record.Type, path, labels, data string) uint64 {
	f.t.Helper()
	namespace, name, _ := strings.Cut(path, "/")
	subject := testLog.Object(subjects.Object{Namespace: namespace, Kind: configMaps, Name: name})
	address, err := subjects.Parse(subject)
	testenv.Must(f.t, err)
	f.written++
	return f.store(record.Record{
		Subject: subject, Address: address, Type: t, ID: record.NewID(subject, fmt.Sprint(f.written)), Time: time.Now(),
		APIVersion: "v1", Kind: "ConfigMap", UID: path, ResourceVersion: fmt.Sprint(f.written),
		Data: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"namespace":%q,"generation":9007199254740993,`+
			`"labels":{%s}},"data":%s}`, name, namespace, labels, data),
	})
}

func (f *fixture) note(subject string, t record.Type, body any) uint64 {
	f.t.Helper()
	note, err := record.NewNote(subject, t, time.Now(), body)
	testenv.Must(f.t, err)
	return f.store(note)
}

func (f *fixture) gap() uint64 {
	return f.note(testLog.Gap(configMaps), record.Gap, record.Interval{Kind: configMaps, From: time.Now(), To: time.Now(), Reason: "a test"})
}

func (f *fixture) notes() *notes {
	return &notes{reader: streams.Reader{JetStream: f.js, Stream: testLog.Stream(), Timeout: testenv.Patience}, consumer: "siem" + gapsSuffix}
}

// awaitSetAside waits until exactly these records are on the list.
func (f *fixture) awaitSetAside(want ...uint64) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		refused, err := f.notes().refusals(f.t.Context())
		if got := sequencesOf(refused); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("set aside are %v, want %v", got, want)
		}
		return err
	})
}

func (f *fixture) args(to *endpoint, more ...string) []string {
	return append([]string{"forward", "--nats-url", f.nats.URL, "--name", "siem", "--to", to.URL, "--max-backoff", "20ms"}, more...)
}

// start runs `decklog forward`, and returns it with the address of its probes.
func (f *fixture) start(to *endpoint, more ...string) (*testenv.Process, string) {
	probes := testenv.FreeAddress()
	return testenv.StartDecklog(f.t, f.args(to, append(more, "--listen", probes)...)...), probes
}

// received is one event, as a receiver sees it.
type received struct {
	ID, Type, Subject, Sequence, Left string
	header                            http.Header
	// body is that of the whole request.
	body []byte
}

func (e received) String() string {
	text := strings.TrimPrefix(e.Type, "io.decklog.v1.") + " " + strings.Replace(e.Subject, "/configmaps/", "/", 1)
	if e.Left == "true" {
		text += " left"
	}
	return text
}

// endpoint is an HTTP receiver that keeps what it accepts.
type endpoint struct {
	*httptest.Server
	mu       sync.Mutex
	accepted []received
	answer   answerFunc
}

// answerFunc returns a status. Its context ends when the caller hangs up.
type answerFunc func(ctx context.Context, e received, reply http.Header) int

func newEndpoint(t testing.TB, start func(http.Handler) *httptest.Server) *endpoint {
	to := &endpoint{}
	to.Server = start(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		batch := make([]received, 1)
		if bytes.HasPrefix(body, []byte("[")) {
			err = errors.Join(err, json.Unmarshal(body, &batch))
		} else {
			err = errors.Join(err, json.Unmarshal(body, &batch[0]))
		}
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		to.mu.Lock()
		answer, status := to.answer, http.StatusNoContent
		to.mu.Unlock()
		// A batch is taken whole or not at all.
		for i := range batch {
			if batch[i].header, batch[i].body = request.Header, body; answer != nil && status/100 == 2 {
				status = answer(request.Context(), batch[i], w.Header())
			}
		}
		if status/100 == 2 {
			to.mu.Lock()
			to.accepted = append(to.accepted, batch...)
			to.mu.Unlock()
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(to.Close)
	return to
}

func (to *endpoint) answerWith(answer answerFunc) {
	to.mu.Lock()
	defer to.mu.Unlock()
	to.answer = answer
}

func (to *endpoint) events() []received {
	to.mu.Lock()
	defer to.mu.Unlock()
	return slices.Clone(to.accepted)
}

// expect waits for as many events as are wanted, since the start, and compares them.
func (to *endpoint) expect(t testing.TB, want ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got := to.events(); len(got) < len(want) {
			return fmt.Errorf("only %v of %v", got, want)
		}
		return nil
	})
	if got := to.events(); !slices.EqualFunc(got, want, func(e received, text string) bool { return e.String() == text }) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func wantText(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("no %q in: %v", part, got)
		}
	}
}
