package chart

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func (r *release) checkReader(t *testing.T, shop, bank string) {
	// A real gap needs a restart of the API server, which other tests share.
	log := subjects.Log("default")
	stream, err := streams.OpenLog(t.Context(), r.connect(t, "collector"), log)
	testenv.Must(t, err)
	auditor := r.connect(t, "auditor").Conn()
	live, err := auditor.SubscribeSync("decklog.live.default._gap.>")
	testenv.Must(t, errors.Join(err, auditor.FlushTimeout(testenv.Patience)))
	kind, now := subjects.Kind{Resource: "configmaps"}, time.Now()
	gap, err := record.NewNote(log.Gap(kind), record.Gap, now, record.Interval{Kind: kind, From: now.Add(-time.Second), To: now, Reason: "for the reader"})
	testenv.Must(t, err)
	_, err = stream.Append(t.Context(), &gap, 0)
	testenv.Must(t, err)
	_, err = live.NextMsg(testenv.Patience)
	testenv.Must(t, err)

	login := shop + "_reader"
	read := func(args ...string) testenv.Result {
		return r.as(t, login, append(args, "--consumer-name", login, "--nats-inbox-prefix", "_INBOX_"+login)...)
	}
	own := read("history", "-n", shop, "-o", "json")
	if !strings.Contains(succeeded(t, own), `"tea":"3"`) || !strings.Contains(own.Stderr, "for the reader") || strings.Contains(own.Stdout+own.Stderr, "vault") {
		t.Errorf("the reader got: %+v", own)
	}
	if state := succeeded(t, read("get", "configmap/prices", "-n", shop, "-o", "yaml")); !strings.Contains(state, "tea") {
		t.Errorf("the reader got: %s", state)
	}
	if strings.Contains(own.Stderr, "may not read") {
		t.Errorf("the reader cannot judge its answer: %s", own.Stderr)
	}
	if unnamed := read("at", "now"); unnamed.Status != 1 || !strings.Contains(unnamed.Stderr, "name it with -n") {
		t.Errorf("at without a namespace: %+v", unnamed)
	}
	r.checkProgressRequests(t, "auditor", "ui", login)
	for _, scope := range []string{"--namespace=" + bank, "--all-namespaces"} {
		if other := read("history", scope); other.Status != 1 || strings.Contains(other.Stdout+other.Stderr, "vault") {
			t.Errorf("with %s the reader got: %+v", scope, other)
		}
	}
}

// checkProgressRequests has the collector's login answer each reader's request for a fresh note.
func (r *release) checkProgressRequests(t *testing.T, logins ...string) {
	subject, collector := progress.RequestSubject("default"), r.connect(t, "collector").Conn()
	listener, err := collector.Subscribe(subject, func(request *nats.Msg) { _ = request.Respond(nil) }) // The request fails without it.
	testenv.Must(t, errors.Join(err, collector.FlushTimeout(testenv.Patience)))
	for _, login := range logins {
		if _, err := r.connect(t, login).Conn().Request(subject, nil, 10*time.Second); err != nil {
			t.Errorf("%s cannot ask the collectors: %v", login, err)
		}
	}
	testenv.Must(t, listener.Unsubscribe())
}

func (r *release) checkPage(t *testing.T, page *pod, shop string) {
	url := page.url("web") + "/api/session"
	if _, err := testenv.Get(url); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("without a token: %v", err)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+r.plane.Token("admin"))
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	var body json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&body); err != nil || !strings.Contains(string(body), shop) {
		t.Errorf("%s, %v: %s", response.Status, err, body)
	}
}
