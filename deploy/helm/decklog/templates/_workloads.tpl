{{/*
A Deployment with its Service, disruption budget and network policy. It takes decklog.clientPod's dict, with:
  port        the name of port 8080
  clients     who may reach that port
  drains      true if it has callers, which go on arriving for a moment after its pod is told to stop
  ingress     further rules of the network policy
  autoscaled  true if an autoscaler owns the number of replicas
  single      true if two pods must never overlap
  scheme      of the probes
  claim       the spec of a volume named data for each pod, which makes it a StatefulSet. The volume goes when that does
*/}}
{{- define "decklog.service" -}}
{{- $id := list .root .component -}}
{{- $container := deepCopy .container -}}
{{- $_ := set $container "args" (append $container.args "--listen=:8080") -}}
{{- $_ := set $container "ports" (prepend ($container.ports | default list) (dict "name" .port "containerPort" 8080)) -}}
{{- if .drains }}{{ $_ := set $container "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" 5))) }}{{ end -}}
{{- $target := dict "port" .port "scheme" (.scheme | default "HTTP") -}}
{{- $_ := set $container "livenessProbe" (dict "httpGet" (merge (dict "path" "/healthz") $target) "timeoutSeconds" 5 "failureThreshold" 6) -}}
{{- $_ := set $container "readinessProbe" (dict "httpGet" (merge (dict "path" "/readyz") $target) "timeoutSeconds" 5 "periodSeconds" 5) -}}
{{- with .claim }}{{ include "decklog.checkStorage" (list $.root $.component (dict "size" .resources.requests.storage "storageClassName" .storageClassName)) }}{{ end -}}
apiVersion: apps/v1
kind: {{ empty .claim | ternary "Deployment" "StatefulSet" }}
metadata: {{- include "decklog.metadata" $id | nindent 2 }}
spec:
  {{- if not .autoscaled }}
  replicas: {{ .settings.replicas }}
  {{- end }}
  {{- if .claim }}
  serviceName: {{ .root.Values.name }}-{{ .component }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- toYaml .claim | nindent 8 }}
  {{- else }}
  strategy:
    {{- if .single }}
    type: Recreate
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  {{- end }}
  selector:
    matchLabels: {{- include "decklog.selector" $id | nindent 6 }}
  template: {{- include "decklog.clientPod" (merge (dict "container" $container "login" (.login | default .component)) (omit . "container")) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "decklog.metadata" $id | nindent 2 }}
spec:
  selector: {{- include "decklog.selector" $id | nindent 4 }}
  ports:
    - {name: {{ .port }}, port: 8080, targetPort: {{ .port }}}
---
{{ include "decklog.budget" $id }}
{{- $rule := dict "ports" (list (dict "port" 8080)) }}
{{- with .clients }}{{ $_ := set $rule "from" . }}{{ end }}
{{- include "decklog.policy" (list .root .component (prepend (.ingress | default list) $rule)) }}
{{- end }}

{{/* maxUnavailable, unlike minAvailable, lets a node with the only replica be drained. */}}
{{- define "decklog.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "decklog.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "decklog.selector" . | nindent 6 }}
{{- end }}

{{/* Takes the root, a component and its ingress rules. */}}
{{- define "decklog.policy" -}}
{{- if (first .).Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "decklog.metadata" (initial .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "decklog.selector" (initial .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress: {{- toYaml (last .) | nindent 4 }}
{{- end }}
{{- end }}

{{/*
Takes the root, a component and its pod template. A Job cannot be changed, so its
name follows its content. It is no hook: pods wait for what it makes, and
`helm install --wait` runs post-install hooks only after they are ready.
*/}}
{{- define "decklog.job" -}}
{{- $root := first . -}}
{{- $spec := include "decklog.job.spec" (last .) -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $root.Values.name }}-{{ index . 1 }}-{{ sha256sum $spec | trunc 8 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "decklog.labels" (initial .) | nindent 4 }}
  {{- with include "decklog.order" (initial .) | fromYaml }}
  {{- /* A hook's Job comes after its account and Role. */}}
  {{- if hasKey .annotations "helm.sh/hook" }}{{ $_ := set .annotations "helm.sh/hook-weight" "1" }}{{ end }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
spec: {{- $spec | nindent 2 }}
{{- end }}

{{- define "decklog.job.spec" -}}
backoffLimit: 6
{{- /* Status 2 means wrong arguments, which no second try cures. */}}
podFailurePolicy:
  rules:
    - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
template: {{- . | nindent 2 }}
{{- end }}

{{- define "decklog.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "decklog.metadata" . | nindent 2 }}
{{- end }}

{{/* Takes the root, a component, a namespace (empty for the whole cluster) and the rules for its ServiceAccount there. */}}
{{- define "decklog.grant" -}}
{{- $id := slice . 0 2 -}}
{{- $root := first . -}}
{{- $namespace := index . 2 -}}
{{- $role := empty $namespace | ternary "ClusterRole" "Role" -}}
{{- range $kind := list $role (print $role "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "decklog.sharedName" $id }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "decklog.labels" $id | nindent 4 }}
  {{- with include "decklog.order" $id }}{{ trim . | nindent 2 }}{{ end }}
{{- if eq $kind $role }}
rules: {{- last $ | trim | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ include "decklog.sharedName" $id }}}
subjects:
  - {kind: ServiceAccount, name: {{ $root.Values.name }}-{{ last $id }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
