package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/decklog/decklog/replicator"
)

const plannedManifests = `
{apiVersion: v1, kind: Namespace, metadata: {name: qa, labels: {tls: qa}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: qa}}
---
apiVersion: v1
kind: Secret
metadata:
  name: db
  annotations:
    decklog.io/replicate-to: dev, kube-system
    kubed.appscode.com/sync: tls=qa
stringData: {password: hunter2}
`

// plannedDialects asks for what both tools would do, and decklog refuses: to write into a stranger's object and into kube-system.
const plannedDialects = `
{apiVersion: v1, kind: Secret, metadata: {name: reflected, namespace: qa}}
---
{apiVersion: v1, kind: Secret, metadata: {name: replicated, namespace: qa}}
---
apiVersion: v1
kind: Secret
metadata:
  name: reflected
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
    reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
    reflector.v1.k8s.emberstack.com/reflection-auto-namespaces: qa,kube-system
stringData: {password: hunter2}
---
apiVersion: v1
kind: Secret
metadata:
  name: replicated
  annotations:
    replicator.v1.mittwald.de/replicate-to: qa,kube-system
stringData: {password: hunter2}
`

func TestPlanWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	const (
		notOwned  = ": a Secret that decklog does not own has that name: delete it, or annotate it with decklog.io/adopt=shop/"
		protected = ": the namespace is protected: name shop in --source-namespaces, " +
			"or annotate the receiving namespace with decklog.io/accept-from=shop"
	)
	for name, test := range map[string]struct {
		input  string
		args   string
		status int
		says   []string
	}{
		"text": {plannedManifests, "-f - -n shop", 0,
			[]string{"Secret shop/db\n  create    dev/db\n  refuse    kube-system/db: ", "conflict  qa/db: ", "No cluster is configured"}},
		"dialects": {plannedDialects, "-f - -n shop --dialects reflector,mittwald", 0, []string{
			"conflict  qa/reflected" + notOwned + "reflected", "refuse    kube-system/reflected" + protected,
			"conflict  qa/replicated" + notOwned + "replicated", "refuse    kube-system/replicated" + protected,
		}},
		"dialects, with the flag": {plannedDialects, "-f - -n shop --dialects reflector,mittwald --source-namespaces shop", 0,
			[]string{"create    kube-system/reflected", "create    kube-system/replicated"}},
		"json":          {plannedManifests, "-f - --offline -o json --source-namespaces default", 0, []string{`"target": "kube-system/db"`}},
		"unquoted true": {strings.Replace(plannedManifests, "tls=qa", "true", 1), "-f -", 1, []string{`-:12: error: `, `sync: "true"`}},
		"written twice": {strings.Replace(plannedManifests, "tls=qa", "tls=qa\n    kubed.appscode.com/sync: tls=dev", 1), "-f -", 1,
			[]string{`-:13: error: `, `"tls in (qa,dev)"`}},
		"invalid glob": {strings.Replace(plannedManifests, "dev,", "dev.*,", 1), "-f -", 1, []string{"not a regular expression"}},
		"too large":    {strings.Repeat("#", maxManifestBytes+1), "-f -", 1, []string{"split it"}},
		"missing file": {"", "-f no-such.yaml", 1, []string{"no-such.yaml"}},
		"empty file":   {"# nothing\n", "-f -", 0, []string{"holds no object"}},
		"no file":      {"", "--offline", 2, []string{"-f"}},
		"bad flag":     {"", "-f - --deletion-policy keep", 2, []string{"Delete or Retain"}},
	} {
		var stdout, stderr strings.Builder
		status := execute(t.Context(), strings.Fields("decklog plan "+test.args), strings.NewReader(test.input), &stdout, &stderr)
		output := stdout.String() + stderr.String()
		for _, phrase := range test.says {
			if status != test.status || !strings.Contains(output, phrase) || strings.Contains(output, "hunter2") {
				t.Errorf("%s: want status %d and %q, got %d:\n%s", name, test.status, phrase, status, output)
			}
		}
		if name == "json" {
			var findings []replicator.Finding
			if err := json.Unmarshal([]byte(stdout.String()), &findings); err != nil || len(findings) != 3 || findings[1].Action != "create" {
				t.Errorf("findings %+v, %v", findings, err)
			}
		}
	}
}
