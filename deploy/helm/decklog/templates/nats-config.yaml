{{/* Names the volume. A lone server's files mean nothing to a cluster, and the other way round, so the two shapes never meet. */}}
{{- define "decklog.nats.shape" -}}
{{ gt (int .Values.nats.replicas) 1 | ternary "clustered" "single" }}
{{- end }}

{{/* The entries of the credentials Secret that hold passwords, as JSON. */}}
{{- define "decklog.nats.passwords" -}}
{{ concat (list "admin" "system" "route") (include "decklog.logins" . | fromYaml | keys | sortAlpha) | toJson }}
{{- end }}

{{/*
The ConfigMap's name follows its content. If the StatefulSet's change is refused, its
pods keep the configuration that goes with their passwords and volumes.
*/}}
{{- define "decklog.nats.configName" -}}
nats-{{ include "decklog.nats.config" . | sha256sum | trunc 8 }}
{{- end }}

{{- define "decklog.nats.variable" -}}
PASSWORD_{{ upper . | replace "-" "_" }}
{{- end }}

{{- define "decklog.nats.tls" -}}
cert_file: "/etc/decklog/tls/tls.crt", key_file: "/etc/decklog/tls/tls.key", ca_file: "/etc/decklog/tls/ca.crt"
{{- end }}

{{- define "decklog.nats.users" }}
  {{- range $login, $rights := . }}
  {
    user: {{ quote $login }}
    password: ${{ include "decklog.nats.variable" $login }}
    permissions {
      {{- range $verb := list "publish" "subscribe" }}
      {{ $verb }} {
        {{- range $effect, $subjects := get $rights $verb }}
        {{- if $subjects }}
        {{ $effect }}: [
          {{- range $subjects }}
          {{ quote . }}
          {{- end }}
        ]
        {{- end }}
        {{- end }}
      }
      {{- end }}
      {{- if $rights.responses }}
      allow_responses: true
      {{- end }}
    }
  }
  {{- end }}
{{- end }}

{{- define "decklog.nats.config" -}}
{{- $nats := .Values.nats -}}
server_name: $SERVER_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
# Any object that etcd stores by default fits in one message.
max_payload: 4MB
jetstream {
  store_dir: "/data"
  max_memory_store: 0
  max_file_store: {{ include "decklog.bytes" $nats.storage.size }}
  sync_interval: {{ quote $nats.syncInterval }}
}
{{- if $nats.tls.serverSecret }}
tls { {{ include "decklog.nats.tls" . }}, verify: {{ not (empty $nats.tls.clientSecret) }} }
{{- end }}
{{- if gt (int $nats.replicas) 1 }}
cluster {
  name: decklog
  listen: "0.0.0.0:6222"
  no_advertise: true
  authorization {user: route, password: $PASSWORD_ROUTE}
  routes: [
    {{- range until (int $nats.replicas) }}
    $ROUTE_{{ . }}
    {{- end }}
  ]
  {{- if $nats.tls.serverSecret }}
  tls { {{ include "decklog.nats.tls" . }} }
  {{- end }}
}
{{- end }}
system_account: SYSTEM
accounts {
  SYSTEM { users: [{user: system, password: $PASSWORD_SYSTEM}] }
  {{- $logins := include "decklog.logins" . | fromYaml }}
  DECKLOG {
    jetstream: enabled
    exports: [
      {service: "$JS.API.>", response_type: stream}
      {service: "$JS.ACK.>"}
      {service: "decklog.progress.*"}
      {service: "decklog.checkup.*", response_type: stream}
      {stream: "decklog.live.>"}
    ]
    imports: [{service: {account: READERS, subject: "decklog.replicators.*"}}]
    users: [
      {user: admin, password: $PASSWORD_ADMIN}
      {{- include "decklog.nats.users" (pick $logins "collector") | trimPrefix "\n" | nindent 4 }}
    ]
  }
  # NATS does not check a request's reply subject against permissions. In the
  # streams' own account, any reader could have an answer stored in the log.
  READERS {
    exports: [{service: "decklog.replicators.*", response_type: stream}]
    imports: [
      {service: {account: DECKLOG, subject: "$JS.API.>"}}
      {service: {account: DECKLOG, subject: "$JS.ACK.>"}}
      {service: {account: DECKLOG, subject: "decklog.progress.*"}}
      {service: {account: DECKLOG, subject: "decklog.checkup.*"}}
      {stream: {account: DECKLOG, subject: "decklog.live.>"}}
    ]
    users: [
      {{- include "decklog.nats.users" (omit $logins "collector") | trimPrefix "\n" | nindent 4 }}
    ]
  }
}
{{- end }}

{{- if not .Values.nats.external.url -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "decklog.metadata" (list . (include "decklog.nats.configName" .)) | nindent 2 }}
data:
  nats.conf: | {{- include "decklog.nats.config" . | nindent 4 }}
{{- end }}
