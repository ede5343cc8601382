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

{{/* A size such as 20Gi, in bytes. */}}
{{- define "decklog.bytes" -}}
{{- $units := dict "" 1 "M" 1000000 "G" 1000000000 "T" 1000000000000 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $size := kindIs "string" . | ternary . (toString (int64 .)) -}}
{{ mulf (regexFind "^[0-9.]+" $size) (get $units (regexFind "[MGT]i?" $size)) | int64 }}
{{- end }}
