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
  {{- with $actors.tls.webhookAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: actors.decklog.io
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    matchPolicy: Equivalent
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
    clientConfig:
      service: {name: {{ .Values.name }}-actors, namespace: {{ .Release.Namespace | quote }}, path: /admission, port: 443}
      {{- with $actors.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}, kube-node-lease]}
        {{- with .Values.audit.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
    matchConditions:
      {{- /* A slow webhook must never cost a controller its leadership. */}}
      - name: not-a-lease-renewal
        expression: "!(request.resource.group == 'coordination.k8s.io' && request.operation == 'UPDATE')"
      {{- if not .Values.audit.events }}
      - name: not-an-event
        expression: "!(request.resource.resource == 'events' && request.resource.group in ['', 'events.k8s.io'])"
      {{- end }}
      {{- if .Values.audit.clusterScoped }}
      - name: not-a-heartbeat-or-a-review
        expression: >-
          !(request.resource.resource == 'nodes' && has(request.subResource) && request.subResource == 'status')
          && !(request.resource.group in ['authentication.k8s.io', 'authorization.k8s.io'])
      {{- end }}
    rules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: [CREATE, UPDATE, DELETE], scope: Namespaced}
      {{- if .Values.audit.clusterScoped }}
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
      {{- else }}
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces, namespaces/*], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
      {{- end }}
{{- end }}
