{{- define "decklog.setup.container" -}}
{{- $audit := .Values.audit -}}
args:
  - setup
  - --wait=3m
  - --replicas={{ .Values.nats.replicas }}
  {{- if not $audit.enabled }}
  - --no-log
  {{- else }}
  - --rollback-safe
  - {{ print "--retention=" $audit.retention | quote }}
  {{- if ne (toString $audit.maxBytes) "" }}
  - --max-bytes={{ include "decklog.bytes" $audit.maxBytes }}
  {{- else if not .Values.nats.external.url }}
  - --max-bytes={{ div (mul (include "decklog.bytes" .Values.nats.storage.size) 4) 5 }}
  {{- end }}
  {{- /* `true`, from an earlier chart's values, names no retention and so allows nothing. */}}
  {{- if not (has (toString $audit.shortenRetention) (list "" "true" "false" "<nil>")) }}
  - {{ print "--shorten-retention-from=" $audit.shortenRetention | quote }}
  {{- end }}
  {{- end }}
  {{- with .Values.nats.external.feedMaxBytes }}
  - --feed-max-bytes={{ include "decklog.bytes" . }}
  {{- end }}
{{- end -}}

{{ include "decklog.job" (list . "setup" (include "decklog.clientPod" (dict "root" . "component" "setup" "login" "admin"
  "settings" .Values.jobs "restartPolicy" "Never" "container" (include "decklog.setup.container" . | fromYaml)))) }}
