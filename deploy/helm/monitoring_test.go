package chart

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	succeeded(t, run(t, testenv.Tool(t, "promtool"), []string{"test", "rules", "testdata/alerts_test.yaml"}))
}

func TestRenderedAlertsAreValidAndDocumented(t *testing.T) {
	t.Parallel()
	var rules []byte
	for _, object := range objects(t, succeeded(t, render(t, "audit", "name: log\n"+load(t, "testdata/everything.yaml")))) {
		if object.GetKind() == "PrometheusRule" {
			rules, _ = json.Marshal(object.Object["spec"])
		}
	}
	succeeded(t, run(t, testenv.Tool(t, "promtool"), []string{"check", "rules", save(t, string(rules))}))
	if text := string(rules); strings.Contains(text, `\"decklog`) || !strings.Contains(text, `namespace=\"audit\"`) {
		t.Errorf("the rules do not follow the release's name and namespace: %s", text)
	}
	if !strings.Contains(string(rules), `or absent(up{namespace=\"audit\", job=\"log-forward-siem\"})`) {
		t.Errorf("no rule misses a forwarder that never started: %s", rules)
	}
	manual := load(t, filepath.Join(testenv.Root(), "docs", "operations.md"))
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(load(t, chartPath("files", "alerts.yaml")), -1) {
		if !strings.Contains(string(rules), match[1]) || !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("%s is missing from the PrometheusRule or from docs/operations.md", match[1])
		}
	}
}

func TestDashboardQueriesAreValid(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testenv.Must(t, json.Unmarshal([]byte(load(t, chartPath("files", "dashboard.json"))), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - record: " + strings.ReplaceAll(testenv.UniqueName("query"), "-", "_") + "\n    expr: |\n      " + strings.ReplaceAll(target.Expr, "$__rate_interval", "5m") + "\n"
		}
	}
	if output := succeeded(t, run(t, testenv.Tool(t, "promtool"), []string{"check", "rules", save(t, rules)})); strings.Contains(output, " 0 rules") {
		t.Error("the dashboard has no queries")
	}
}

func checkMetricsExist(t *testing.T, pods ...*pod) {
	var served string
	for _, p := range pods {
		metrics, err := testenv.Get(p.url("metrics") + "/metrics")
		testenv.Must(t, err)
		served += metrics
	}
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		for _, name := range regexp.MustCompile(`decklog_[a-z_]+`).FindAllString(load(t, chartPath("files", file)), -1) {
			// Only a collector with a webhook has this one, and the test of admission looks for it.
			if name != "decklog_actor_calls_total" && !strings.Contains(served, "# TYPE "+name+" ") {
				t.Errorf("%s uses %s, which no service exports", file, name)
			}
		}
	}
}
