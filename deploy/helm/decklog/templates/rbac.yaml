{{/* No wildcard `get`: it would open nodes/proxy and pods/exec. */}}
{{- define "decklog.rules.collector" }}
{{- if (first .).Values.audit.enabled }}
- {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
{{- else }}
- {apiGroups: [""], resources: [namespaces, secrets, configmaps], verbs: [list, watch]}
- {apiGroups: [decklog.io], resources: [secretgenerators], verbs: [list, watch]}
{{- end }}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ last . | quote }}], verbs: [get]}
{{- end }}

{{/* For a collector that has only Roles otherwise. A wildcard would open every namespace's Secrets. */}}
{{- define "decklog.rules.clusterScoped" }}
{{- range .Values.audit.clusterScoped }}
{{- if not (regexMatch "^[a-z0-9-]+s(\\.[a-z0-9.-]+)?$" .) }}
{{- fail (printf "with audit.namespaces, each of audit.clusterScoped becomes a right, so write %q as a full plural name, such as nodes or clusterrolebindings.rbac.authorization.k8s.io" .) }}
{{- end }}
{{- $name := splitn "." 2 . }}
- {apiGroups: [{{ $name._1 | default "*" | quote }}], resources: [{{ $name._0 | quote }}], verbs: [list, watch]}
{{- end }}
{{- end }}

{{- define "decklog.rules.replicator" }}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, create, update, delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [decklog.io], resources: [secretgenerators], verbs: [get, list]}
- {apiGroups: [decklog.io], resources: [secretgenerators/status], verbs: [update]}
{{- end }}

{{- define "decklog.rules.ui" }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end -}}

{{ include "decklog.account" (list . "collector") }}
{{- range .Values.audit.namespaces }}
{{- include "decklog.grant" (list $ "collector" . (include "decklog.rules.collector" (list $ .))) }}
{{- else }}
{{- include "decklog.grant" (list $ "collector" "" (include "decklog.rules.collector" (list $ "kube-system"))) }}
{{- end }}
{{- if and .Values.audit.namespaces .Values.audit.clusterScoped }}
{{- include "decklog.grant" (list $ "collector" "" (include "decklog.rules.clusterScoped" $)) }}
{{- end }}
{{- range $component := list "replicator" "ui" }}
{{- if (get $.Values $component).enabled }}
---
{{ include "decklog.account" (list $ $component) }}
{{- include "decklog.grant" (list $ $component "" (include (print "decklog.rules." $component) $)) }}
{{- end }}
{{- end }}
