{{/*
A pod template. It takes a dict:
  root, component  the context, and the name of the part
  settings         that part's values
  container        the container's fields, less those set here
  secrets          folder under /etc/decklog -> a Secret volume source
  volumes          any other volumes
  account          true if it has a ServiceAccount of its own, and so a token
  labels, annotations, restartPolicy
*/}}
{{- define "decklog.pod" -}}
{{- $values := .root.Values -}}
{{- $container := deepCopy .container -}}
{{- $mounts := $container.volumeMounts | default list -}}
{{- $volumes := .volumes | default list -}}
{{- range $name, $source := .secrets -}}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" (printf "/etc/decklog/%s" $name) "readOnly" true) -}}
  {{- $volumes = append $volumes (dict "name" $name "secret" (merge (dict "defaultMode" 288) $source)) -}}
{{- end -}}
{{- with $mounts }}{{ $_ := set $container "volumeMounts" . }}{{ end -}}
{{- $env := concat ($container.env | default list) (.settings.extraEnv | default list) -}}
{{- /* The rest of the limit is for what Go does not count, such as the program itself, and for bursts. */ -}}
{{- $memory := div (mul (include "decklog.bytes" (((.settings.resources).limits).memory | default 0)) 4) 5 -}}
{{- range $env }}{{ if eq .name "GOMEMLIMIT" }}{{ $memory = 0 }}{{ end }}{{ end -}}
{{- with $memory }}{{ $env = prepend $env (dict "name" "GOMEMLIMIT" "value" (toString .)) }}{{ end -}}
{{- $_ := set $container "env" $env -}}
metadata:
  labels:
    {{- include "decklog.labels" (list .root .component) | nindent 4 }}
    {{- with merge (dict) (.labels | default dict) (.settings.podLabels | default dict) }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with merge (dict) (.annotations | default dict) (.settings.podAnnotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if .account }}
  serviceAccountName: {{ $values.name }}-{{ .component }}
  {{- end }}
  automountServiceAccountToken: {{ .account | default false }}
  {{- /* Service links are variables named DECKLOG_*, which would read as flags. */}}
  enableServiceLinks: false
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with $values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with pick .settings "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- if .restartPolicy }}
  restartPolicy: {{ .restartPolicy }}
  {{- else if not (hasKey .settings "topologySpreadConstraints") }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "decklog.selector" (list $.root $.component) | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: {{ .component }}
      {{- $image := .settings.image | default $values.image }}
      image: {{ include "decklog.image" (list .root $image) | quote }}
      imagePullPolicy: {{ $image.pullPolicy }}
      {{- toYaml $container | nindent 6 }}
      resources: {{- toYaml .settings.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  {{- with $volumes }}
  volumes: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The pod of a decklog command that logs in to NATS. It takes decklog.pod's dict, with `login` added. */}}
{{- define "decklog.clientPod" -}}
{{- $values := .root.Values -}}
{{- $nats := $values.nats -}}
{{- $user := .login -}}
{{- $auth := "password" -}}
{{- $secret := include "decklog.credentialsSecret" .root -}}
{{- $url := printf "%s://%s-nats.%s.svc:4222" (empty $nats.tls.serverSecret | ternary "nats" "tls") $values.name .root.Release.Namespace -}}
{{- if $nats.external.url -}}
  {{- $user = print $nats.external.userPrefix .login -}}
  {{- $auth = $nats.external.auth -}}
  {{- $secret = $nats.external.existingSecret -}}
  {{- $url = $nats.external.url -}}
{{- end -}}
{{- $args := concat .container.args (list (print "--cluster-name=" $values.clusterName) (print "--log-level=" $values.logLevel)
  (print "--nats-url=" $url) (print "--nats-inbox-prefix=_INBOX_" $user)) -}}
{{- with and $nats.external.url $nats.external.jsDomain }}{{ $args = append $args (print "--nats-js-domain=" .) }}{{ end -}}
{{- $env := .container.env | default list -}}
{{- $secrets := deepCopy (.secrets | default dict) -}}
{{- if eq $auth "password" -}}
  {{- $args = append $args (print "--nats-user=" $user) -}}
  {{- $env = append $env (dict "name" "DECKLOG_NATS_PASSWORD" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" .login))) -}}
{{- else if ne $auth "none" -}}
  {{- $args = append $args (printf "--nats-%s=/etc/decklog/nats-login/%s" $auth $auth) -}}
  {{- $_ := set $secrets "nats-login" (dict "secretName" $secret "items" (list (dict "key" .login "path" $auth))) -}}
{{- end -}}
{{- with $nats.tls.caSecret | default $nats.tls.serverSecret -}}
  {{- $args = append $args "--nats-tlsca=/etc/decklog/nats-ca/ca.crt" -}}
  {{- $_ := set $secrets "nats-ca" (include "decklog.entry" (list . "ca.crt") | fromYaml) -}}
{{- end -}}
{{- with $nats.tls.clientSecret -}}
  {{- $args = concat $args (list "--nats-tlscert=/etc/decklog/nats-client/tls.crt" "--nats-tlskey=/etc/decklog/nats-client/tls.key") -}}
  {{- $_ := set $secrets "nats-client" (dict "secretName" (replace "{login}" (replace "_" "-" $.login) .)) -}}
{{- end -}}
{{- $container := merge (dict "args" (concat $args (.settings.extraArgs | default list)) "env" $env) .container -}}
{{- include "decklog.pod" (merge (dict "container" $container "secrets" $secrets "labels" (dict "decklog.io/nats-client" "true")) (omit . "container" "secrets")) -}}
{{- end }}

{{/* A volume source that shows one entry of a Secret and hides the rest. */}}
{{- define "decklog.entry" -}}
secretName: {{ first . | quote }}
items: [{key: {{ last . }}, path: {{ last . }}}]
{{- end }}
