{{/* Values that the schema allows one by one, and that cannot work together. */}}
{{- $audit := .Values.audit -}}
{{- $actors := .Values.actors -}}
{{- $nats := .Values.nats -}}
{{- $replicator := .Values.replicator -}}

{{- if not (or $audit.enabled $replicator.enabled) -}}
  {{- fail "audit.enabled and replicator.enabled are both false, so there is nothing to run: turn one on" -}}
{{- end -}}

{{- if $replicator.enabled -}}
  {{- if eq (int .Values.collector.replicas) 0 -}}
    {{- fail "the replicator would have no feed, because collectors write it: set collector.replicas to 1 or more (audit.enabled=false leaves only the feed)" -}}
  {{- end -}}
  {{- if $audit.namespaces -}}
    {{- fail "the replicator would have no feed, because audit.namespaces leaves the collector without cluster-wide rights: set replicator.enabled=false, or use audit.namespaceSelector" -}}
  {{- end -}}
  {{- if and $replicator.autoscaling.enabled (gt (int $replicator.autoscaling.minReplicas) (int $replicator.autoscaling.maxReplicas)) -}}
    {{- fail "replicator.autoscaling.minReplicas is above maxReplicas: lower it" -}}
  {{- end -}}
{{- end -}}

{{- $owners := dict "sync-feed" "replicator.enabled" "log" "audit.enabled" "namespaces" "audit.namespaces" "cluster-name" "clusterName" "nats-url" "nats.external.url" -}}
{{- range concat .Values.collector.extraArgs $replicator.extraArgs -}}
  {{- $flag := splitList "=" . | first -}}
  {{- with and (hasPrefix "--" $flag) (get $owners (trimPrefix "--" $flag)) -}}
    {{- fail (printf "extraArgs has %s, which could leave the replicator without its feed or a service without its rights: set %s instead" $flag .) -}}
  {{- end -}}
{{- end -}}

{{- if not $audit.enabled -}}
  {{- range $name, $set := dict "forwarders" .Values.forwarders "readers" .Values.readers "ui.enabled" .Values.ui.enabled "actors" (include "decklog.servesActors" .)
    "index.enabled" (include "decklog.runsIndex" .) -}}
    {{- if $set }}{{ fail (printf "%s needs the audit log: set audit.enabled=true" $name) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if and $audit.namespaces (or $audit.allNamespaces $audit.namespaceSelector) -}}
  {{- fail "audit.namespaces records just those namespaces: unset it, or audit.allNamespaces and audit.namespaceSelector" -}}
{{- end -}}

{{- if and $actors.auditWebhook.enabled (not (or $actors.auditWebhook.tokenSecret $actors.auditWebhook.clientCASecret)) -}}
  {{- fail "anyone could write names into the log: set actors.auditWebhook.tokenSecret or actors.auditWebhook.clientCASecret" -}}
{{- end -}}
{{- if and $actors.tls.caBundle (not $actors.tls.existingSecret) -}}
  {{- fail "actors.tls.caBundle is for your own certificate: set actors.tls.existingSecret too" -}}
{{- end -}}

{{- if $nats.external.url -}}
  {{- if contains "@" $nats.external.url -}}
    {{- fail "nats.external.url holds a login, which would show in every pod's arguments: put it in nats.external.existingSecret" -}}
  {{- end -}}
  {{- if and (ne $nats.external.auth "none") (not $nats.external.existingSecret) -}}
    {{- fail "the outside NATS needs logins: set nats.external.existingSecret, or nats.external.auth=none" -}}
  {{- end -}}
  {{- if or .Values.readers $nats.tls.serverSecret -}}
    {{- fail "readers and nats.tls.serverSecret configure the bundled NATS: unset them, and set up the outside server as docs/security.md describes" -}}
  {{- end -}}
{{- else -}}
  {{- if not (has (int $nats.replicas) (list 1 3)) -}}
    {{- fail "the bundled NATS runs one server or three: set nats.replicas to 1 or 3" -}}
  {{- end -}}
  {{- if and (or $nats.tls.caSecret $nats.tls.clientSecret) (not $nats.tls.serverSecret) -}}
    {{- fail "the bundled NATS has no certificate: set nats.tls.serverSecret" -}}
  {{- end -}}
  {{- $limit := toString $audit.maxBytes -}}
  {{- if and $audit.enabled $limit -}}
    {{- $bytes := include "decklog.bytes" $audit.maxBytes | int64 -}}
    {{- if or (eq $bytes 0) (ge $bytes (include "decklog.bytes" $nats.storage.size | int64)) -}}
      {{- fail "the log could fill the volume and stop replication too: set audit.maxBytes to a size below nats.storage.size, or leave it empty" -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
