package render

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestALineShowsTheCause(t *testing.T) {
	const early, late = `"2026-01-01T00:00:00Z"`, `"2026-01-01T00:05:00Z"`
	pod := func(phase, ready, at, container string) string {
		return `{"status":{"conditions":[{"type":"Ready","status":"` + ready + `","lastTransitionTime":` + at + `},
			{"type":"ContainersReady","status":"` + ready + `","lastTransitionTime":` + at + `}],
			"containerStatuses":[{"name":"web","containerID":` + at + `,` + container + `}],"phase":"` + phase + `"}}`
	}
	running := pod("Running", "True", early, `"restartCount":0,"state":{"running":{"startedAt":`+early+`}}`)
	const terminated = `{"terminated":{"exitCode":137,"finishedAt":` + late + `,"reason":"OOMKilled","startedAt":` + early + `}}`
	const event = `{"type":"Warning","reason":"BackOff","message":"Back-off\nagain","involvedObject":{"kind":"Pod","name":"web"},"count":`
	const role, alice = `{"roleRef":{"kind":"ClusterRole","name":"admin"},"subjects":[`, `{"kind":"User","name":"alice"}`
	const bindings, arguments = "rolebindings.rbac.authorization.k8s.io", `{"args":["--listen=0.0.0.0:8080","--log-format=json","--workers=12",`
	image := "registry.example.com/shop/web@sha256:" + strings.Repeat("a", 64)
	for _, c := range []struct{ kind, before, after, want string }{
		{
			"pods",
			`{"metadata":{"labels":{"v":"1"}},"c":[{"name":"web","env":[{"name":"A","value":"a"},{"name":"DB","value":"x"}],"image":"web:1"}]}`,
			`{"metadata":{"labels":{"v":"2"}},"c":[{"name":"web","env":[{"name":"DB","value":"y"},{"name":"A","value":"a"}],"image":"` + image + `"}]}`,
			"c[web].image: web:1 → " + image + `, c[web].env[DB].value: x → y, metadata.labels.v: "1" → "2", c[web].env reordered`,
		},
		{"pods", pod("Pending", "False", late, `"state":{"waiting":{"reason":"ContainerCreating"}}`), running, "status.phase: Pending → Running, "},
		{
			"pods", running, pod("Running", "False", late, `"restartCount":0,"state":`+terminated),
			"status.containerStatuses[web].state.terminated.reason: OOMKilled (new), status.conditions[Ready].status: True → False, ",
		},
		{
			"pods", running, pod("Running", "False", late, `"restartCount":3,"lastState":`+terminated+`,"state":{"waiting":{"reason":"CrashLoopBackOff"}}`),
			"status.containerStatuses[web].lastState.terminated.reason: OOMKilled (new), " +
				"status.containerStatuses[web].state.waiting.reason: CrashLoopBackOff (new), status.containerStatuses[web].restartCount: 0 → 3, ",
		},
		{
			"pods", `{"status":{}}`, pod("Pending", "False", late, `"state":{"waiting":{"reason":"ErrImagePull"}}`),
			"status.phase: Pending (new), status.containerStatuses[web].state.waiting.reason: ErrImagePull (new), ",
		},
		{"pods", `{"c":[]}`, `{"c":[{"args":["-v"],"image":"envoy:1","name":"proxy"}]}`, "c[proxy].image: envoy:1 (new)"},
		{"pods", arguments + `"--quiet=true"]}`, arguments + `"--quiet=true","--debug"]}`, "args gained --debug"},
		{"events", "", event + "1}", `Warning BackOff pod/web: Back-off\nagain`},
		{"events", event + "18}", event + "19}", `Warning BackOff pod/web: Back-off\nagain (x19)`},
		{bindings, "", role + alice + `,{"kind":"ServiceAccount","namespace":"ci","name":"bot"}]}`, "ClusterRole/admin given to User/alice, ServiceAccount/ci:bot"},
		{bindings, role + alice + `]}`, role + `{"kind":"Group","name":"alice"}]}`, "ClusterRole/admin given to Group/alice; taken from User/alice"},
	} {
		e := history.Entry{Record: record.Record{Type: record.Created, Data: []byte(c.after)}}
		if e.Address.Object.Kind = testlog.Kind(c.kind); c.before != "" {
			e.Type, e.Before = record.Updated, []byte(c.before)
		}
		got := Summary(&e)
		if partial := strings.HasSuffix(c.want, ", "); got != c.want && (!partial || !strings.HasPrefix(got, c.want)) || strings.Contains(got, "2026") {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestJSONIsIndentedOnlySoDeep(t *testing.T) {
	const usual = `{"a": [1,{},[],{"b":"x\\\"{, :","c":[[2]]}],"d":"\\"}`
	var got, want bytes.Buffer
	if err := writeIndented(&got, []byte(usual)); err != nil || json.Indent(&want, []byte(usual+"\n"), "", "    ") != nil || got.String() != want.String() {
		t.Errorf("%v:\n%s", err, &got)
	}
	deep := strings.Repeat(`{"a":[`, 4500) + "1,2" + strings.Repeat("]}", 4500)
	got.Reset()
	if err := writeIndented(&got, []byte(deep)); err != nil || got.Len() > 2*len(deep) || strings.Join(strings.Fields(got.String()), "") != deep {
		t.Errorf("%v: %d bytes", err, got.Len())
	}
}
