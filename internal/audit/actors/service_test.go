package actors

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const testLog subjects.Log = "test"

// bench is a log in which the namespace "shop" has been recorded for an hour.
type bench struct {
	t      testing.TB
	nats   *testenv.NATS
	js     jetstream.JetStream
	stream *streams.Stream
}

func newBench(t testing.TB) *bench {
	b := &bench{t: t, nats: testenv.NewNATS(t)}
	b.js = b.nats.Connect(t)
	var err error
	b.stream, err = streams.OpenLog(t.Context(), b.js, testLog)
	testenv.Must(t, err)
	b.recording("shop", record.RecordingOn, time.Now().Add(-time.Hour))
	return b
}

func (b *bench) note(subject string, kind record.Type, note any) {
	r, err := record.NewNote(subject, kind, time.Now(), note)
	testenv.Must(b.t, err)
	testenv.Must(b.t, publish(b.t.Context(), b.stream, &r))
}

func (b *bench) recording(namespace string, state record.RecordingState, from time.Time) {
	b.note(testLog.Recording(namespace), record.RecordingNote, record.Recording{Namespace: namespace, State: state, From: from})
}

// stored returns the names of the objects that have actor records, once for each.
func (b *bench) stored() string {
	var names []string
	log := history.Log{Source: history.Stream{JetStream: b.js, Cluster: string(testLog)}}
	for r, err := range log.Records(b.t.Context(), history.Scan{Filter: testLog.Section(subjects.Actors)}) {
		testenv.Must(b.t, err)
		names = append(names, r.Address.Object.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (b *bench) serve(config Config) {
	config.JetStream, config.Log, config.Logger = b.js, testLog, zerolog.Nop()
	service, err := New(config)
	testenv.Must(b.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- service.Run(ctx) }()
	b.t.Cleanup(func() { cancel(); testenv.Must(b.t, <-done) })
	testenv.Eventually(b.t, service.Ready)
}

func event(namespace, name string, at time.Time) string {
	return fmt.Sprintf(`{"kind":"Event","level":"Metadata","auditID":"id-%[2]s","stage":"ResponseComplete","verb":"patch","user":{"username":"alice"},`+
		`"objectRef":{"resource":"configmaps","namespace":%[1]q,"name":%[2]q},"responseStatus":{"code":200},"requestReceivedTimestamp":%[3]q,"stageTimestamp":%[3]q}`,
		namespace, name, at.UTC().Format(time.RFC3339Nano))
}

func batch(events ...string) string {
	return `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":[` + strings.Join(events, ",") + `]}`
}

func post(t *testing.T, client *http.Client, url string, body io.Reader, header ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, body)
	testenv.Must(t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := client.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func writeFile(t *testing.T, text []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, text, 0o600))
	return path
}

// secured returns an endpoint with TLS, and a client that trusts it.
func secured(t *testing.T) (Endpoint, *http.Client) {
	pair := testenv.NewKeyPair(t)
	certPEM, err := os.ReadFile(pair.Cert)
	testenv.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	return Endpoint{Listen: testenv.FreeAddress(), CertFile: pair.Cert, KeyFile: pair.Key}, client
}

func TestAuditWebhookStoresOnlyWhatIsRecorded(t *testing.T) {
	t.Parallel()
	b, address, now := newBench(t), testenv.FreeAddress(), time.Now()
	b.serve(Config{Audit: Endpoint{Listen: address}})
	b.recording("left", record.RecordingOff, now.Add(-time.Hour))
	b.note(testLog.Coverage(subjects.Kind{Resource: "events"}, ""), record.CoverageNote, record.Coverage{Kind: subjects.Kind{Resource: "events"}, State: record.Excluded})
	body := batch(
		event("shop", "kept", now), event("left", "while-recorded", now.Add(-time.Minute)), event("new", "early", now),
		event("other", "elsewhere", now), event("shop", "before", now.Add(-2*time.Hour)), event("left", "after", now.Add(time.Minute)),
		strings.Replace(event("shop", "failed", now), `"code":200`, `"code":409`, 1),
		strings.Replace(event("shop", "excluded", now), `"configmaps"`, `"events","apiGroup":"events.k8s.io"`, 1),
		strings.Replace(event("shop", "renewed", now), `"configmaps"`, `"leases","apiGroup":"coordination.k8s.io"`, 1),
	)
	for range 2 {
		if status, text := post(t, http.DefaultClient, "http://"+address+"/audit", strings.NewReader(body)); status != http.StatusOK {
			t.Fatal(status, text)
		}
		if got := b.stored(); got != "kept while-recorded" {
			t.Fatalf("stored %q", got)
		}
	}
	b.recording("new", record.RecordingOn, now)
	testenv.Eventually(t, func() error {
		if got := b.stored(); got != "early kept while-recorded" {
			return fmt.Errorf("after a namespace opted in, stored %q", got)
		}
		return nil
	})
}

func TestBadBodiesAreRefused(t *testing.T) {
	t.Parallel()
	b, address := newBench(t), testenv.FreeAddress()
	admission, client := secured(t)
	b.serve(Config{Audit: Endpoint{Listen: address}, Admission: admission})
	good := event("shop", "good", time.Now())
	for _, url := range []string{"http://" + address + "/audit", "https://" + admission.Listen + "/admission"} {
		for _, body := range []string{
			"", "null", "[]", "{}", "hunter2", `{"kind":"EventList","items":7}`, batch(good)[:200], batch(good) + "{}", batch(good, "{}"),
			batch(good, `{"stageTimestamp":"hunter2"}`), `{"request":{"uid":["hunter2"]}}`, strings.Repeat("[", 100_000),
		} {
			if status, text := post(t, client, url, strings.NewReader(body)); status != http.StatusBadRequest || strings.Contains(text, "hunter2") {
				t.Errorf("%s with %.60q: %d %s", url, body, status, text)
			}
		}
	}
	client.Transport.(*http.Transport).ExpectContinueTimeout = testenv.Patience
	huge := strings.NewReader(strings.Repeat(" ", maxBatch+1))
	if status, text := post(t, client, "http://"+address+"/audit", huge, "Expect", "100-continue"); status != http.StatusRequestEntityTooLarge || huge.Len() <= maxBatch {
		t.Errorf("an oversized batch: %d %s, with %d bytes unread", status, text, huge.Len())
	}
	if status, _ := post(t, client, "http://"+address+"/audit", strings.NewReader(batch(good)), "Origin", "http://localhost"); status != http.StatusUnauthorized {
		t.Errorf("a call from a web page: %d", status)
	}
	if got := b.stored(); got != "" {
		t.Errorf("stored %q", got)
	}
}

func TestWithoutStorageAuditFailsAndAdmissionAllows(t *testing.T) {
	t.Parallel()
	b, address := newBench(t), testenv.FreeAddress()
	admission, client := secured(t)
	b.serve(Config{Audit: Endpoint{Listen: address}, Admission: admission})
	config := b.stream.CachedInfo().Config
	config.MaxMsgSize = 1
	_, err := b.js.UpdateStream(t.Context(), config)
	testenv.Must(t, err)
	if status, text := post(t, client, "http://"+address+"/audit", strings.NewReader(batch(event("shop", "web", time.Now())))); status != http.StatusServiceUnavailable {
		t.Errorf("a batch that is not stored: %d %s", status, text)
	}
	b.nats.Kill()
	review := `{"request":{"uid":"42","resource":{"resource":"pods"},"namespace":"shop","name":"web","operation":"DELETE","userInfo":{"username":"bob"}}}`
	if status, text := post(t, client, "https://"+admission.Listen+"/admission", strings.NewReader(review)); status != http.StatusOK || !strings.Contains(text, `"uid":"42","allowed":true`) {
		t.Errorf("admission without NATS: %d %s", status, text)
	}
}

func TestSlowCallersDoNotHoldUpAdmission(t *testing.T) {
	t.Parallel()
	endpoint, client := secured(t)
	newBench(t).serve(Config{Admission: endpoint})
	const review = `{"request":{"uid":"42"}}`
	large := review + strings.Repeat(" ", smallCall)
	var finish []func()
	for range largeCallsAtOnce {
		conn, err := tls.Dial("tcp", endpoint.Listen, client.Transport.(*http.Transport).TLSClientConfig)
		testenv.Must(t, err)
		defer conn.Close()
		answers := bufio.NewReader(conn)
		send := func(text string, want int) {
			_, err := io.WriteString(conn, text)
			testenv.Must(t, err)
			if response, err := http.ReadResponse(answers, nil); err != nil || response.StatusCode != want {
				t.Fatalf("a slow caller got %+v, %v; want status %d", response, err, want)
			}
		}
		// The server asks for the body once the call has its turn.
		send(fmt.Sprintf("POST /admission HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(large)), http.StatusContinue)
		finish = append(finish, func() { send(large, http.StatusOK) })
	}
	if status, text := post(t, client, "https://"+endpoint.Listen+"/admission", strings.NewReader(review)); status != http.StatusOK {
		t.Fatal(status, text)
	}
	// Had the small call waited for a turn, one of these would have been cut off.
	for _, rest := range finish {
		rest()
	}
}

func TestAuditCallersMustProveThemselves(t *testing.T) {
	t.Parallel()
	endpoint, client := secured(t)
	caller := testenv.NewKeyPair(t)
	trusted, err := tls.LoadX509KeyPair(caller.Cert, caller.Key)
	testenv.Must(t, err)
	endpoint.TokenFile, endpoint.ClientCAFile = writeFile(t, []byte("the-first-long-token\r\n")), caller.Cert
	newBench(t).serve(Config{Audit: endpoint})
	expect := func(token string, want int) error {
		if got, text := post(t, client, "https://"+endpoint.Listen+"/audit", strings.NewReader(batch()), "Authorization", "Bearer "+token); got != want {
			return fmt.Errorf("token %q: got %d %s, want %d", token, got, text, want)
		}
		return nil
	}
	testenv.Must(t, expect("", http.StatusUnauthorized))
	testenv.Must(t, expect("the-second-long-token", http.StatusUnauthorized))
	testenv.Must(t, expect("the-first-long-token", http.StatusOK))
	testenv.Must(t, os.WriteFile(endpoint.TokenFile, []byte("# since May\nTOKEN=\"the-second-long-token\"\n"), 0o600))
	testenv.Eventually(t, func() error { return expect("the-second-long-token", http.StatusOK) })
	testenv.Must(t, expect("the-first-long-token", http.StatusUnauthorized))
	client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{trusted}
	testenv.Must(t, expect("", http.StatusOK))
}

func TestOffLoopbackNeedsTLSAndACaller(t *testing.T) {
	for endpoint, allowed := range map[Endpoint]bool{
		{}:                                   true,
		{Listen: "9443"}:                     true,
		{Listen: "[::1]:9443"}:               true,
		{Listen: "localhost:9443"}:           true,
		{Listen: ":9443"}:                    false,
		{Listen: ":9443", TokenFile: "t"}:    false,
		{TokenFile: "t"}:                     false,
		{Listen: "9443", ClientCAFile: "ca"}: false,
		{Listen: ":9443", CertFile: "c", KeyFile: "k"}:                     false,
		{Listen: ":9443", CertFile: "c", KeyFile: "k", TokenFile: "t"}:     true,
		{Listen: ":9443", CertFile: "c", KeyFile: "k", ClientCAFile: "ca"}: true,
	} {
		if err := endpoint.Check(record.FromAudit); (err == nil) != allowed {
			t.Errorf("%+v: %v", endpoint, err)
		}
	}
	if _, err := New(Config{Audit: Endpoint{Listen: "9443", TokenFile: writeFile(t, []byte("\n"))}}); err == nil {
		t.Error("an empty token file is accepted")
	}
}
