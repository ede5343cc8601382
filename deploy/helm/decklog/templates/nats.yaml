{{- define "decklog.nats.container" -}}
{{- $secret := include "decklog.credentialsSecret" . -}}
args: [--config, /etc/nats-config/nats.conf]
{{- /* NATS parses a variable's value as configuration, so each is handed over in quotes. */}}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - {name: SERVER_NAME, value: "'$(POD_NAME)'"}
  {{- range include "decklog.nats.passwords" . | fromJsonArray }}
  {{- $variable := include "decklog.nats.variable" . }}
  - name: RAW_{{ $variable }}
    valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}}
  - {name: {{ $variable }}, value: "'$(RAW_{{ $variable }})'"}
  {{- end }}
  {{- if gt (int .Values.nats.replicas) 1 }}
  {{- range until (int .Values.nats.replicas) }}
  - name: ROUTE_{{ . }}
    value: "'nats://route:$(RAW_PASSWORD_ROUTE)@{{ $.Values.name }}-nats-{{ . }}.{{ $.Values.name }}-nats-peers.{{ $.Release.Namespace }}.svc:6222'"
  {{- end }}
  {{- end }}
ports:
  - {name: client, containerPort: 4222}
  - {name: route, containerPort: 6222}
  - {name: monitor, containerPort: 8222}
{{- /* A server that has caught up with its peers passes this, so a rolling update waits for it. */}}
startupProbe:
  httpGet: {path: /healthz, port: monitor}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 360
readinessProbe:
  httpGet: {path: "/healthz?js-server-only=true", port: monitor}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
  periodSeconds: 30
  timeoutSeconds: 5
volumeMounts:
  - {name: config, mountPath: /etc/nats-config, readOnly: true}
  - {name: {{ include "decklog.nats.shape" . }}, mountPath: /data}
{{- end }}

{{- define "decklog.nats.ingress" -}}
- ports: [{port: 4222}]
  from:
    - podSelector:
        matchLabels: {decklog.io/nats-client: "true"}
      namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: {{ prepend .Values.readers .Release.Namespace | toJson }}}
    {{- with .Values.networkPolicy.natsClients }}{{ toYaml . | nindent 4 }}{{ end }}
- ports: [{port: 6222}]
  from:
    - podSelector:
        matchLabels: {{- include "decklog.selector" (list . "nats") | nindent 10 }}
{{- end }}

{{- $nats := .Values.nats -}}
{{- if not $nats.external.url -}}
{{- $id := list . "nats" -}}
{{- $shape := include "decklog.nats.shape" . -}}
{{- $volumes := list (dict "name" "config" "configMap" (dict "name" (print .Values.name "-" (include "decklog.nats.configName" .)))) -}}
{{- if not .Values.audit.enabled }}{{ $volumes = append $volumes (dict "name" $shape "emptyDir" dict) }}{{ end -}}
{{- $secrets := dict -}}
{{- with $nats.tls.serverSecret }}{{ $_ := set $secrets "tls" (dict "secretName" .) }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "decklog.metadata" $id | nindent 2 }}
spec:
  serviceName: {{ .Values.name }}-nats-peers
  replicas: {{ $nats.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "decklog.selector" $id | nindent 6 }}
  template:
    {{- include "decklog.pod" (dict "root" . "component" "nats" "settings" $nats "volumes" $volumes "secrets" $secrets
      "container" (include "decklog.nats.container" . | fromYaml)) | nindent 4 }}
  {{- if .Values.audit.enabled }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: {{ $shape }}}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nats.storage.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $nats.storage.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "decklog.metadata" $id | nindent 2 }}
spec:
  selector: {{- include "decklog.selector" $id | nindent 4 }}
  ports:
    - {name: client, port: 4222, targetPort: client, appProtocol: tcp}
---
apiVersion: v1
kind: Service
metadata: {{- include "decklog.metadata" (list . "nats-peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "decklog.selector" $id | nindent 4 }}
  ports:
    - {name: route, port: 6222, targetPort: route, appProtocol: tcp}
---
{{ include "decklog.budget" $id }}
{{- include "decklog.policy" (list . "nats" (include "decklog.nats.ingress" . | fromYamlArray)) }}
{{- end }}
