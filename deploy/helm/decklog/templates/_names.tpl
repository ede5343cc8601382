{{/* Templates that take a list take the root context first. */}}

{{- define "decklog.selector" -}}
app.kubernetes.io/name: decklog
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "decklog.labels" -}}
{{ include "decklog.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{/* The name, namespace and labels of a component's object. */}}
{{- define "decklog.metadata" -}}
name: {{ (first .).Values.name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "decklog.labels" . | nindent 2 }}
{{- include "decklog.order" . }}
{{- end }}

{{/*
Annotations that have the passwords made before NATS restarts with them. Helm runs the hook of credentials.yaml.
Argo CD cannot look at the cluster to render that, so it gets waves, which also stop a sync if NATS's change is refused.
*/}}
{{- define "decklog.order" -}}
{{- if eq (last .) "passwords" }}
annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
{{- else if eq (last .) "credentials" }}
annotations: {argocd.argoproj.io/sync-wave: "-2"}
{{- else if hasPrefix "nats" (last .) }}
annotations: {argocd.argoproj.io/sync-wave: "-1"}
{{- end }}
{{- end }}

{{/* Objects outside the release's namespace carry it in their names, so that two releases never share one. */}}
{{- define "decklog.sharedName" -}}
{{ (first .).Values.name }}-{{ last . }}.{{ (first .).Release.Namespace }}
{{- end }}

{{- define "decklog.image" -}}
{{- $image := last . -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "decklog.credentialsSecret" -}}
{{ .Values.credentials.existingSecret | default (printf "%s-credentials" .Values.name) }}
{{- end }}

{{- define "decklog.certificateSecret" -}}
{{ .Values.actors.tls.existingSecret | default (printf "%s-actors-tls" .Values.name) }}
{{- end }}

{{- define "decklog.servesActors" -}}
{{ if or .Values.actors.admission.enabled .Values.actors.auditWebhook.enabled }}true{{ end }}
{{- end }}

{{/* A size such as 20Gi, in bytes. One with an unknown unit is 0. */}}
{{- define "decklog.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $size := kindIs "string" . | ternary . (toString (int64 .)) -}}
{{- $number := regexFind "^[0-9.]+(e[0-9]+)?" $size -}}
{{ mulf $number (get $units (trimPrefix $number $size)) | int64 }}
{{- end }}
