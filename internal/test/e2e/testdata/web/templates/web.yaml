{{- $labels := dict "app" "web" "app.kubernetes.io/version" .Values.tag "revision" (toString .Release.Revision) | toJson }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {{ $labels }}}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {checksum/values: {{ toJson .Values | sha256sum | quote }}}
    spec:
      containers:
        - name: web
          image: shop/web:{{ .Values.tag }}
          {{- /* An upgrade also reorders these. */}}
          {{- $env := list (dict "name" "A" "value" "a") (dict "name" "DB" "value" .Values.database) }}
          env: {{ .Release.IsUpgrade | ternary (reverse $env) $env | toJson }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}
