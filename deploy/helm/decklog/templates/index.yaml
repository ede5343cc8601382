{{/*
Whether the index runs. It needs a login of its own, so unless told, it runs only where the chart makes
every login. Otherwise an upgrade would leave NATS waiting for a password that nobody adds.
The values have no `index` at all after `helm upgrade --reuse-values` from a chart that had none.
*/}}
{{- define "decklog.runsIndex" -}}
{{- $nats := .Values.nats -}}
{{- $ownLogins := or .Values.credentials.existingSecret $nats.external.url (contains "{login}" $nats.tls.clientSecret) -}}
{{- with .Values.index -}}
{{- if kindIs "bool" .enabled | ternary .enabled (and $.Values.audit.enabled (not $ownLogins)) }}true{{ end -}}
{{- end -}}
{{- end }}

{{- if include "decklog.runsIndex" . -}}
{{- $index := .Values.index -}}
{{- $storage := required "the values lack the index's defaults: upgrade with --reset-then-reuse-values, not --reuse-values" $index.storage -}}
{{- $claim := dict "accessModes" (list "ReadWriteOnce") "resources" (dict "requests" (dict "storage" $storage.size)) -}}
{{- with $storage.storageClassName | default .Values.nats.storage.storageClassName }}{{ $_ := set $claim "storageClassName" . }}{{ end -}}
{{- $container := dict "args" (list "index" "--index-dir=/data") "volumeMounts" (list (dict "name" "data" "mountPath" "/data")) -}}
{{ include "decklog.service" (dict "root" . "component" "index" "settings" $index "container" $container "claim" $claim
  "port" "metrics" "clients" .Values.networkPolicy.metricsClients) }}
{{- end }}
