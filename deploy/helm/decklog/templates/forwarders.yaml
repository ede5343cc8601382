{{- range $name, $forwarder := .Values.forwarders }}
{{- $scope := empty $forwarder.namespace | ternary "--all-namespaces" (print "--namespace=" $forwarder.namespace) }}
{{- $login := print $name "_forwarder" }}
{{- $secrets := dict }}
{{- with $forwarder.secret }}{{ $_ := set $secrets "receiver" (dict "secretName" .) }}{{ end }}
{{- $settings := merge (dict "replicas" 1) $forwarder }}
{{- $_ := set $settings "resources" ($forwarder.resources | default (dict "requests" (dict "cpu" "50m" "memory" "64Mi") "limits" (dict "memory" "256Mi"))) }}
---
{{ include "decklog.service" (dict "root" $ "component" (print "forward-" $name) "settings" $settings "single" true "login" $login
  "container" (dict "args" (list "forward" (print "--name=" $login) (print "--consumer-name=" $login) (print "--to=" $forwarder.to) $scope)) "secrets" $secrets
  "port" "metrics" "clients" $.Values.networkPolicy.metricsClients) }}
{{- end }}
