{{/* The logins that commands on a laptop take, each with its Secret and the Role that grants it. */}}
{{- define "decklog.reading.logins" -}}
{{- if and .Values.audit.enabled (not .Values.nats.external.url) }}
- {user: auditor, secret: {{ .Values.name }}-login, role: reading}
{{- range .Values.readers }}
- {user: {{ . }}_reader, secret: {{ $.Values.name }}-login-{{ . }}, role: reading-{{ . }}}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.audit.enabled }}
{{- $nats := .Values.nats }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "decklog.metadata" (list . "reading") | nindent 2 }}
data:
  installation.json: {{ dict "name" .Values.name "clusterName" .Values.clusterName "externalURL" $nats.external.url
    "servers" (int $nats.replicas) "tls" (not (empty $nats.tls.serverSecret)) "readers" .Values.readers
    "credentials" (include "decklog.credentialsSecret" .) | toJson | squote }}
{{- $pods := list }}
{{- range until (int $nats.replicas) }}{{ $pods = append $pods (printf "%s-nats-%d" $.Values.name .) }}{{ end }}
{{- range include "decklog.reading.logins" . | fromYamlArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Values.name }}-{{ .role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "decklog.labels" (list $ "reading") | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $.Values.name }}-reading], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .secret }}], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: {{ toJson $pods }}, verbs: [get, create]}
{{- end }}
{{- end }}
