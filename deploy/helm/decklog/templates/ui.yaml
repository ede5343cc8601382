{{- $ui := .Values.ui -}}
{{- if $ui.enabled -}}
{{- $args := list "ui" "--require-token" -}}
{{- $secrets := dict -}}
{{- with $ui.tokenAudiences }}{{ $args = append $args (print "--token-audiences=" (join "," .)) }}{{ end -}}
{{- with $ui.tlsSecret -}}
  {{- $args = concat $args (list "--tls-cert-file=/etc/decklog/tls/tls.crt" "--tls-key-file=/etc/decklog/tls/tls.key") -}}
  {{- $_ := set $secrets "tls" (dict "secretName" .) -}}
{{- end -}}
{{ include "decklog.service" (dict "root" . "component" "ui" "settings" $ui "account" true "drains" true
  "container" (dict "args" $args) "secrets" $secrets
  "port" "web" "scheme" (empty $ui.tlsSecret | ternary "HTTP" "HTTPS") "clients" .Values.networkPolicy.uiClients) }}
{{- end }}
