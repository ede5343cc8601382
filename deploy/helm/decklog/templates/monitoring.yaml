{{- $monitoring := .Values.monitoring -}}
{{- $id := list . "monitoring" -}}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "decklog.metadata" $id | nindent 2 }}
    {{- with $monitoring.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - {port: metrics, interval: 30s}
{{- end }}
{{- if $monitoring.alerts.enabled }}
{{- $wanted := dict "decklog-services" true "decklog-audit" .Values.audit.enabled "decklog-replication" .Values.replicator.enabled "decklog-forwarding" .Values.forwarders }}
{{- $_ := set $wanted "decklog-index" (include "decklog.runsIndex" .) }}
{{- $down := list `job=~"decklog-forward-.*"} == 0` }}
{{- range keys .Values.forwarders | sortAlpha }}
{{- $down = append $down (printf `absent(up{namespace="decklog", job="%s-forward-%s"})` $.Values.name .) }}
{{- end }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace (first $down) (join " or " $down) | replace `namespace="decklog"` (printf "namespace=%q" .Release.Namespace) | replace `job=~"decklog-` (printf `job=~"%s-` .Values.name) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "decklog.metadata" $id | nindent 2 }}
    {{- with $monitoring.alerts.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if get $wanted .name }}{{ toYaml (list .) | nindent 4 }}{{ end }}
    {{- end }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "decklog.metadata" (list . "dashboard") | nindent 2 }}
    {{- with $monitoring.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  decklog.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
