{{- define "decklog.rules.secret" }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}

{{- define "decklog.rules.webhook" }}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [{{ quote . }}], verbs: [patch]}
{{- end }}

{{/* Takes the root, a component, a Secret's name and the flags that say what it holds. */}}
{{- define "decklog.maker" -}}
{{- $root := first . -}}
{{- $component := index . 1 -}}
{{- $args := concat (list "credentials" (index . 2) (print "--namespace=" $root.Release.Namespace) "--wait=2m") (last .) }}
{{- $secrets := list (index . 2) }}
{{- if eq $component "credentials" }}
{{- range include "decklog.reading.logins" $root | fromYamlArray }}
{{- $args = append $args (printf "--share=%s=%s" .user .secret) }}
{{- $secrets = append $secrets .secret }}
{{- end }}
{{- end }}
---
{{ include "decklog.account" (list $root $component) }}
{{- include "decklog.grant" (list $root $component $root.Release.Namespace (include "decklog.rules.secret" $secrets)) }}
---
{{ include "decklog.job" (list $root $component (include "decklog.pod" (dict "root" $root "component" $component
  "settings" $root.Values.jobs "account" true "restartPolicy" "Never" "container" (dict "args" $args)))) }}
{{- end }}

{{- if not .Values.credentials.existingSecret }}
{{- $flags := list "--key" }}
{{- if not .Values.nats.external.url }}
{{- $flags = append $flags (print "--passwords=" (include "decklog.nats.passwords" . | fromJsonArray | join ",")) }}
{{- end }}
{{- include "decklog.maker" (list . "credentials" (include "decklog.credentialsSecret" .) $flags) }}
{{- /* An upgrade that adds a login restarts NATS, which cannot start without the password. So a hook makes it first. */}}
{{- if include "decklog.nats.missingPasswords" . }}
{{- include "decklog.maker" (list . "passwords" (include "decklog.credentialsSecret" .) $flags) }}
{{- end }}
{{- end }}

{{- $actors := .Values.actors }}
{{- if and (include "decklog.servesActors" .) (not $actors.tls.existingSecret) }}
{{- $hosts := concat (list (printf "%s-actors.%s.svc" .Values.name .Release.Namespace) $actors.service.clusterIP) $actors.tls.extraHosts }}
{{- $flags := list (print "--tls-hosts=" (compact $hosts | join ",")) }}
{{- if $actors.admission.enabled }}
{{- $webhook := include "decklog.sharedName" (list . "actors") }}
{{- $flags = append $flags (print "--webhook=" $webhook) }}
{{- include "decklog.grant" (list . "certificate" "" (include "decklog.rules.webhook" $webhook)) }}
{{- end }}
{{- include "decklog.maker" (list . "certificate" (include "decklog.certificateSecret" .) $flags) }}
{{- end }}
