package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestPlanReadsARepositoryAndIsQuietAboutTheRest(t *testing.T) {
	const pushed = "{decklog.io/replicate-to: dev}"
	tree := fstest.MapFS{}
	for name, content := range map[string]string{
		"apps/shop/db.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {replicator.v1.mittwald.de/replicate-to: dev}}}`,
		"apps/shop/tls.yml": `{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c}, spec: {secretName: tls, secretTemplate:
			{annotations: {decklog.io/replicate-to: dev, decklog.io/replicate-keys: ca.crt}}}}`,
		"apps/shop/sealed.yaml": `{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: sealed},
			spec: {template: {metadata: {annotations: ` + pushed + `}}}}`,
		"apps/shop/sops.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: sops, annotations: ` + pushed + `},
			data: {a: "ENC[x]"}, sops: {}}`,
		"apps/shop/role.yaml": `{apiVersion: v1, kind: ServiceAccount,
			metadata: {name: r, annotations: {replicator.v1.mittwald.de/replicate-to: a}}}`,
		"apps/shop/chart.yaml": `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, spec: {values: {annotations: ` + pushed + `}}}`,
		"chart/copied.yaml":    "{{- if .Values.on }}\nannotations: " + pushed,
		"chart/named.yaml":     `{apiVersion: v1, kind: Secret, metadata: {name: "db-{{ .Release.Name }}", annotations: ` + pushed + `}}`,
		"chart/listed.yaml":    `{apiVersion: v1, kind: Secret, metadata: {name: l, annotations: {decklog.io/replicate-to: "${TARGETS}"}}}`,
		"infra/main.tf":        `annotations = { "decklog.io/replicate-to" = "dev" }`,
		".deploy/db.yaml":      `{apiVersion: v1, kind: Secret, metadata: {name: hidden, annotations: ` + pushed + `}}`,
		"apps/shop/pull.yaml":  `{apiVersion: v1, kind: Secret, metadata: {name: pull, annotations: {decklog.io/pull-from: far/db}}}`,
		"apps/shop/idle.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: idle,
			annotations: {decklog.io/pull-form: a/b, reflector.v1.k8s.emberstack.com/reflection-allowed: "yes"}}}`,

		".github/quiet.yaml":       "on: push",
		"quiet/main.tf":            "provider {}",
		"quiet/template.yaml":      "{{- if .Values.on }}\nkind: Pod",
		"quiet/values.yaml":        "replicas: 2",
		"quiet/kustomization.yaml": "resources: [a.yaml]",
		"quiet/package.json":       `{"name": "x"}`,
		"quiet/empty.yaml":         "",
		"quiet/pod.yaml":           "{apiVersion: v1, kind: Pod}",
		"quiet/faulty.yaml":        "{apiVersion: v1, kind: Secret, metadata: {name: f}, data: {a: '${VALUE}'}}",
		".git/quiet.yaml":          "{decklog.io/replicate-to: [",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(content, "\t", " "))}
	}
	root := t.TempDir()
	if err := os.CopyFS(root, tree); err != nil {
		t.Fatal(err)
	}
	for flags, phrases := range map[string][]string{
		"": {
			"create    dev/tls", "create    dev/sealed", "create    dev/sops", "obeyed only with --dialects mittwald", "3 to create",
			"ServiceAccount shop/r\n  refuse", "chart.yaml:1: warning: the replication annotations in this HelmRelease", "copied.yaml: warning",
			"named.yaml:1: warning", "listed.yaml:1: warning", "because it is a template", "in a hidden folder", "pull-form is not known",
			"warning   shop/pull (pulls): the source is not in the files",
		},
		"--dialects Mittwald":  {"create    dev/db", "4 to create"},
		"--dialects reflector": {`"yes" counts as false`},
	} {
		var out strings.Builder
		args := append([]string{"decklog", "plan", "--offline", "-n", "shop", "-f", root}, strings.Fields(flags)...)
		status := execute(t.Context(), args, strings.NewReader(""), &out, &out)
		for _, phrase := range phrases {
			said := strings.ReplaceAll(out.String(), root, "")
			if status != 0 || !strings.Contains(said, phrase) || strings.Contains(said, "quiet") {
				t.Errorf("%s: want %q, got status %d:\n%s", flags, phrase, status, said)
			}
		}
	}
}
