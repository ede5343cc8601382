{{/*
GKE Autopilot refuses a rule that could match nodes, volumes, certificate requests or token reviews, and
so any `*` for the group or the core group's resources. This names the groups that the cluster has now.
*/}}
{{- define "decklog.admission.rules" -}}
{{- $core := list "configmaps" "endpoints" "events" "limitranges" "podtemplates" "secrets" "serviceaccounts" -}}
{{- range list "persistentvolumeclaims" "pods" "replicationcontrollers" "resourcequotas" "services" -}}
  {{- $core = concat $core (list . (print . "/*")) -}}
{{- end -}}
{{- $groups := dict "decklog.io" true -}}
{{- range .Capabilities.APIVersions -}}
  {{- $group := splitList "/" . | first -}}
  {{- if not (has $group (list "v1" "authentication.k8s.io" "authorization.k8s.io" "certificates.k8s.io")) -}}
    {{- $_ := set $groups $group true -}}
  {{- end -}}
{{- end -}}
{{- range .Values.audit.clusterScoped -}}
  {{- if regexMatch "(?i)(^|,) *(\\*|no|nodes?) *(,|$)" . }}{{ $core = append $core "nodes" }}{{ end -}}
  {{- if regexMatch "(?i)(^|,) *(\\*|pv|persistentvolumes?) *(,|$)" . }}{{ $core = concat $core (list "persistentvolumes" "persistentvolumes/*") }}{{ end -}}
{{- end -}}
- {apiGroups: [""], resources: {{ uniq $core | toJson }}}
- {apiGroups: {{ keys $groups | sortAlpha | toJson }}, resources: ["*/*"]}
{{- end -}}

{{- $actors := .Values.actors -}}
{{- if include "decklog.servesActors" . -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "decklog.metadata" (list . "actors") | nindent 2 }}
  {{- with $actors.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $actors.service.type }}
  {{- with $actors.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "decklog.selector" (list . "collector") | nindent 4 }}
  ports:
    {{- if $actors.admission.enabled }}
    - {name: admission, port: 443, targetPort: admission}
    {{- end }}
    {{- if $actors.auditWebhook.enabled }}
    - {name: audit, port: 9443, targetPort: audit}
    {{- end }}
{{- end }}
{{- if $actors.admission.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "decklog.sharedName" (list . "actors") }}
  labels: {{- include "decklog.labels" (list . "actors") | nindent 4 }}
  {{- /* Otherwise AKS takes over the namespace selector, and the next upgrade conflicts with it. */}}
  annotations: {{- merge (dict) ($actors.tls.webhookAnnotations | default dict) (dict "admissions.enforcer/disabled" "true") | toYaml | nindent 4 }}
webhooks:
  - name: actors.decklog.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    matchPolicy: Equivalent
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ $actors.admission.timeoutSeconds | default 2 }}
    clientConfig:
      service: {name: {{ .Values.name }}-actors, namespace: {{ .Release.Namespace | quote }}, path: /admission, port: 443}
      {{- with $actors.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- $selector := $actors.admission.namespaceSelector | default dict }}
    {{- $skipped := $actors.admission.excludeNamespaces }}
    {{- if not (kindIs "slice" $skipped) }}{{ $skipped = has "kube-system" .Values.audit.namespaces | ternary list (list "kube-system") }}{{ end }}
    namespaceSelector:
      {{- with $selector.matchLabels }}
      matchLabels: {{ toJson . }}
      {{- end }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ concat (list .Release.Namespace "kube-node-lease") $skipped | toJson }}}
        {{- with .Values.audit.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- range $selector.matchExpressions }}
        - {{ toJson . }}
        {{- end }}
    matchConditions:
      {{- /* A slow webhook must never cost a controller its leadership. */}}
      - name: not-a-lease-renewal
        expression: "!(request.resource.group == 'coordination.k8s.io' && request.operation == 'UPDATE')"
      {{- if not .Values.audit.events }}
      - name: not-an-event
        expression: "!(request.resource.resource == 'events' && request.resource.group in ['', 'events.k8s.io'])"
      {{- end }}
    rules:
      {{- range $actors.admission.rules | default (include "decklog.admission.rules" . | fromYamlArray) }}
      - {{ merge (dict) . (dict "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE" "DELETE") "scope" (empty $.Values.audit.clusterScoped | ternary "Namespaced" "*")) | toJson }}
      {{- end }}
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces, namespaces/*], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
{{- end }}
