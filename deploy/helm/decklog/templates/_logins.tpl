{{/*
The NATS logins other than admin, system and route, as YAML: name -> permissions.
A reader's or forwarder's login also names its consumers. It has an underscore,
as no namespace can, so that the consumers of "team" are never those of "team-1".
*/}}
{{- define "decklog.logins" -}}
{{- $cluster := .Values.clusterName -}}
{{- $log := print "DECKLOG_LOG_" $cluster -}}
{{- $sync := print "DECKLOG_SYNC_" $cluster -}}
{{- $leases := print "DECKLOG_LEASES_" $cluster -}}
{{- $audit := .Values.audit.enabled -}}
{{- /* Where readers ask the collectors for fresh progress notes. */ -}}
{{- $progress := print "decklog.progress." $cluster -}}
{{- /* Where readers ask the index. The rest of the subject is a filter on the log, and the index takes it from nowhere else. */ -}}
{{- $index := print "decklog.index." $cluster -}}
{{- $scoped := dict -}}
{{- range .Values.readers }}{{ $_ := set $scoped (print . "_reader") . }}{{ end -}}
{{- range $name, $forwarder := .Values.forwarders }}{{ $_ := set $scoped (print $name "_forwarder") ($forwarder.namespace | default "") }}{{ end -}}
{{- $owners := keys $scoped | sortAlpha }}
collector:
  subscribe: {allow: [_INBOX_collector.>, decklog.checkup.{{ $cluster }}{{ if $audit }}, {{ $progress }}{{ end }}]}
  responses: true
  publish:
    allow:
      - $KV.{{ $leases }}.>
      - $JS.API.DIRECT.GET.KV_{{ $leases }}.>
      - $JS.FC.KV_{{ $leases }}.>
      - $JS.FC.*.*.KV_{{ $leases }}.>
      {{- include "decklog.rights.read" (print "KV_" $leases) | indent 6 }}
      {{- if $audit }}
      - decklog.log.{{ $cluster }}.>
      - decklog.checkup.{{ $cluster }}
      {{- include "decklog.rights.read" $log | indent 6 }}
      {{- else }}
      {{- /* Without a volume, a restart of NATS loses the streams long after the Job has run. */}}
      - $JS.API.INFO
      - $JS.API.STREAM.CREATE.{{ $sync }}
      - $JS.API.STREAM.CREATE.KV_{{ $leases }}
      {{- end }}
      {{- if .Values.replicator.enabled }}
      - decklog.sync.{{ $cluster }}.>
      - $JS.API.STREAM.MSG.DELETE.{{ $sync }}
      {{- include "decklog.rights.read" $sync | indent 6 }}
      {{- end }}
    deny: {{- include "decklog.rights.durables" (list $log $owners) | indent 6 }}

{{- if .Values.replicator.enabled }}
replicator:
  subscribe: {allow: [_INBOX_replicator.>, decklog.replicators.{{ $cluster }}]}
  responses: true
  publish:
    allow:
      {{- include "decklog.rights.read" $sync | indent 6 }}
      {{- include "decklog.rights.ack" (print $sync ".*") | indent 6 }}
      {{- if not $audit }}
      - $JS.API.STREAM.CREATE.{{ $sync }}
      {{- end }}
{{- end }}

{{- if $audit }}
auditor:
  subscribe: {allow: [_INBOX.>, decklog.live.{{ $cluster }}.>]}
  publish:
    allow:
      {{- include "decklog.rights.read" $log | indent 6 }}
      {{- include "decklog.rights.ack" (print $log ".*") | indent 6 }}
      - $JS.API.CONSUMER.LIST.{{ $log }}
      - $JS.API.STREAM.NAMES
      - decklog.checkup.{{ $cluster }}
      - decklog.replicators.{{ $cluster }}
      - $JS.API.CONSUMER.INFO.{{ $sync }}.replicator
      - $JS.API.INFO
      - {{ $progress }}
      - {{ $index }}.>
    deny: {{- include "decklog.rights.durables" (list $log $owners) | indent 6 }}
{{- end }}

{{- if .Values.ui.enabled }}
ui:
  subscribe: {allow: [_INBOX_ui.>]}
  publish:
    allow:
      {{- include "decklog.rights.read" $log | indent 6 }}
      - decklog.checkup.{{ $cluster }}
      - {{ $progress }}
      - {{ $index }}.>
    deny: {{- include "decklog.rights.durables" (list $log $owners) | indent 6 }}
{{- end }}

{{- if include "decklog.runsIndex" . }}
index:
  subscribe: {allow: [_INBOX_index.>, {{ $index }}.>]}
  publish:
    allow:
      {{- include "decklog.rights.read" $log | indent 6 }}
      {{- /* allow_responses would let it publish on any subject that an asker names for the reply. */}}
      - _INBOX.>
      {{- if .Values.ui.enabled }}
      - _INBOX_ui.>
      {{- end }}
      {{- range $owners }}
      - _INBOX_{{ . }}.>
      {{- end }}
    deny: {{- include "decklog.rights.durables" (list $log $owners) | indent 6 }}
{{- end }}

{{- range $login, $namespace := $scoped }}
{{- $filters := list ">" }}
{{- if $namespace }}
{{- $filters = list (print $namespace ".>") "_gap.>" "_heartbeat.>" "_source.>" (printf "_actor.%s.>" $namespace) (printf "_blob.%s.>" $namespace) }}
{{- $filters = concat $filters (list "_progress.>" "_cursor._all.>" "_kind._all.>" (print "_recording." $namespace)) }}
{{- $filters = concat $filters (list (printf "_cursor.%s.>" $namespace) (printf "_kind.%s.>" $namespace)) }}
{{- end }}
{{ $login }}:
  subscribe: {allow: [_INBOX_{{ $login }}.>]}
  publish:
    allow:
      {{- if hasSuffix "_reader" $login }}
      - {{ $progress }}
      {{- end }}
      {{- range $filters }}
      - {{ $index }}.{{ . }}
      {{- end }}
      {{- /* Stream info can list every subject, and so every object's name. */}}
      {{- if not $namespace }}
      - $JS.API.STREAM.INFO.{{ $log }}
      - $JS.API.STREAM.MSG.GET.{{ $log }}
      {{- end }}
      {{- range $suffix := list "" "-gaps" "-0" "-1" "-2" "-3" "-4" "-5" "-6" "-7" }}
      {{- $consumer := printf "%s.%s%s" $log $login $suffix }}
      {{- range $filters }}
      - $JS.API.CONSUMER.CREATE.{{ $consumer }}.decklog.log.{{ $cluster }}.{{ . }}
      {{- end }}
      {{- include "decklog.rights.consume" $consumer | indent 6 }}
      {{- if has $suffix (list "" "-gaps") }}{{ include "decklog.rights.ack" $consumer | indent 6 }}{{ end }}
      {{- end }}
{{- end }}
{{- end }}

{{/* Reading all of a stream, through consumers of any name. */}}
{{- define "decklog.rights.read" }}
- $JS.API.STREAM.INFO.{{ . }}
- $JS.API.STREAM.MSG.GET.{{ . }}
- $JS.API.CONSUMER.CREATE.{{ . }}.>
{{- include "decklog.rights.consume" (print . ".*") }}
{{- end }}

{{/* Takes STREAM.CONSUMER. */}}
{{- define "decklog.rights.consume" }}
- $JS.API.CONSUMER.INFO.{{ . }}
- $JS.API.CONSUMER.DELETE.{{ . }}
- $JS.API.CONSUMER.MSG.NEXT.{{ . }}
{{- end }}

{{/*
Takes STREAM.CONSUMER. Servers accept both forms of the subject, and an acknowledgement
can ask for the next message. The lengths keep each form from matching the other of another consumer.
*/}}
{{- define "decklog.rights.ack" }}
- $JS.ACK.{{ . }}.*.*.*.*.*
- $JS.ACK.*.*.{{ . }}.*.*.*.*.>
{{- end }}

{{/* Takes a stream and logins. Consumers have no owner, so others are kept from moving these logins' positions. */}}
{{- define "decklog.rights.durables" }}
{{- range $login := last . }}
{{- range $suffix := list "" "-gaps" }}
{{- $consumer := printf "%s.%s%s" (first $) $login $suffix }}
- $JS.API.CONSUMER.CREATE.{{ $consumer }}
- $JS.API.CONSUMER.CREATE.{{ $consumer }}.>
{{- include "decklog.rights.consume" $consumer }}
{{- include "decklog.rights.ack" $consumer }}
{{- end }}
{{- end }}
{{- end }}
