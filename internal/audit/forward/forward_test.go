package forward

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go/jetstream"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestStateThenChangesAndACleanStopRepeatsNothing(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "shop/a")
	f.change(record.Created, "shop/gone")
	f.change(record.Created, "other/a")
	f.change(record.Updated, "shop/a")
	f.change(record.Deleted, "shop/gone")
	process, probes := f.start(to, "-n", "shop")
	process.AwaitReady(t, probes)
	f.change(record.Updated, "other/a")
	f.change(record.Created, "shop/b")
	to.expect(t, "snapshot shop/a", "created shop/b")
	f.gap()
	to.expect(t, "snapshot shop/a", "created shop/b", "gap configmaps")
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}

	f.change(record.Deleted, "shop/a")
	process, _ = f.start(to, "-n", "shop", "--since", "1h")
	to.expect(t, "snapshot shop/a", "created shop/b", "gap configmaps", "deleted shop/a")
	process.AwaitOutput(t, "--since counts only for a new name")

	for _, e := range to.events() {
		var parsed cloudevents.Event
		testenv.Must(t, errors.Join(parsed.UnmarshalJSON(e.body), parsed.Validate()))
		wantText(t, e.header.Get("Content-Type"), "application/cloudevents+json")
	}
	wantText(t, string(to.events()[0].body), "9007199254740993", `"sequence":"00000000000000000004"`)
}

func TestAStartThatHasExpiredIsReported(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "shop/a")
	_, err := streams.Setup(t.Context(), f.js, "default", streams.Changes{Retention: new(time.Second / 10), Shorten: true})
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		if last, err := f.stream.Last(t.Context(), testLog.All()); err != nil || last != nil {
			return errors.Join(err, errors.New("not expired yet"))
		}
		return nil
	})
	process, probes := f.start(to, "--since", "1h")
	process.AwaitReady(t, probes)
	metrics, err := testenv.Get("http://" + probes + "/metrics")
	testenv.Must(t, err)
	wantText(t, metrics, `decklog_forward_overtaken_total{name="siem"} 1`)
	process.AwaitOutput(t, "have expired")
}

func TestSinceAndTypeSelect(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.note(testLog.Coverage(configMaps, ""), record.CoverageNote, record.Coverage{Kind: configMaps, KindName: "ConfigMap", ShortNames: []string{"cm"}, State: record.Covered})
	f.change(record.Created, "shop/a")
	since := f.change(record.Updated, "shop/a")
	f.gap()
	f.change(record.Created, "shop/b")
	f.change(record.Deleted, "shop/a")
	f.start(to, "cm/a", "-n", "shop", "--gaps=false", "--since", fmt.Sprint("seq:", since))
	to.expect(t, "updated shop/a", "deleted shop/a")
}

func TestKillsOfTheForwarderAndOfNATSLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	const objects, changes = 20, 60
	for i := range objects {
		f.change(record.Created, fmt.Sprint("shop/", i))
	}
	// The first request for each of these sequences hangs until its sender is gone.
	hung := make(chan struct{}, 2)
	var hungAt atomic.Int64
	to.answerWith(func(ctx context.Context, e received, _ http.Header) int {
		if n, _ := strconv.ParseInt(e.Sequence, 10, 64); (n == objects/2 || n == objects+changes/3) && hungAt.Load() < n {
			hungAt.Store(n)
			hung <- struct{}{}
			<-ctx.Done()
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	process, _ := f.start(to, "-A")
	killWhenHung := func() {
		select {
		case <-hung:
		case <-time.After(testenv.Patience):
			t.Fatal("the record never came")
		}
		process.Kill()
		process, _ = f.start(to, "-A")
	}
	write := func() (last uint64) {
		for i := range changes / 2 {
			last = f.change(record.Updated, fmt.Sprint("shop/", i%objects))
		}
		return last
	}
	killWhenHung()
	write()
	killWhenHung()
	process.AwaitOutput(t, "resuming")
	f.nats.Kill()
	f.nats.Start(t)
	testenv.Eventually(t, func() error { return f.js.Conn().FlushTimeout(time.Second) })
	last := write()

	testenv.Eventually(t, func() error {
		if got := to.events(); got[len(got)-1].Sequence != fmt.Sprintf("%020d", last) {
			return fmt.Errorf("record %d has not arrived", last)
		}
		return nil
	})
	// Repeats may go back, but no record may be skipped.
	var newest int
	for _, e := range to.events() {
		sequence, _ := strconv.Atoi(e.Sequence)
		if sequence > newest+1 {
			t.Fatalf("record %d came after %d", sequence, newest)
		}
		newest = max(newest, sequence)
	}
}

func TestFailuresAreRetriedInOrderAndShowInProbes(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	var requests atomic.Int32
	to.answerWith(func(ctx context.Context, _ received, reply http.Header) int {
		reply.Set("Location", "/elsewhere")
		switch requests.Add(1) {
		case 1:
			return http.StatusFound
		case 2:
			<-ctx.Done()
			return http.StatusInternalServerError
		case 3:
			return http.StatusUnauthorized
		}
		return http.StatusServiceUnavailable
	})
	// There is no log yet.
	process, probes := f.start(to, "-A", "--since", "seq:1", "--timeout", "1s")
	process.AwaitOutput(t, "no such log")
	f.change(record.Created, "shop/a")
	f.change(record.Updated, "shop/a")
	process.AwaitOutput(t, "answered 503")
	wantText(t, process.Stderr(), "redirects are not followed", "raise --timeout")
	_, err := testenv.Get("http://" + probes + "/readyz")
	wantText(t, err, "answered 503")
	awaitMetric(t, probes, `decklog_forward_pending_records{name="siem"} 2`)

	to.answerWith(nil)
	to.expect(t, "created shop/a", "updated shop/a")
	process.AwaitReady(t, probes)
	awaitMetric(t, probes, `decklog_forward_delivered_total{name="siem"} 2`)
}

func awaitMetric(t *testing.T, probes, line string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if metrics, err := testenv.Get("http://" + probes + "/metrics"); !strings.Contains(metrics, line+"\n") {
			return errors.Join(err, fmt.Errorf("no %s", line))
		}
		return nil
	})
}

func TestRetryAfterOutranksBackoff(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "shop/a")
	to.answerWith(func(_ context.Context, _ received, reply http.Header) int {
		reply.Set("Retry-After", "600")
		return http.StatusTooManyRequests
	})
	process, probes := f.start(to, "-A")
	process.AwaitOutput(t, `"wait":"10m0s"`)
	awaitMetric(t, probes, `decklog_forward_failures_total{name="siem"} 1`)
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestARefusedRecordIsKeptUntilItIsSentAgainOrDismissed(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	to.answerWith(func(_ context.Context, e received, _ http.Header) int {
		if strings.Contains(e.Subject, "bad") {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	f.change(record.Created, "shop/bad")
	f.change(record.Created, "shop/bad-too")
	process, probes := f.start(to, "-n", "shop")
	process.AwaitReady(t, probes)
	f.change(record.Updated, "shop/bad")
	f.change(record.Created, "other/private")
	f.change(record.Created, "shop/good")
	to.expect(t, "created shop/good")
	process.AwaitOutput(t, "--resend 3")
	awaitMetric(t, probes, `decklog_forward_set_aside_records{name="siem"} 3`)
	process.Stop()
	process, _ = f.start(to, "-n", "shop")
	process.AwaitOutput(t, `"sequences":[1,2,3]`)

	run := func(status int, want string, args ...string) {
		t.Helper()
		result := testenv.Decklog(t, f.args(to, append(args, "-n", "shop")...)...)
		if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, want) {
			t.Errorf("%v: %+v; want status %d and %q", args, result, status, want)
		}
	}
	run(1, "record 3: the receiver answered 422", "--resend", "refused")
	run(1, "no such record", "--resend", "4")
	run(1, "not set aside", "--dismiss", "2,5")
	run(0, "Dismissed 2", "--dismiss", "seq:2")
	to.answerWith(nil)
	run(0, "Sent 3", "--resend", "refused")
	run(0, "No record", "--resend", "refused")
	to.expect(t, "created shop/good", "snapshot shop/bad", "updated shop/bad")
}

func TestAFullListOfRefusalsStopsDelivery(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "other/a")
	process, probes := f.start(to, "-n", "shop")
	process.AwaitReady(t, probes)
	testenv.Must(t, f.notes().edit(t.Context(), func(metadata map[string]string) error {
		for i := range uint64(maxRefusals) {
			metadata[refusalKey(1<<62+i)] = string(record.Snapshot)
		}
		return nil
	}))
	to.answerWith(func(context.Context, received, http.Header) int { return http.StatusBadRequest })
	f.change(record.Created, "shop/a")
	process.AwaitOutput(t, "set aside already")
	to.answerWith(nil)
	to.expect(t, "created shop/a")
}

func TestCredentialsReachTheReceiverAndNoLog(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewTLSServer)
	to.URL += "/path-secret?key=query-secret"
	f.change(record.Created, "shop/a")
	untrusting, _ := f.start(to, "-A")
	untrusting.AwaitOutput(t, "--ca-file")
	untrusting.Stop()

	secrets := []string{"whsec_" + base64.StdEncoding.EncodeToString([]byte("the old one")), base64.StdEncoding.EncodeToString([]byte("the new one"))}
	token := writeFile(t, "first-secret\n")
	process, _ := f.start(to, "-A", "--log-level", "debug", "--token-file", token, "--header", "X-Team: a, b",
		"--header-file", writeFile(t, "\ufeff# for the gateway\r\nx-api-key: header-secret\r\n"),
		"--signing-secret-file", writeFile(t, strings.Join(secrets, "\n")),
		"--ca-file", writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: to.Certificate().Raw}))))
	to.expect(t, "snapshot shop/a")
	testenv.Must(t, os.WriteFile(token, []byte("Bearer second-secret"), 0o600))
	f.change(record.Updated, "shop/a")
	to.expect(t, "snapshot shop/a", "updated shop/a")

	for i, e := range to.events() {
		for name, want := range map[string]string{
			"Authorization": []string{"Bearer first-secret", "Bearer second-secret"}[i], "X-Team": "a, b", "X-Api-Key": "header-secret", "Webhook-Id": e.ID,
		} {
			if got := e.header.Get(name); got != want {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
		for _, secret := range secrets {
			verifier, err := webhooks.NewWebhook(secret)
			testenv.Must(t, err)
			testenv.Must(t, verifier.Verify(e.body, e.header))
		}
	}
	if logs := untrusting.Stderr() + process.Stderr(); strings.Contains(logs, "-secret") {
		t.Errorf("a secret is in the log:\n%s", logs)
	}
}

func TestBadInputIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "shop/a")
	_, err := f.stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "theirs"})
	testenv.Must(t, err)
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"--name", "a.b"}, 2, "cannot name a consumer"},
		{[]string{"--to", "user:hidden@" + to.Listener.Addr().String()}, 2, "https://"},
		{[]string{"--header", "hidden"}, 2, "Name: value"},
		{[]string{"--refuse-on", "429"}, 2, "--refuse-on"},
		{[]string{"--resend", "yesterday"}, 2, "sequence"},
		{[]string{"--template", writeFile(t, "{{.id}}\n{{if}}")}, 2, "file:2: missing value for if"},
		{[]string{"--template", writeFile(t, "{{toYaml .}}")}, 2, `"toYaml" not defined`},
		{[]string{"--template", writeFile(t, `{{if .x}}{{template "y" .}}{{end}}`)}, 2, "does not define"},
		{[]string{"--template", writeFile(t, "\n")}, 2, "empty"},
		{[]string{"--template", "slak"}, 2, "one of clickhouse, elasticsearch, jsonl, loki, slack, splunk"},
		{[]string{"--batch", "0"}, 2, "from 1 to"},
		{[]string{"--parallel", "-1"}, 2, "from 1 to"},
		{[]string{"--content-type", "json"}, 2, "media type"},
		{[]string{"--token-file", writeFile(t, "\n")}, 1, "empty"},
		{[]string{"--resend", "1"}, 1, "no forwarder named siem"},
		{[]string{"--name", "theirs", "--remove"}, 1, "no forwarder named theirs"},
		{[]string{"--name", "theirs"}, 1, "choose another name"},
	} {
		result := testenv.Decklog(t, f.args(to, append(test.args, "-A")...)...)
		if result.Status != test.status || !strings.Contains(result.Stderr, test.want) || strings.Contains(result.Stderr, "hidden") {
			t.Errorf("%v: %+v; want status %d and %q", test.args, result, test.status, test.want)
		}
	}
	info, err := f.stream.Info(t.Context())
	testenv.Must(t, err)
	if info.State.Consumers != 1 || len(to.events()) > 0 {
		t.Errorf("%d consumers, and events %v", info.State.Consumers, to.events())
	}
}
