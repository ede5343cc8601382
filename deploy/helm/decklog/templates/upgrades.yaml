{{/*
Upgrades that would fail halfway, or stop NATS for good. Helm does not undo what it has applied, so they are
refused here, before anything changes. `helm template` and Argo CD cannot look at the cluster, and skip this.
*/}}

{{/* The passwords that a running NATS would lack after this upgrade, with commas between them. */}}
{{- define "decklog.nats.missingPasswords" -}}
{{- if and .Release.IsUpgrade (not .Values.nats.external.url) (lookup "apps/v1" "StatefulSet" .Release.Namespace (print .Values.name "-nats")) -}}
  {{- $present := (lookup "v1" "Secret" .Release.Namespace (include "decklog.credentialsSecret" .)).data | default dict -}}
  {{- $missing := list -}}
  {{- range include "decklog.nats.passwords" . | fromJsonArray -}}
    {{- if not (get $present .) }}{{ $missing = append $missing . }}{{ end -}}
  {{- end -}}
  {{- join ", " $missing -}}
{{- end -}}
{{- end -}}

{{/* Takes the root, a component and its storage values. Kubernetes lets nobody change a StatefulSet's claim template. */}}
{{- define "decklog.checkStorage" -}}
{{- $root := first . -}}
{{- $name := print $root.Values.name "-" (index . 1) -}}
{{- $storage := last . -}}
{{- $running := $root.Release.IsUpgrade | ternary (lookup "apps/v1" "StatefulSet" $root.Release.Namespace $name) dict -}}
{{- range ($running.spec).volumeClaimTemplates -}}
  {{- $size := .spec.resources.requests.storage -}}
  {{- $class := .spec.storageClassName | default "" -}}
  {{- if or (ne (include "decklog.bytes" $size) (include "decklog.bytes" $storage.size)) (ne $class ($storage.storageClassName | default "")) -}}
    {{- fail (printf "nothing was changed: StatefulSet %s has volumes of size %s and class %q, which an upgrade cannot change. Keep those values, or see \"Growing a volume\" in docs/operations.md" $name $size $class) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- $nats := .Values.nats -}}
{{- $namespace := .Release.Namespace -}}
{{- $name := print .Values.name "-nats" -}}
{{- $running := and .Release.IsUpgrade (not $nats.external.url) (lookup "apps/v1" "StatefulSet" $namespace $name) -}}
{{- if $running -}}
  {{- $claims := $running.spec.volumeClaimTemplates | default list -}}
  {{- $delete := printf "run `kubectl -n %s delete statefulset %s`, then upgrade again" $namespace $name -}}
  {{- if and .Values.audit.enabled (not $claims) -}}
    {{- fail (printf "nothing was changed: audit.enabled=true needs a volume, which cannot be added to a running NATS. It holds nothing that is not rebuilt, so %s" $delete) -}}
  {{- else if and $claims (not .Values.audit.enabled) -}}
    {{- fail (printf "nothing was changed: audit.enabled=false takes NATS's volume away, which an upgrade cannot do. The log stays on that volume if you %s" $delete) -}}
  {{- else if and $claims (ne (first $claims).metadata.name (include "decklog.nats.shape" .)) -}}
    {{- fail "nothing was changed: nats.replicas cannot be changed in place. Back up the log, uninstall, install with the new value and restore it" -}}
  {{- end -}}
  {{- include "decklog.checkStorage" (list . "nats" $nats.storage) -}}
  {{- with and .Values.credentials.existingSecret (include "decklog.nats.missingPasswords" .) -}}
    {{- fail (printf "nothing was changed: NATS could not start again, because Secret %s has no password for %s. Add that first" $.Values.credentials.existingSecret .) -}}
  {{- end -}}
  {{- with $nats.tls.serverSecret -}}
    {{- $entries := (lookup "v1" "Secret" $namespace .).data | default dict -}}
    {{- if ne (len (pick $entries "tls.crt" "tls.key" "ca.crt")) 3 -}}
      {{- fail (printf "nothing was changed: NATS could not start again without tls.crt, tls.key and ca.crt in Secret %s. Make that first" .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
