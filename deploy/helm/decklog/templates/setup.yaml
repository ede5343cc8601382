{{- define "decklog.setup.container" -}}
{{- $audit := .Values.audit -}}
args:
  - setup
  - --wait=3m
  - --replicas={{ .Values.nats.replicas }}
  {{- if not $audit.enabled }}
  - --no-log
  {{- else }}
  - {{ print "--retention=" $audit.retention | quote }}
  {{- if ne (toString $audit.maxBytes) "" }}
  - --max-bytes={{ include "decklog.bytes" $audit.maxBytes }}
  {{- else if not .Values.nats.external.url }}
  - --max-bytes={{ div (mul (include "decklog.bytes" .Values.nats.storage.size) 4) 5 }}
  {{- end }}
  {{- if $audit.shortenRetention }}
  - --shorten-retention
  {{- end }}
  {{- end }}
{{- end -}}

{{ include "decklog.job" (list . "setup" (include "decklog.clientPod" (dict "root" . "component" "setup" "login" "admin"
  "settings" .Values.jobs "restartPolicy" "Never" "container" (include "decklog.setup.container" . | fromYaml)))) }}
