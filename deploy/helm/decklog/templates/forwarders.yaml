{{- range $name, $forwarder := .Values.forwarders }}
{{- $component := print "forward-" $name }}
{{- $login := print $name "_forwarder" }}
{{- $args := list "forward" (print "--name=" $login) (print "--consumer-name=" $login) }}
{{- $env := list }}
{{- if $forwarder.to }}
  {{- $args = append $args (print "--to=" $forwarder.to) }}
{{- else }}
  {{- $secret := required (printf "forwarders.%s needs `to`, or a `secret` whose entry `url` has the address" $name) $forwarder.secret }}
  {{- $env = list (dict "name" "DECKLOG_TO" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "url"))) }}
{{- end }}
{{- $args = append $args (empty $forwarder.namespace | ternary "--all-namespaces" (print "--namespace=" $forwarder.namespace)) }}
{{- with $forwarder.types }}{{ $args = append $args . }}{{ end }}
{{- range $flag, $value := pick $forwarder "template" "batch" "parallel" }}{{ $args = append $args (printf "--%s=%v" $flag $value) }}{{ end }}
{{- $secrets := dict }}
{{- with $forwarder.secret }}{{ $_ := set $secrets "receiver" (dict "secretName" .) }}{{ end }}
{{- $settings := merge (dict "replicas" 1) $forwarder }}
{{- $requests := dict "cpu" "50m" "memory" "64Mi" }}
{{- $_ := set $settings "resources" ($forwarder.resources | default (dict "requests" $requests "limits" (dict "memory" "256Mi"))) }}
{{- $container := dict "args" $args "env" $env }}
{{- $service := dict "root" $ "component" $component "settings" $settings "single" true "login" $login "container" $container
  "secrets" $secrets "port" "metrics" "clients" $.Values.networkPolicy.metricsClients }}
{{- with $forwarder.templateText }}
{{- if $forwarder.template }}{{ fail (printf "forwarders.%s has both template and templateText; keep one" $name) }}{{ end }}
{{- $_ := set $container "args" (append $args "--template=/etc/decklog/template/body") }}
{{- $_ := set $container "volumeMounts" (list (dict "name" "template" "mountPath" "/etc/decklog/template" "readOnly" true)) }}
{{- $_ := set $service "volumes" (list (dict "name" "template" "configMap" (dict "name" (print $.Values.name "-" $component)))) }}
{{- /* A template is read at start, so a new one needs a new pod. */}}
{{- $_ := set $service "annotations" (dict "checksum/template" (sha256sum .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "decklog.metadata" (list $ $component) | nindent 2 }}
data:
  body: {{ toJson . }}
{{- end }}
---
{{ include "decklog.service" $service }}
{{- end }}
