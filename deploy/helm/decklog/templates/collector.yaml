{{- define "decklog.collector.container" -}}
{{- $audit := .Values.audit -}}
{{- $actors := .Values.actors -}}
{{- $admissionPort := $actors.admission.port | default 10250 | int -}}
args:
  - collector
  - --log={{ $audit.enabled }}
  - --sync-feed={{ .Values.replicator.enabled }}
  - --key-file=/etc/decklog/key/decklog.key
  {{- range $flag, $on := dict "all-namespaces" $audit.allNamespaces "events" $audit.events "keep-heartbeats" $audit.keepHeartbeats "keep-managed-fields" $audit.keepManagedFields }}
  {{- if $on }}
  - --{{ $flag }}
  {{- end }}
  {{- end }}
  {{- range $flag, $items := dict "namespace-selector" (compact (list $audit.namespaceSelector)) "namespaces" $audit.namespaces "include" $audit.include "exclude" $audit.exclude "cluster-scoped" $audit.clusterScoped "redact" $audit.redact "harmless-annotations" $audit.harmlessAnnotations }}
  {{- range $items }}
  - {{ printf "--%s=%s" $flag . | quote }}
  {{- end }}
  {{- end }}
  {{- if eq (toString $audit.heal) "false" }}
  - --heal=false
  {{- end }}
  {{- with $audit.healRate }}
  - --heal-rate={{ int . }}
  {{- end }}
  {{- if $actors.admission.enabled }}
  - --admission-listen=:{{ $admissionPort }}
  - --admission-tls-cert=/etc/decklog/actors-tls/tls.crt
  - --admission-tls-key=/etc/decklog/actors-tls/tls.key
  {{- if $actors.admission.clientCASecret }}
  - --admission-client-ca=/etc/decklog/admission-ca/ca.crt
  {{- end }}
  {{- end }}
  {{- if $actors.auditWebhook.enabled }}
  - --audit-listen=:9443
  - --audit-tls-cert=/etc/decklog/actors-tls/tls.crt
  - --audit-tls-key=/etc/decklog/actors-tls/tls.key
  {{- if $actors.auditWebhook.clientCASecret }}
  - --audit-client-ca=/etc/decklog/audit-ca/ca.crt
  {{- end }}
  {{- if $actors.auditWebhook.tokenSecret }}
  - --audit-token-file=/etc/decklog/audit-token/token
  {{- end }}
  {{- end }}
ports:
  {{- if $actors.admission.enabled }}
  - {name: admission, containerPort: {{ $admissionPort }}}
  {{- end }}
  {{- if $actors.auditWebhook.enabled }}
  - {name: audit, containerPort: 9443}
  {{- end }}
{{- end }}

{{- define "decklog.collector.secrets" -}}
{{- $actors := .Values.actors -}}
key: {{- include "decklog.entry" (list (include "decklog.credentialsSecret" .) "decklog.key") | nindent 2 }}
{{- if include "decklog.servesActors" . }}
actors-tls: {secretName: {{ include "decklog.certificateSecret" . | quote }}}
{{- end }}
{{- with and $actors.admission.enabled $actors.admission.clientCASecret }}
admission-ca: {{- include "decklog.entry" (list . "ca.crt") | nindent 2 }}
{{- end }}
{{- with and $actors.auditWebhook.enabled $actors.auditWebhook.clientCASecret }}
audit-ca: {{- include "decklog.entry" (list . "ca.crt") | nindent 2 }}
{{- end }}
{{- with and $actors.auditWebhook.enabled $actors.auditWebhook.tokenSecret }}
audit-token: {{- include "decklog.entry" (list . "token") | nindent 2 }}
{{- end }}
{{- end }}

{{- $container := include "decklog.collector.container" . | fromYaml -}}
{{- $ingress := list -}}
{{- range $container.ports -}}
  {{- $rule := dict "ports" (list (dict "port" .containerPort)) -}}
  {{- range $.Values.actors.apiServerCIDRs -}}
    {{- $_ := set $rule "from" (append ($rule.from | default list) (dict "ipBlock" (dict "cidr" .))) -}}
  {{- end -}}
  {{- $ingress = append $ingress $rule -}}
{{- end -}}
{{ include "decklog.service" (dict "root" . "component" "collector" "settings" .Values.collector "account" true
  "drains" (include "decklog.servesActors" .)
  "container" $container "secrets" (include "decklog.collector.secrets" . | fromYaml)
  "port" "metrics" "clients" .Values.networkPolicy.metricsClients "ingress" $ingress) }}
