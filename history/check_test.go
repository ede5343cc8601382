package history_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func causes(warnings []history.Warning, err error) string {
	if err != nil {
		return err.Error()
	}
	var causes []string
	for _, warning := range warnings {
		causes = append(causes, string(warning.Cause))
	}
	return strings.Join(causes, " ")
}

func TestWarningsConcernOnlyTheAnswer(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	// pass lets an hour go by, and returns its middle.
	pass := func() history.Moment {
		f.Now = f.Now.Add(time.Hour)
		return history.Moment{Time: f.Now.Add(-30 * time.Minute)}
	}
	f.Cover(record.Coverage{Kind: testlog.Kind("events"), State: record.Excluded, Reason: "needs --events"})
	f.Outage(record.Gap, time.Minute, "configmaps")
	before := pass()
	started := f.Namespace(record.Started, "shop")
	listed := f.Put(record.Snapshot, "shop/configmaps/a", "")
	f.Namespace(record.Started, "gone")
	f.Namespace(record.Deleted, "gone")
	f.Namespace(record.Stopped, "gone")
	calm := pass()
	gap, _ := f.Outage(record.Gap, time.Hour, "configmaps", "pods")
	pass()
	delay, _ := f.Outage(record.Delayed, time.Hour, "configmaps")
	f.Cover(record.Coverage{Kind: testlog.Kind("secrets"), State: record.Failing, Reason: "forbidden"})
	failing := pass()
	f.Cover(record.Coverage{Kind: testlog.Kind("secrets"), State: record.Covered})
	f.Namespace(record.Stopped, "shop")
	out := pass()
	f.Namespace(record.Started, "shop")
	again := pass()
	f.Alive("one")
	f.Note(f.Log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "two"})
	inGap, inDelay := history.Moment{Time: gap.Add(time.Minute)}, history.Moment{Time: delay.Add(time.Minute)}

	for _, c := range []struct {
		kind string
		at   history.Moment
		want string
	}{
		{"", history.Moment{}, ""}, {"", calm, ""}, {"", again, ""}, {"", seq(listed), ""},
		{"", before, "not-recorded"}, {"", seq(started), "not-recorded"}, {"", out, "not-recorded"},
		{"", inGap, "gap"}, {"secrets", inGap, ""}, {"configmaps", inDelay, "delay"},
		{"", failing, "not-covered"}, {"configmaps", failing, ""}, {"events", calm, "not-covered"},
		{"", history.Moment{Time: time.Now().Add(time.Hour)}, "future"},
	} {
		q := history.Query{Namespace: "shop", Kinds: kinds(strings.Fields(c.kind)...)}
		if got := causes(f.log.CheckState(t.Context(), q, c.at)); got != c.want {
			t.Errorf("state of %q at %s: got %q, want %q", c.kind, c.at, got, c.want)
		}
	}
	for want, q := range map[string]history.Query{
		"not-recorded gap not-covered": {Namespace: "shop"},
		"gap":                          {Since: calm, Until: inGap},
		"":                             {Since: again},
		"not-recorded":                 {Namespace: "never", Since: again},
	} {
		if got := causes(f.log.Check(t.Context(), q)); got != want {
			t.Errorf("window from %s to %s: got %q, want %q", q.Since, q.Until, got, want)
		}
	}

	// A question about one kind reads only the notes that can concern it.
	f.Cover(record.Coverage{Kind: testlog.Kind("*.apps"), State: record.Failing})
	f.Cover(record.Coverage{Kind: testlog.Kind("pods"), Namespace: "shop", State: record.Failing})
	f.Cover(record.Coverage{Kind: testlog.Kind("configmaps"), Namespace: "bank", State: record.Failing})
	f.Outage(record.Gap, time.Minute, "*.apps")
	for kind, want := range map[string]string{"deployments.apps": "gap not-covered", "pods": "not-covered", "configmaps": ""} {
		if got := causes(f.log.Check(t.Context(), history.Query{Namespace: "shop", Kinds: kinds(kind), Since: again})); got != want {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}

	f.Note(f.Log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one", Next: f.Now.Add(time.Minute)})
	f.log.Source, f.Now = f.AsOf(f.log.Source), f.Now.Add(time.Hour)
	for want, at := range map[string]history.Moment{"silent": {}, "": again} {
		if got := causes(f.log.CheckState(t.Context(), history.Query{Namespace: "shop", Kinds: kinds("configmaps")}, at)); got != want {
			t.Errorf("with an overdue heartbeat, at %s: got %q, want %q", at, got, want)
		}
	}
}

func TestAMomentPastTheRetentionIsWarnedOf(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Now = time.Now()
	first := f.Namespace(record.Started, "shop")
	f.expire(t, first)
	for _, at := range []history.Moment{seq(first), {Time: first.Time}} {
		if got := causes(f.log.CheckState(t.Context(), history.Query{}, at)); !strings.Contains(got, "expired") {
			t.Errorf("at %s: got %q", at, got)
		}
	}
}

func TestTypesAndNamespacesResolveFromTheLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Namespace(record.Started, "shop")
	for _, kind := range []record.Coverage{
		{Kind: testlog.Kind("deployments.apps"), KindName: "Deployment", ShortNames: []string{"deploy"}, Categories: []string{"all"}},
		{Kind: testlog.Kind("services"), KindName: "Service", Categories: []string{"all"}},
		{Kind: testlog.Kind("services.serving.knative.dev"), KindName: "Service", ShortNames: []string{"ksvc"}, Custom: true},
		{Kind: testlog.Kind("widgets.a.io"), KindName: "Widget", Custom: true},
		{Kind: testlog.Kind("widgets.b.io"), KindName: "Widget", Custom: true},
	} {
		f.Cover(kind)
	}
	for text, want := range map[string]string{
		"deploy": "[deployments.apps] ", "Deployment/web": "[deployments.apps] web", "deployments.v1.apps": "[deployments.apps] ", "DEPLOY.apps/A/b": "[deployments.apps] A/b",
		"services": "[services] ", "services.v1.": "[services] ", "service.serving": "[services.serving.knative.dev] ",
		"ksvc,deploy,": "[services.serving.knative.dev deployments.apps] ", "all": "[deployments.apps services] ", "widget.b.io": "[widgets.b.io] ",
		"widgets": "ambiguous: write one of widgets.a.io, widgets.b.io", "deploymnts": "did you mean deployments.apps?", "deploy.batch": "has no type", "deploy/": "is not TYPE", ".": "has no type",
	} {
		kinds, name, err := f.log.Resolve(t.Context(), "shop", text)
		if got := fmt.Sprint(kinds, " ", name); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	if _, err := f.log.Namespace(t.Context(), "shpo"); !errors.Is(err, history.ErrUnknown) || !strings.Contains(err.Error(), "did you mean shop?") {
		t.Errorf("got %v", err)
	}
}
