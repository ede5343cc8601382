{{- define "decklog.replicator.container" -}}
args:
  - replicator
  - --deletion-policy={{ .deletionPolicy }}
  {{- with .sourceNamespaces }}
  - {{ print "--source-namespaces=" (join "," .) | quote }}
  {{- end }}
  {{- if .requireConsent }}
  - --require-consent
  {{- end }}
  {{- if kindIs "slice" .protectedNamespaces }}
  - {{ print "--protected-namespaces=" (join "," .protectedNamespaces) | quote }}
  {{- end }}
  {{- with .dialects }}
  - --dialects={{ join "," . }}
  {{- end }}
  {{- with .kubed.clusterName }}
  - {{ print "--kubed-cluster-name=" . | quote }}
  {{- end }}
  {{- if .kubed.kubeconfigSecret }}
  - --kubeconfig-file=/etc/decklog/contexts/kubeconfig
  {{- end }}
env:
  - name: POD_NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- end }}

{{- $replicator := .Values.replicator -}}
{{- if $replicator.enabled -}}
{{- $secrets := dict -}}
{{- with $replicator.kubed.kubeconfigSecret }}{{ $_ := set $secrets "contexts" (dict "secretName" .) }}{{ end -}}
{{ include "decklog.service" (dict "root" . "component" "replicator" "settings" $replicator "account" true
  "container" (include "decklog.replicator.container" $replicator | fromYaml) "secrets" $secrets
  "port" "metrics" "clients" .Values.networkPolicy.metricsClients "autoscaled" $replicator.autoscaling.enabled) }}
{{- if $replicator.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "decklog.metadata" (list . "replicator") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Values.name }}-replicator}
  minReplicas: {{ $replicator.autoscaling.minReplicas }}
  maxReplicas: {{ $replicator.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $replicator.autoscaling.targetCPUUtilizationPercentage }}}
{{- end }}
{{- end }}
