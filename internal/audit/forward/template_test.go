package forward

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const hostile = "a\"}],\"data\":\\\n{\"delete\":{}}\r<!channel> <@U1> @here & \u202e\x1b[2J{{.}}"

var seenAt = time.Date(2026, 1, 2, 3, 4, 5, 6_000_000, time.UTC)

// hostileEntries has an update and a gap, in which every text tries to break out.
func hostileEntries(t *testing.T) []history.Entry {
	manifest := func(value string) []byte {
		data, err := json.Marshal(map[string]any{"kind": "ConfigMap", "data": map[string]string{hostile: value}})
		testenv.Must(t, err)
		return data
	}
	object := subjects.Object{Namespace: "shop", Kind: configMaps, Name: hostile}
	gap, err := record.NewNote(testLog.Gap(configMaps), record.Gap, seenAt, record.Interval{Kind: configMaps, Reason: hostile})
	testenv.Must(t, err)
	return []history.Entry{{
		Record: record.Record{
			Subject: testLog.Object(object), Address: subjects.Address{Log: testLog, Object: object}, Sequence: 7,
			Type: record.Updated, ID: "first", Time: seenAt, Manager: hostile, Data: manifest(hostile + "new"),
		},
		User: hostile, Before: manifest(hostile + "old"),
	}, {Record: gap}}
}

func decodeLines[T any](t *testing.T, body []byte) (values []T) {
	t.Helper()
	for line := range bytes.Lines(body) {
		var value T
		if err := json.Unmarshal(line, &value); err != nil || !bytes.HasSuffix(line, []byte("\n")) {
			t.Fatalf("not a line of JSON (%v): %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

func TestShippedTemplatesKeepTextAsText(t *testing.T) {
	type object = map[string]any
	parse := func(text any) any { return decodeLines[any](t, fmt.Appendln(nil, text))[0] }
	// Each returns what the service would store, and what that should be for these events.
	services := map[string]func(body []byte, events []object) (got, want []any){
		"jsonl": func(body []byte, events []object) (got, want []any) {
			for _, e := range events {
				want = append(want, e)
			}
			return decodeLines[any](t, body), want
		},
		"splunk": func(body []byte, events []object) (got, want []any) {
			for _, e := range events {
				want = append(want, object{"time": 1767323045.006, "source": "/decklog/default", "sourcetype": "decklog", "event": e})
			}
			return decodeLines[any](t, body), want
		},
		"elasticsearch": func(body []byte, events []object) (got, want []any) {
			got = decodeLines[any](t, body)
			for i, e := range events {
				document := got[2*i+1].(object)
				document["data"], e["@timestamp"] = parse(document["data"]), e["time"]
				want = append(want, object{"create": object{"_id": e["id"]}}, e)
			}
			return got, want
		},
		"clickhouse": func(body []byte, events []object) (got, want []any) {
			for i, row := range decodeLines[object](t, body) {
				got = append(got, row["subject"], row["time"], parse(row["data"]))
				want = append(want, events[i]["subject"], 1767323045.0, events[i]["data"])
			}
			return got, want
		},
		"loki": func(body []byte, events []object) (got, want []any) {
			push := decodeLines[struct {
				Streams []struct {
					Stream map[string]string
					Values [][2]string
				}
			}](t, body)[0]
			for _, s := range push.Streams {
				got = append(got, s.Stream, s.Values[0][0], parse(s.Values[0][1]))
			}
			for i, e := range events {
				labels := []map[string]string{{"type": "updated", "namespace": "shop"}, {"type": "gap"}}[i]
				labels["job"], labels["cluster"] = "decklog", "default"
				want = append(want, labels, strconv.FormatInt(seenAt.UnixNano(), 10), e)
			}
			return got, want
		},
		"slack": func(body []byte, events []object) (got, want []any) {
			message := decodeLines[object](t, body)[0]
			text := message["text"].(string)
			wantText(t, text, "&lt;!channel&gt; &lt;@U1&gt;")
			lines := len(events) + strings.Count(text, "\n• ")
			escaped := !strings.ContainsAny(text, "<>\r\x1b\u202e") && !strings.Contains(text, "@here")
			return []any{message["mrkdwn"], escaped, strings.Count(text, "\n") + 1}, []any{false, true, lines}
		},
	}
	for _, name := range ShippedTemplates() {
		template, err := LoadTemplate(name)
		testenv.Must(t, err)
		for _, format := range []Format{{}, {Batch: 2}, {Batch: 2, Payload: payload.Change}} {
			entries := hostileEntries(t)[:max(format.Batch, 1)]
			plain, err := Format{Batch: 2, Payload: format.Payload}.encode(entries)
			testenv.Must(t, err)
			format.Template = template
			m, err := format.encode(entries)
			testenv.Must(t, err)
			events := decodeLines[[]object](t, append(plain.body, '\n'))[0]
			if got, want := services[name](m.body, events); len(got) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, batch %d, payload %s:\ngot  %q\nwant %q", name, format.Batch, format.Payload, got, want)
			}
		}
	}
}

func TestSlackSaysWhenTheOldStateIsUnknown(t *testing.T) {
	template, err := LoadTemplate("slack")
	testenv.Must(t, err)
	for _, known := range []bool{true, false} {
		update := hostileEntries(t)[:1]
		if !known {
			update[0].Before = nil
		}
		m, err := Format{Template: template, Payload: payload.Change}.encode(update)
		if err != nil || bytes.Contains(m.body, []byte("cannot tell which fields")) == known {
			t.Errorf("old state known %t: %s, %v", known, m.body, err)
		}
	}
}

func TestATemplateForTheOtherShapeOfInputNamesTheRemedy(t *testing.T) {
	for text, batch := range map[string]int{`{{.subject}}`: 2, `{{range .}}{{.subject}}{{end}}`: 0} {
		template, err := LoadTemplate(writeFile(t, text))
		testenv.Must(t, err)
		_, err = Format{Template: template, Batch: batch}.encode(hostileEntries(t)[:1])
		wantText(t, err, "{{range events .}}")
	}
}

func TestATemplateCannotExhaustMemory(t *testing.T) {
	template, err := LoadTemplate(writeFile(t, `{{range 100}}{{printf "%1000000s" ""}}{{end}}`))
	testenv.Must(t, err)
	_, err = Format{Template: template}.encode(hostileEntries(t)[:1])
	if wantText(t, err, "larger than 64 MiB"); !isFinal(err) {
		t.Error("the record would be tried for ever")
	}
}

func TestAnswersOfServices(t *testing.T) {
	const taken, again, refused = "taken", "tried again", "refused"
	bulk := func(statuses ...int) string {
		var items []string
		for _, status := range statuses {
			items = append(items, fmt.Sprintf(`{"create":{"status":%d,"error":{"type":"some_exception"}}}`, status))
		}
		return `{"took":3,"errors":true,"items":[{"create":{"status":201}},` + strings.Join(items, ",") + `]}`
	}
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{200, "ok", taken}, {204, "", taken}, {200, `{"ok":true}`, taken}, {200, `{"text":"thanks","code":200}`, taken},
		{200, `{"ok":false,"error":"channel_not_found"}`, again}, {200, `{"ok":false,"error":"msg_too_long"}`, refused},
		{200, `{"ok": "true"}`, taken}, {200, `{"ok":1}`, taken}, {200, `{"errors":[]}`, taken}, {200, `{ "ok" : false }`, again},
		{400, "invalid_payload", refused}, {404, "no_service", again},
		{260, "ingestion blocked", again}, {400, "entry too far behind", refused}, {429, "Ingestion rate limit exceeded", again},
		{200, `{"text":"Success","code":0}`, taken}, {200, `{"text":"HEC queue is approaching its capacity limit","code":24}`, taken},
		{200, `{"text":"HEC is healthy","code":17}`, again}, {400, `{"text":"Incorrect index","code":7}`, again},
		{400, `{"text":"Invalid data format","code":6,"invalid-event-number":1}`, refused},
		{200, `{"errors":false,"items":[{"create":{"status":201}}]}`, taken}, {200, bulk(409), taken}, {200, bulk(409, 400), refused},
		{200, bulk(400, 429), again}, {200, bulk(403), again}, {200, `{"errors":true}`, again},
	} {
		got := taken
		if failure := judge(test.status, []byte(test.body), true, []int{400, 409}); failure != nil {
			got = map[bool]string{true: refused, false: again}[failure.final]
		}
		if got != test.want {
			t.Errorf("%d %s: %s, want %s", test.status, test.body, got, test.want)
		}
	}
}

func TestAFailureInsideA200IsNoDelivery(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.change(record.Created, "shop/a")
	bad := f.change(record.Created, "shop/bad")
	f.change(record.Created, "shop/b")
	var requests atomic.Int32
	to := &endpoint{Server: httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var items []string
		for lines := json.NewDecoder(request.Body); lines.More(); {
			var line struct{ Subject string }
			if lines.Decode(&line) != nil || line.Subject == "" {
				continue
			}
			status := `"status":201`
			if strings.HasSuffix(line.Subject, "bad") {
				status = `"status":400,"error":{"type":"document_parsing_exception"}`
			}
			items = append(items, `{"create":{`+status+`}}`)
		}
		answer := `{"errors":true,"items":[` + strings.Join(items, ",") + `]}`
		if w.Header().Set("Content-Length", strconv.Itoa(len(answer))); requests.Add(1) == 1 {
			answer = answer[:5]
		}
		fmt.Fprint(w, answer)
	}))}
	defer to.Close()
	process, probes := f.start(to, "--template", "elasticsearch", "--batch", "10")
	f.awaitSetAside(bad)
	awaitMetric(t, probes, `decklog_forward_delivered_total{name="siem"} 2`)
	wantText(t, process.Stderr(), "was cut short", "document_parsing_exception")
}
